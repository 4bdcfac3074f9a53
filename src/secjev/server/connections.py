"""Connections, bounded in number, in idle time and in the size of their headers. uvicorn bounds none of these."""

import asyncio
import sys
from contextlib import suppress
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

KEEP_ALIVE_SECONDS = 35  # longer than the SDK's 30, so that it never writes to a connection being closed
_FIRST_SECONDS = 10
_HEADER_BYTES = 64 * 1024
_MOST = 10_000
_OTHER_FILES = 64  # that the process has open


class Connection(HttpToolsProtocol):
    """Unless its client is waiting for an answer, it has a deadline, and gives way to newer connections.

    A client can stall before or within its headers, within its body, or by not reading the response.
    """

    _most: ClassVar[int] = _MOST
    _idle: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}  # the longest idle comes first
    _header_bytes = 0  # what came since the last piece of a body; a chunked one can have headers after it too

    @classmethod
    def make_room(cls) -> None:
        """Raise the process's limit on open files, which is often 1,024, and keep the connections below it."""
        if sys.platform != "win32":
            import resource

            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            soft, hard = (sys.maxsize if limit == resource.RLIM_INFINITY else limit for limit in limits)
            if soft < (wanted := min(hard, _MOST + _OTHER_FILES)):
                with suppress(ValueError, OSError):  # macOS has a further limit of its own
                    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, limits[1]))
                    soft = wanted
            cls._most = min(_MOST, max(soft - _OTHER_FILES, soft // 2))

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()
        if len(self.connections) > self._most:
            next(iter(self._idle))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unwatch()

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._header_bytes = 0
        self._watch()

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._header_bytes = 0

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._watch()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._watch()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._watch()

    def _watch(self) -> None:
        self._unwatch()
        cycle = self.cycle
        answering = cycle and not (cycle.more_body or cycle.response_complete or self.flow.write_paused)
        if self in self.connections and not answering:
            self._idle[self] = self.loop.call_later(KEEP_ALIVE_SECONDS if cycle else _FIRST_SECONDS, self._drop)

    def _unwatch(self) -> None:
        if timer := self._idle.pop(self, None):
            timer.cancel()

    def _drop(self) -> None:
        self._unwatch()
        self.connections.discard(self)
        self.transport.abort()  # `close` would wait for the client to read
