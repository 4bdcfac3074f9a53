"""Listening on a socket."""

import ipaddress
import socket

import uvicorn

from secjev.protocol.errors import SecjevError
from secjev.runtime.model import Model
from secjev.server.app import create_app
from secjev.terminal import say

_KEEP_ALIVE_SECONDS = 35  # longer than the SDK's 30, so that it never writes to a connection being closed


def serve(model: Model, host: str, port: int, api_key: str | None, allow_no_key: bool) -> None:
    """Serve until interrupted. Port 0 takes a free port; the address is printed either way."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (api_key or allow_no_key or ipaddress.ip_address(address[0]).is_loopback):
            raise SecjevError(f"other machines can reach {host}: set SECJEV_API_KEY, or pass --allow-no-key")
        # Without its protocol number, asyncio would leave Nagle's delay on for the connections.
        listener = socket.socket(family, kind, protocol, socket.create_server(address, family=family).detach())
    except OSError as error:
        raise SecjevError(f"can't listen on {host}, port {port}: {error.strerror or error}") from None
    model.warm_up()
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    say(f"Serving {model.name} at {url} ({'key required' if api_key else 'no key'})")
    app = create_app(model, api_key)
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_keep_alive=_KEEP_ALIVE_SECONDS)
    uvicorn.Server(config).run([listener])
