"""Options and output rules that several commands share."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import typer

from secjev.protocol.errors import SecjevError
from secjev.terminal import plain

ModelOption = Annotated[str, typer.Option("--model", help="nano, or a checkpoint folder.")]
PrecisionOption = Annotated[Literal["int8", "fp32"], typer.Option("--precision", help="int8 is the fast one.")]
TemperatureOption = Annotated[
    float | None, typer.Option("--temperature", help="Replace all calibration; 1 gives the raw probabilities.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, as in a pipe.")]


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


@contextmanager
def needs_torch_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        message = (
            f"this command needs {error.name}: install the `torch` extra, with `pip install '.[torch]'` in a clone"
        )
        raise SecjevError(message) from None
