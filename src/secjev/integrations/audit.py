"""The audit log: a line of JSON for each passage that was flagged."""

import json
import os
import stat
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from secjev.files import numbered_lines
from secjev.guard.check import Cause, Check, fingerprint
from secjev.protocol.limits import DECIMALS
from secjev.terminal import say

_VERSION = 1
_FIELDS = {"time", "tool", "action", "verdict", "reason", "probability", "signal", "passage", "fingerprint"}


def findings(check: Check) -> list[dict[str, Any]]:
    """One for each passage, and one for the whole result if more than its passages kept it from being `ok`."""
    found = [
        {
            "probability": round(passage.probability, DECIMALS),
            "signal": passage.signal,
            "passage": passage.text,
            "fingerprint": fingerprint(passage.text),
        }
        for passage in check.passages
    ]
    if not check.ok and not (found and check.readable):
        whole = None if check.cause == Cause.FAILED else fingerprint(check.text)
        found.append({"probability": check.probability, "signal": None, "passage": None, "fingerprint": whole})
    return found


def record(path: Path, tool: str, action: str, entries: list[dict[str, Any]]) -> None:
    """One write appends them all, so that the lines of several processes don't mix."""
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    shared = {"version": _VERSION, "time": time, "tool": tool, "action": action}
    lines = "".join(json.dumps(shared | dict.fromkeys(sorted(_FIELDS - shared.keys())) | e) + "\n" for e in entries)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(path, "ab", buffering=0, opener=_private) as file:
        file.write(lines.encode())


def _private(path: str, flags: int) -> int:
    descriptor = os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)
    try:
        mode = os.fstat(descriptor).st_mode
        if os.name == "posix" and stat.S_ISREG(mode) and mode & 0o077:
            os.fchmod(descriptor, 0o600)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def read_log(path: Path) -> Iterator[dict[str, Any]]:
    for number, line in numbered_lines(path) if path.exists() else ():
        try:
            entry = json.loads(line)
        except ValueError:
            entry = None
        if isinstance(entry, dict) and entry.get("version") == _VERSION and entry.keys() >= _FIELDS:
            yield entry
        elif line.strip():
            say(f"secjev: {path}, line {number} is no audit entry of version {_VERSION}, and is left out")
