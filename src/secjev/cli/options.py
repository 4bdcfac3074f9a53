"""Options and output rules that several commands share."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from secjev.runtime.options import Precision
from secjev.terminal import plain

MODELS = "nano, secjev-0.8b, -2b, -4b or -9b, a Hub id[@revision], a folder or an archive"
ModelOption = Annotated[str, typer.Option("--model", help=f"{MODELS}.")]
BaseOption = Annotated[str | None, typer.Option("--base", help="Your copy of a Kev or SecJev checkpoint's base.")]
PrecisionOption = Annotated[
    Precision | None, typer.Option("--precision", help="[default: int8 on a CPU, bf16 on a GPU]")
]
DeviceOption = Annotated[
    str, typer.Option("--device", help="For Kev or SecJev: auto, cpu, cuda[:N], mps or torch-cpu.")
]
TemperatureOption = Annotated[
    float | None, typer.Option("--temperature", help="Replace all calibration; 1 gives the raw probabilities.")
]
RayOption = Annotated[str | None, typer.Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster, or `auto`.")]
EscalateOption = Annotated[
    str | None,
    typer.Option("--escalate-to", metavar="MODEL_OR_URL", help="Send unfamiliar and uncertain questions there."),
]
EscalateBelowOption = Annotated[
    float, typer.Option("--escalate-below", min=0, max=1, help="Uncertain: the likeliest answer is below this.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, as in a pipe.")]


def model_options(context: typer.Context) -> dict[str, Any]:
    """Those of a command's options that are arguments of `load`."""
    names = ("model", "base", "precision", "device", "temperature", "escalate_to", "escalate_below")
    return {name: context.params[name] for name in names if name in context.params}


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
