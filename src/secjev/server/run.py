"""Listening on a socket."""

import gc
import ipaddress
import signal
import socket
import sys
from dataclasses import replace

import uvicorn

from secjev.protocol.errors import SecjevError
from secjev.runtime.model import Model
from secjev.server.app import create_app
from secjev.server.connections import KEEP_ALIVE_SECONDS, Connection
from secjev.server.gate import Access
from secjev.terminal import say

_BACKLOG = 2_048
_SWITCH_SECONDS = 0.001  # Python's 5 ms would let a thread that parses a large body slow each step of the others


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
    Connection.make_room()
    sys.setswitchinterval(_SWITCH_SECONDS)
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    server = uvicorn.Server(config)
    # uvicorn finishes the accepted requests, and then raises the signal again. That was an orderly end.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()
    say(f"Serving {model.name} at {url} ({'key required' if access.api_key else 'no key'})")
    server.run([listener])
