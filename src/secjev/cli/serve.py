"""`secjev serve`."""

import os
from typing import Annotated

import typer

import secjev
from secjev.cli.options import (
    ModelOptions,
    model_options,
)
from secjev.protocol.errors import SecjevError


@model_options()
def serve(
    options: ModelOptions,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes a free port.")] = 8000,
    allow_no_key: Annotated[bool, typer.Option("--allow-no-key", help="Listen beyond loopback without a key.")] = False,
    allow_host: Annotated[list[str] | None, typer.Option(help="A name under which a proxy passes requests on.")] = None,
    queue: Annotated[int, typer.Option(min=1, help="Requests of each size that may wait; more get 529.")] = 256,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log each id, route, status and time.")] = False,
) -> None:
    """Serve the System One API and a playground. If SECJEV_API_KEY is set, clients must send it."""
    from secjev.server import run
    from secjev.server.gate import Access

    key = os.environ.get("SECJEV_API_KEY")
    if key is not None and not key.strip():
        raise SecjevError("SECJEV_API_KEY is empty: set a key, or unset it to serve without one")
    access = Access(key and key.strip(), hosts={name.lower() for name in allow_host or ()}, log=access_log)
    run.serve(secjev.load(**options), host, port, access, allow_no_key, queue)
