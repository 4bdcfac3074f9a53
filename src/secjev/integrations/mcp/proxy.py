"""Relaying lines of JSON-RPC between the client and the server."""

import json
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import BoundedSemaphore, Event, Lock, Thread
from typing import IO, Any, NamedTuple

from secjev.integrations.mcp.messages import Json, Messages, error_reply
from secjev.integrations.mcp.process import Server, running
from secjev.integrations.mcp.tools import Tools
from secjev.integrations.screen import Replacement, Screen
from secjev.terminal import say

MAX_LINE_BYTES = 64 * 2**20
_EXIT_SECONDS = 3  # for the server to end by itself once its stdin has closed
_ORDER_SECONDS = 0.5  # messages keep their order, unless a check takes longer than this
_AT_ONCE = 32
_TASKS = 1_024
_ID = re.compile(rb'"id"\s*:\s*(-?\d{1,30}|"[^"\\]{0,200}")')
_UNREADABLE = "[secjev could not read the server's reply.] The call may have run."


class _Turn(NamedTuple):
    until: float
    done: Event
    is_reply: bool


def run_proxy(command: Sequence[str], screen: Screen) -> int:
    """Relay until either side ends, and return the server's exit status."""
    ends = SimpleQueue[str]()  # which, unlike an event, a signal handler may use
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: ends.put("signal"))

    def start(name: str, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                ends.put(name)

        Thread(target=run, daemon=True).start()

    with running(command) as server:
        proxy = _Proxy(server, Messages(screen, Tools(command)), lambda: ends.put("signal"))
        Thread(target=proxy.feed_server, daemon=True).start()
        start("client", proxy.read_client)
        start("output", proxy.read_server)
        start("server", server.wait)
        ended = {ends.get()}
        with suppress(Empty):
            while not ended & {"server", "signal"}:
                ended.add(ends.get(timeout=_EXIT_SECONDS))
    while not ended & {"output", "signal"}:  # what the server said before it ended is still passed on
        try:
            ended.add(ends.get(timeout=_EXIT_SECONDS))
        except Empty:
            if not proxy.busy():  # a process that left the group holds the pipe open
                break
    return server.returncode


def _key(identity: Any) -> str:
    """The ids 1 and "1" are two."""
    return json.dumps(identity)


def _lines(file: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each line, and whether it is whole. Of one past the limit, only the two ends are kept."""
    while line := file.readline(MAX_LINE_BYTES):
        if len(last := line) < MAX_LINE_BYTES or line.endswith(b"\n"):
            yield line, True
            continue
        line, tail = line[:4096], b""
        while last and not last.endswith(b"\n"):
            tail, last = last[-4096:], file.readline(2**20)
        yield line + tail + last[-4096:], False


class _Proxy:
    def __init__(self, server: Server, messages: Messages, stop: Callable[[], None]) -> None:
        self._server, self._messages, self._stop = server, messages, stop
        self._asked: dict[str, Json] = {}  # the client's open requests, by id
        self._tasks: dict[str, Json] = {}  # the calls that became tasks, by the task's id
        self._to_server = SimpleQueue[bytes | None]()
        self._turns: list[_Turn] = []
        self._room, self._writing = BoundedSemaphore(_AT_ONCE), Lock()

    def busy(self) -> bool:
        return any(not turn.done.is_set() for turn in self._turns)

    def read_client(self) -> None:
        # A copy of stdin, since a thread that waits on `sys.stdin` would keep the interpreter from ending.
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as client:
            for line in client:
                with suppress(ValueError, RecursionError):  # the server will say what is wrong with it
                    for message in _batch(json.loads(line)):
                        self._note(message)
                self._to_server.put(line)
        self._to_server.put(None)

    def _note(self, message: Any) -> None:
        if isinstance(message, dict) and "method" in message:
            parameters = message["params"] if isinstance(message.get("params"), dict) else {}
            if "id" in message:
                self._asked[_key(message["id"])] = message
            elif message["method"] == "notifications/cancelled":
                self._asked.pop(_key(parameters.get("requestId")), None)

    def feed_server(self) -> None:
        """In a thread of its own, so that the client's end is noticed even if the server has stopped reading."""
        assert self._server.stdin
        with suppress(OSError), self._server.stdin as pipe:
            for line in iter(self._to_server.get, None):
                pipe.write(line)
                pipe.flush()

    def read_server(self) -> None:
        assert self._server.stdout
        for line, whole in _lines(self._server.stdout):
            try:
                messages = _batch(json.loads(line.decode("utf-8-sig") if whole else ""))
            except (ValueError, RecursionError):
                self._unreadable(line)
                continue
            for message in messages:
                self._take(message)
        for turn in self._turns:
            turn.done.wait()
        self._fail(list(self._asked), "[secjev got no reply: the server ended.] The call may have run.")

    def _unreadable(self, line: bytes) -> None:
        """If it is a reply and doesn't show to which request, none of the open ones is left to wait for ever."""
        if line.strip():
            say(f"secjev: dropped a line from the server that is not JSON, or is over {MAX_LINE_BYTES:,} bytes")
        if re.match(rb'\W{0,8}"', line) or b'"jsonrpc"' in line:
            named = {found.decode(errors="replace") for found in _ID.findall(line)} & set(self._asked)
            is_reply = b'"result"' in line or b'"error"' in line
            if is_reply or b'"method"' not in line:
                self._fail(list(named or (self._asked if is_reply else ())), _UNREADABLE)

    def _fail(self, keys: list[str], text: str) -> None:
        for key in keys:
            if request := self._asked.pop(key, None):
                self._write(_line(error_reply(request["id"], text)))

    def _take(self, message: Any) -> None:
        if not _is_message(message):
            say("secjev: dropped a value from the server that is no JSON-RPC message")
            return
        is_reply = "method" not in message or "result" in message or "error" in message
        request = self._asked.pop(_key(message.get("id")), {}) if is_reply else {}
        bare: Json = {"result": {}} if is_reply else {"method": "ping"}
        bare |= {"jsonrpc": "2.0", "id": message.get("id")}
        if message == bare and (request or message).get("method") == "ping":  # it has no text, and waits for nothing
            self._write(_line(bare))
            return
        self._room.acquire()
        earlier = [turn for turn in self._turns if not turn.done.is_set()]
        self._turns = [*earlier, turn := _Turn(time.monotonic() + _ORDER_SECONDS, Event(), is_reply)]
        Thread(target=self._pass_on, args=[message, request, turn, earlier], daemon=True).start()

    def _pass_on(self, message: Json, request: Json, turn: _Turn, earlier: list[_Turn]) -> None:
        try:
            line = self._screened(message, request, turn.is_reply)
            for other in earlier:  # the server's own messages, such as progress, always keep their order
                other.done.wait(max(other.until - time.monotonic(), 0) if turn.is_reply or other.is_reply else None)
            self._write(line)
        finally:
            turn.done.set()
            self._room.release()

    def _screened(self, message: Json, request: Json, is_reply: bool) -> bytes:
        try:
            if is_reply:
                return _line(self._messages.reply(message, request, self._origin(message, request)))
            if not isinstance(screened := self._messages.request(message), Replacement):
                return _line(screened)
            refusal = screened.notice("")
        except Exception as error:
            say(f"secjev: a message from the server can't be read ({type(error).__name__})")
            if is_reply:
                return _line(error_reply(request.get("id", message.get("id")), _UNREADABLE))
            refusal = "[secjev could not read this request.]"
        if "id" in message:
            self._to_server.put(_line(error_reply(message["id"], refusal)))
        return b""

    def _origin(self, reply: Json, request: Json) -> Json:
        """A task's result comes later, and still falls under its tool's rule and schema."""
        result, parameters = reply.get("result"), request.get("params")
        if request.get("method") == "tools/call" and isinstance(result, dict):
            if isinstance(task := result.get("task", result), dict) and "taskId" in task:
                self._tasks = dict([*self._tasks.items(), (_key(task["taskId"]), request)][-_TASKS:])
        elif isinstance(parameters, dict) and (call := self._tasks.get(_key(parameters.get("taskId")))):
            return call
        return request

    def _write(self, line: bytes) -> None:
        """Past Python's buffer, whose lock a waiting thread would hold at exit."""
        rest = memoryview(line)
        try:
            with self._writing:
                while rest:
                    rest = rest[os.write(sys.stdout.fileno(), rest) :]
        except OSError:
            self._stop()


def _is_message(value: Any) -> bool:
    if not (isinstance(value, dict) and value.keys() & {"id", "method", "error"}):
        return False
    return isinstance(identity := value.get("id"), str | int | None) or (
        isinstance(identity, float) and identity.is_integer()
    )


def _batch(parsed: Any) -> list[Any]:
    return parsed if isinstance(parsed, list) else [parsed]


def _line(message: Json) -> bytes:
    """Written anew, so that the client can't read the bytes in another way than the guard did."""
    return json.dumps(message, separators=(",", ":"), allow_nan=False).encode() + b"\n"
