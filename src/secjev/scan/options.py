"""The values of a scan's options, from what a user types."""

import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from ipaddress import ip_network
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from secjev.files import COMPRESSED, STDIN, zip_around
from secjev.packs.reading.addresses import Ranges, ranges_of
from secjev.packs.reading.times import Calendar
from secjev.protocol.errors import SecjevError

_AGO = re.compile(r"(\d{1,6}) ?([mhdw])")
_UNITS = {"m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def zone_of(name: str) -> tzinfo | None:
    with suppress(ValueError):
        return datetime.strptime(name, "%z").tzinfo
    try:
        return ZoneInfo(name.upper() if name.lower() == "utc" else name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise SecjevError(f"--timezone {name!r} is unknown: give a name such as Europe/Berlin, or +02:00") from None


def moment_of(text: str, calendar: Calendar) -> float:
    if ago := _AGO.fullmatch(text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    try:
        return calendar.seconds(text)
    except ValueError as error:
        raise SecjevError(f"--since takes a time such as 2026-10-14T09:00, or an age such as 24h: {error}") from None


def networks_of(texts: Iterable[str]) -> Ranges:
    try:
        return ranges_of(ip_network(part.strip(), strict=False) for text in texts for part in text.split(","))
    except ValueError as error:
        raise SecjevError(f"--allow takes addresses and networks, such as 192.0.2.0/24: {error}") from None


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """No output may be a file that the scan reads, under any name, stdin included."""
    taken = {_identity(zip_around(path) or path) for path in inputs}
    for path in filter(None, outputs):
        if path.is_dir() or path.suffix.lower() in (*COMPRESSED, ".zip"):
            raise SecjevError(f"can't write {path}: name a file, and one that isn't compressed")
        if path.is_file() or not path.exists():  # a device can be both read and written
            if (identity := _identity(path.resolve())) in taken:
                raise SecjevError(f"{path} is read or written already by this scan: write to another file")
            taken.add(identity)


def _identity(path: Path) -> object:
    try:
        status = os.fstat(sys.stdin.fileno()) if path == STDIN else path.stat()
    except (OSError, AttributeError):  # it doesn't exist yet, or stdin is closed
        return path.resolve()
    return status.st_dev, status.st_ino
