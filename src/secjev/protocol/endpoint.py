"""Posting JSON to a server. It needs only the standard library, so that a hook starts quickly."""

import json
import ssl
import time
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from secjev.protocol.errors import Problem, SecjevError
from secjev.protocol.limits import MAX_BODY_BYTES

SYSTEM_ONE = "/v1/systemone"

_DROPPED = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError)
_LONGEST_WAIT_SECONDS = 30
_QUOTED_CHARACTERS = 300


class PostError(SecjevError):
    """There was no reply with the status 200. The message follows the server's name."""

    def __init__(self, message: str, status: int | None = None, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def dropped(self) -> bool:
        """Whether the server took the connection, and then closed it."""
        return isinstance(self.__cause__, _DROPPED)


def is_url(name: object) -> bool:
    return str(name).lower().startswith(("http://", "https://"))


class Endpoint:
    """One route of a server, for many threads. No redirect and no proxy but `proxy` can take a request elsewhere.

    `url` may end in the System One route, as users often give it. `timeout` is in seconds, for each read.
    """

    def __init__(self, url: str, route: str, key: str | None, timeout: float, proxy: str | None = None) -> None:
        self._idle = deque[HTTPConnection]()
        if not ((key := (key or "").strip() or "none").isascii() and key.isprintable()):
            raise SecjevError("the server's key holds a character that a header can't")
        self._headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}", "User-Agent": "secjev"}
        self._tunnel: tuple[str, int, dict[str, str]] | None = None
        try:
            server = urlsplit(url)
            if not (is_url(url) and server.hostname) or server.username or server.query:
                raise ValueError("give http:// or https://, a host, and at most a port and a path")
            self._path = server.path.rstrip("/").removesuffix(SYSTEM_ONE).removesuffix("/v1") + route
            kind = HTTPSConnection if server.scheme == "https" else HTTPConnection
            address = server.hostname, server.port or kind.default_port
            if proxy:
                address = self._through(proxy, server, address)
            self._open = partial(kind, *address, timeout=timeout)
            self._idle.append(self._connection())  # this checks the address, and connects nowhere
        except (ValueError, HTTPException) as error:
            raise SecjevError(f"the server's URL can't be used: {error}") from None

    def _connection(self) -> HTTPConnection:
        connection = self._open()
        if self._tunnel:
            connection.set_tunnel(*self._tunnel)
        return connection

    def _through(self, proxy: str, server: SplitResult, address: tuple[str, int]) -> tuple[str, int]:
        """Address the requests to a proxy, and return where it listens."""
        via, login = urlsplit(proxy if "://" in proxy else f"http://{proxy}"), {}
        if via.scheme != "http" or not via.hostname:
            raise SecjevError("the proxy's URL must start with http://: change it, or list the server in NO_PROXY")
        if via.username:
            pair = f"{unquote(via.username)}:{unquote(via.password or '')}"
            login["Proxy-Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        if server.scheme == "https":
            self._tunnel = *address, login
        else:
            self._path, self._headers = f"http://{server.netloc}{self._path}", self._headers | login
        return via.hostname, via.port or HTTPConnection.default_port

    def post(self, data: Any, waits: Iterable[float] = (), retried: Callable[[PostError], bool] = bool) -> bytes:
        """The reply's body. A failure that is `retried` is tried again after each of `waits`, or as the server asks."""
        body = json.dumps(data).encode()
        for wait in waits:
            try:
                return self._post(body)
            except PostError as error:
                if not retried(error) or (error.retry_after or 0) > _LONGEST_WAIT_SECONDS:
                    raise
                time.sleep(max(wait, error.retry_after or 0))
        return self._post(body)

    def _post(self, body: bytes) -> bytes:
        try:
            with suppress(IndexError, *_DROPPED):  # none is idle, or the server has closed it meanwhile
                return self._exchange(self._idle.pop(), body)
            return self._exchange(self._connection(), body)
        except (OSError, HTTPException, UnicodeError) as error:
            raise PostError(f"can't be reached: {error}") from error

    def _exchange(self, connection: HTTPConnection, body: bytes) -> bytes:
        try:
            connection.request("POST", self._path, body, self._headers)
            response = connection.getresponse()
            if len(content := response.read(MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
                raise PostError(f"answered with more than {MAX_BODY_BYTES:,} bytes", response.status)
            if response.length:
                raise IncompleteRead(content, response.length)
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        if response.status != 200:
            wait = response.getheader("Retry-After", "")
            message = f"answered {response.status}: {_cause(content) or response.reason}"
            raise PostError(message, response.status, int(wait[:9]) if wait.isdecimal() else None)
        return content

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    __del__ = close


def _cause(content: bytes) -> str:
    """What an error's body says, in either of the protocol's shapes. A proxy's page of HTML says nothing."""
    text = content.decode(errors="replace").strip()
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if isinstance(detail := json.loads(text)["detail"], list):
            text = "; ".join(str(Problem(each["loc"][1:], each["msg"])) for each in detail)
        else:
            text = str(detail["message"])
    return "" if text.startswith("<") else text[:_QUOTED_CHARACTERS]
