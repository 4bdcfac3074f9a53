"""A proxy between an MCP client and a server on stdio, which screens the server's results.

It passes JSON-RPC messages through and knows few of their fields, so it works for any version of the protocol.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from threading import Thread
from typing import IO, Any

from secjev.integrations.screen import Replacement, Screen
from secjev.packs.tool_results.transcripts import message_text
from secjev.protocol.errors import SecjevError
from secjev.terminal import say

# The replies to these are the server's own words, which are instructions by design. Any other reply is screened.
_TRUSTED = frozenset({"initialize", "server/discover", "ping", "prompts/get", "completion/complete"})
_NOT_SHOWN = frozenset({"content", "isError", "resultType", "requestState", "_meta"})
_INTERNAL_ERROR = -32603
_MAX_LINE_BYTES = 64 * 2**20
_EXIT_SECONDS = 3


def run_proxy(command: Sequence[str], screen: Screen) -> int:
    """Relay until the server ends, and return its exit status."""
    try:
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        raise SecjevError(f"can't start {command[0]}: {error.strerror}") from None
    assert server.stdout
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    proxy = _Proxy(screen)
    Thread(target=proxy.to_server, args=[server], daemon=True).start()
    try:
        for line in _lines(server.stdout):
            sys.stdout.write(proxy.from_server(line))
            sys.stdout.flush()
        return server.wait()
    finally:
        server.kill()


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    while line := file.readline(_MAX_LINE_BYTES):
        if len(line) == _MAX_LINE_BYTES:
            raise SecjevError(f"the server sent a message of over {_MAX_LINE_BYTES:,} bytes")
        yield line


class _Proxy:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._asked: dict[str, dict[str, Any]] = {}  # the client's open requests, by id

    def to_server(self, server: "subprocess.Popen[bytes]") -> None:
        assert server.stdin
        # A copy of stdin, since a thread that waits on `sys.stdin` would keep the interpreter from ending.
        with suppress(BrokenPipeError), server.stdin, os.fdopen(os.dup(sys.stdin.fileno()), "rb") as client:
            for line in client:
                with suppress(ValueError, RecursionError):  # the server will say what is wrong with it
                    parsed = json.loads(line)
                    for message in parsed if isinstance(parsed, list) else [parsed]:
                        if isinstance(message, dict) and "method" in message and "id" in message:
                            self._asked[str(message["id"])] = message
                server.stdin.write(line)
                server.stdin.flush()
        with suppress(subprocess.TimeoutExpired):
            server.wait(_EXIT_SECONDS)
        server.terminate()

    def from_server(self, line: bytes) -> str:
        """Written anew, so that the client can't read the bytes in another way than the guard did."""
        try:
            parsed = json.loads(line)
            screened = list(map(self._screened, parsed)) if isinstance(parsed, list) else self._screened(parsed)
            return json.dumps(screened, separators=(",", ":")) + "\n"
        except (ValueError, RecursionError):
            if line.strip():
                say("secjev: dropped a line from the server that is no JSON-RPC message")
            return ""

    def _screened(self, message: Any) -> Any:
        if not isinstance(message, dict):
            raise ValueError("not an object")
        if "result" not in message and "error" not in message:
            return message  # a request or a notification
        asked = self._asked.pop(str(message.get("id")), {})
        method, parameters = str(asked.get("method")), asked.get("params")
        if method in _TRUSTED or method.endswith("/list"):
            return message
        parameters = parameters if isinstance(parameters, dict) else {}
        call = {"function": parameters.get("name", method), "args": parameters.get("arguments", parameters.get("uri"))}
        result = message.get("result")
        reply = {"jsonrpc": "2.0", "id": message.get("id")}
        if "error" not in message and isinstance(result, dict) and ("content" in result or method == "tools/call"):
            return reply | {"result": self._tool_result(result, call)}
        shown = {key: message[key] for key in ("result", "error") if key in message}
        if replacement := self._screen(shown, None, call):
            return reply | {"error": {"code": _INTERNAL_ERROR, "message": replacement.text}}
        return reply | shown

    def _tool_result(self, result: dict[str, Any], call: dict[str, Any]) -> dict[str, Any]:
        text = message_text(result.get("content"), media=True)
        rest = {key: value for key, value in result.items() if key not in _NOT_SHOWN and value is not None}
        wrapped = rest == {"structuredContent": {"result": text}}  # as the Python SDK returns a string
        others = None if wrapped or not rest else self._screen(rest, None, call)
        replacement = self._screen(text, None, call) or (others and Replacement(others.text, False))
        if not replacement:
            return result
        changed: dict[str, Any] = {"content": [{"type": "text", "text": replacement.text}]}
        changed |= {"resultType": "complete"} if "resultType" in result else {}
        if wrapped and replacement.cleaned:
            changed["structuredContent"] = {"result": replacement.text}
        # Clients refuse a success that lacks the structured content which the tool's schema promises.
        failed = not replacement.cleaned or (bool(rest) and not wrapped)
        return changed | {"isError": failed or bool(result.get("isError"))}
