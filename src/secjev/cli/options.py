"""Options and output rules that several commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from secjev.runtime.options import Precision
from secjev.terminal import plain

_MODELS = "nano, secjev-0.8b, -2b, -4b or -9b, a Hub id[@revision], a folder or an archive"
RayOption = Annotated[str | None, typer.Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster, or `auto`.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, as in a pipe.")]

ModelOptions = dict[str, Any]  # arguments of `load`
_Command = Callable[..., None]


def _option(name: str, kind: Any, default: Any, text: str, **more: Any) -> Parameter:
    option = typer.Option(help=text, **more)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


_LOADING = (
    _option("base", str | None, None, "Your copy of a Kev or SecJev checkpoint's base."),
    _option("precision", Precision | None, None, "[default: int8 on a CPU, bf16 on a GPU]"),
    _option("device", str, "auto", "For Kev or SecJev: auto, cpu, cuda[:N], mps or torch-cpu."),
)
_ANSWERING = (
    _option("temperature", float | None, None, "Replace all calibration; 1 gives the raw probabilities."),
    _option("escalate_to", str | None, None, "Send unfamiliar and uncertain questions there.", metavar="MODEL_OR_URL"),
    _option("escalate_below", float, 0.8, "Uncertain: the likeliest answer is below this.", min=0, max=1),
)


def model_options(note: str = "", guards: bool = False) -> Callable[[_Command], _Command]:
    """Give a command the options that choose a model. It gets their values as its first argument.

    A command that `guards` takes no temperature or escalation, and leaves its default model to the configuration.
    """
    text = f"{_MODELS}{note}." + " [default: the configuration's, or nano]" * guards
    added = (_option("model", str | None, None if guards else "nano", text), *_LOADING, *(() if guards else _ANSWERING))

    def decorate(command: _Command) -> _Command:
        def run(**values: Any) -> None:
            command({option.name: values.pop(option.name) for option in added}, **values)

        parameters = [*list(signature(command).parameters.values())[1:], *added]
        vars(run)["__signature__"], run.__name__, run.__doc__ = Signature(parameters), command.__name__, command.__doc__
        return run

    return decorate


def wants_json(flag: bool) -> bool:
    return flag or not sys.stdout.isatty()


def print_json(value: Any, indent: int | None = None) -> None:
    sys.stdout.write(json.dumps(value, indent=indent) + "\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are shown as they are: never as markup or terminal codes, and never cut."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(title, overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(str(cell))) for cell in row))
    Console().print(table)
