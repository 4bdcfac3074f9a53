"""`secjev mcp`."""

from typing import Annotated

import typer

from secjev.cli.check import ConfigOption, load_guard
from secjev.cli.hook import CLEAN_HELP
from secjev.cli.options import ModelOptions, model_options


@model_options(guards=True)
def mcp(
    options: ModelOptions,
    command: Annotated[list[str], typer.Argument(help="After `--`: the command that starts an MCP server on stdio.")],
    clean: Annotated[bool, typer.Option("--clean", help=CLEAN_HELP)] = False,
    config: ConfigOption = None,
) -> None:
    """Run an MCP server behind the guard, which screens all that the server says."""
    from secjev.integrations.config import ConfigFile
    from secjev.integrations.mcp.proxy import run_proxy
    from secjev.integrations.screen import Screen

    status = run_proxy(command, Screen(load_guard(options, ConfigFile(config).current()), clean, None, config))
    raise typer.Exit(status if status >= 0 else 128 - status)
