"""Listening on a socket."""

import gc
import ipaddress
import signal
import socket
from dataclasses import replace

import uvicorn

from secjev.protocol.errors import SecjevError
from secjev.runtime.model import Model
from secjev.server.app import create_app
from secjev.server.gate import Access
from secjev.terminal import say

_BACKLOG = 2_048
_KEEP_ALIVE_SECONDS = 35  # longer than the SDK's 30, so that it never writes to a connection being closed


def serve(model: Model, host: str, port: int, access: Access, allow_no_key: bool, queue_limit: int) -> None:
    """Serve until interrupted. Port 0 takes a free port; the address is printed either way."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        access = replace(access, loopback=ipaddress.ip_address(address[0]).is_loopback)
        if not (access.api_key or allow_no_key or access.loopback):
            raise SecjevError(f"other machines can reach {host}: set SECJEV_API_KEY, or pass --allow-no-key")
        # Without its protocol number, asyncio would leave Nagle's delay on for the connections.
        listener = socket.socket(
            family, kind, protocol, socket.create_server(address, family=family, backlog=_BACKLOG).detach()
        )
    except OSError as error:
        raise SecjevError(f"can't listen on {host}, port {port}: {error.strerror or error}") from None
    model.warm_up()
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    app = create_app(model, access, queue_limit)
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_keep_alive=_KEEP_ALIVE_SECONDS)
    server = uvicorn.Server(config)
    # uvicorn finishes the accepted requests, and then raises the signal again. That was an orderly end.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()
    say(f"Serving {model.name} at {url} ({'key required' if access.api_key else 'no key'})")
    server.run([listener])
