"""The server's process, and all that it starts. None of them outlives the proxy."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from secjev.protocol.errors import SecjevError

Server = subprocess.Popen[bytes]

_TERM_SECONDS = 1
_SCRIPTS = ("", ".cmd", ".bat", ".exe", ".ps1")  # as the Python SDK tries them on Windows

# It leads the server's process group, and ends that once its stdin closes, which even a killed proxy's does.
_WATCHER = """
import os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.read(0, 1)
os.killpg(0, signal.SIGKILL)
"""


def resolved(program: str) -> str:
    """Windows finds `npx` only as `npx.cmd`."""
    return next(filter(None, (shutil.which(program + ending) for ending in _SCRIPTS)), program)


def _started(command: Sequence[str], group: int | None) -> Server:
    try:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=group)
    except OSError as error:
        raise SecjevError(f"can't start {command[0]}: {error.strerror}") from None


if sys.platform == "win32":

    @contextmanager
    def running(command: Sequence[str]) -> Iterator[Server]:
        server = _started([resolved(command[0]), *command[1:]], None)
        try:
            yield server
        finally:
            if server.poll() is None:
                subprocess.run(["taskkill", "/T", "/F", "/PID", str(server.pid)], capture_output=True, check=False)
            server.wait()

else:

    @contextmanager
    def running(command: Sequence[str]) -> Iterator[Server]:
        with _started([sys.executable, "-I", "-S", "-c", _WATCHER], 0) as watcher:
            server = _started(command, watcher.pid)
            try:
                yield server
            finally:
                with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    os.killpg(watcher.pid, signal.SIGTERM)
                    server.wait(_TERM_SECONDS)
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(watcher.pid, signal.SIGKILL)
                server.kill()  # it may have left the group
                server.wait()
