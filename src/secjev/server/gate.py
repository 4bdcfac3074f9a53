"""What happens around every request: who may ask, its id, its metrics and its log line."""

import hmac
import ipaddress
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, lru_cache
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from secjev.server.errors import Refusal
from secjev.server.metrics import Metrics
from secjev.terminal import say

Headers = dict[bytes, str]


@dataclass(frozen=True)
class Access:
    api_key: str | None = None
    loopback: bool = True  # whether only this machine can connect
    hosts: Collection[str] = ()  # names, beside localhost, under which the server is reached
    log: bool = False


class Gate:
    """It refuses before a body is read. `routes` are all paths, each with whether it needs the key."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics, routes: dict[str, bool]) -> None:
        self._app, self._access, self._routes = app, access, routes
        self._requests, self._seconds = cache(metrics.requests.labels), cache(metrics.seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, request_id = time.perf_counter(), secrets.token_hex(16)
        route = scope["path"] if scope["path"] in self._routes else "other"  # a path can hold a caller's text
        status = 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                added = [(b"x-typesafe-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"], status = [*message["headers"], *added], message["status"]
            await send(message)

        headers = {name: value.decode("latin-1") for name, value in reversed(scope["headers"])}  # the first counts
        # A browser names its origin for scripts too. Behind a proxy that is set up wrongly, they must load to say so.
        foreign = None if route.startswith("/playground/") else self._foreign(headers)
        refusal = foreign or (self._keyless(headers) if self._routes.get(route, True) else None)
        try:
            await (refusal.response if refusal else self._app)(scope, receive, send_with_id)
        finally:  # the client has its response by now
            seconds = time.perf_counter() - began
            self._requests(route, status).inc()
            self._seconds(route).observe(seconds)
            if self._access.log:
                say(f"{request_id} {route} {status} {1000 * seconds:.1f} ms")

    def _foreign(self, headers: Headers) -> Refusal | None:
        """A browser names the page that sends a request. A page can also point its own name at this machine."""
        access, host, origin = self._access, headers.get(b"host", "").lower(), headers.get(b"origin")
        if origin is not None:
            place = origin.lower().partition("://")[2]
            if (not place or place != host) and _name(place) not in access.hosts:
                remedy = "if it is yours, have the proxy pass the Host header on, or list the name with --allow-host"
                return Refusal(403, "permission_error", f"a web page of another origin is refused: {remedy}")
        own = _is_own(host) or _name(host) in access.hosts
        if access.api_key is None and (access.loopback or origin) and not own:
            message = "the Host header names another machine: set a key, or list the name with --allow-host"
            return Refusal(403, "permission_error", message)
        return None

    def _keyless(self, headers: Headers) -> Refusal | None:
        if (wanted := self._access.api_key) is None:
            return None
        scheme, _, key = headers.get(b"authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(key.strip().encode("latin-1"), wanted.encode()):
            return None
        message = "the API key is wrong" if key else "send the API key as `Authorization: Bearer KEY`"
        return Refusal(401, "authentication_error", message, {"WWW-Authenticate": "Bearer"})


@lru_cache(maxsize=64)
def _is_own(host: str) -> bool:
    try:
        return (name := _name(host)) in ("", "localhost") or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def _name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return host
