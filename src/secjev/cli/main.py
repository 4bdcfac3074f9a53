"""The commands, and the exit status: 2 for any error."""

import sys
import traceback
from typing import Annotated

import typer

from secjev import __version__
from secjev.cli import corpus
from secjev.cli.ask import ask
from secjev.cli.audit import allow, audit
from secjev.cli.check import check
from secjev.cli.evaluate import compare, evaluate
from secjev.cli.hook import SUMMARY, run_hook
from secjev.cli.mcp import mcp
from secjev.cli.packs import packs
from secjev.cli.scan import scan
from secjev.cli.serve import serve
from secjev.cli.train import train
from secjev.protocol.errors import SecjevError
from secjev.terminal import say

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(corpus.app, name="corpus")
for command in (ask, scan, serve, packs, train):
    app.command()(command)
app.command(context_settings={"allow_interspersed_args": False})(mcp)  # the rest is the server's
for guarding in (check, audit, allow):
    app.command()(guarding)
app.command("eval")(evaluate)
app.command()(compare)


@app.command(
    help=SUMMARY, add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def hook(context: typer.Context) -> None:
    run_hook(context.args)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"secjev {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Calibrated answers to typed security questions, on your own machine."""


def main() -> None:
    try:
        app(prog_name="secjev")
    except (SecjevError, OSError) as error:
        say(f"secjev: {error}")
        sys.exit(2)
    except Exception:  # Python's own status for a bug is 1, which means findings
        traceback.print_exc()
        sys.exit(2)
