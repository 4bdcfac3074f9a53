"""`secjev mcp`."""

from typing import Annotated

import typer

import secjev
from secjev.cli.options import BaseOption, DeviceOption, ModelOption, PrecisionOption, model_options


def mcp(
    context: typer.Context,
    command: Annotated[list[str], typer.Argument(help="After `--`: the command that starts an MCP server on stdio.")],
    clean: Annotated[bool, typer.Option("--clean", help="Pass a result on without its injection.")] = False,
    model: ModelOption = "nano",
    base: BaseOption = None,
    precision: PrecisionOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Run an MCP server behind the guard: a result that isn't ok is withheld."""
    from secjev.integrations.mcp import run_proxy
    from secjev.integrations.screen import Screen

    guard = secjev.Guard(secjev.load(**model_options(context)))
    status = run_proxy(command, Screen(guard, clean))
    raise typer.Exit(status if status >= 0 else 128 - status)
