"""`secjev serve`."""

import os
from typing import Annotated

import typer

import secjev
from secjev.cli.options import BaseOption, DeviceOption, ModelOption, PrecisionOption, TemperatureOption
from secjev.protocol.errors import SecjevError


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes a free port.")] = 8000,
    allow_no_key: Annotated[bool, typer.Option("--allow-no-key", help="Listen beyond loopback without a key.")] = False,
    model: ModelOption = "nano",
    base: BaseOption = None,
    precision: PrecisionOption = None,
    device: DeviceOption = "auto",
    temperature: TemperatureOption = None,
) -> None:
    """Serve the System One API. If SECJEV_API_KEY is set, clients must send it."""
    from secjev.server import run

    key = os.environ.get("SECJEV_API_KEY")
    if key is not None and not key.strip():
        raise SecjevError("SECJEV_API_KEY is empty: set a key, or unset it to serve without one")
    loaded = secjev.load(model, base=base, precision=precision, device=device, temperature=temperature)
    run.serve(loaded, host, port, key and key.strip(), allow_no_key)
