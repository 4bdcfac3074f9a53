"""The paths that a user names, as streams of lines."""

import codecs
import io
import os
import re
import select
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from secjev.files import PAUSE, Lines, numbered_lines
from secjev.protocol.errors import DataError

STDIN = Path("-")
Stream = tuple[Path, ...]  # one log: a file, or its rotations, oldest first

_ROTATED = re.compile(r"(?P<name>.+?)(?:(?<!\d)\.(?P<number>\d{1,3})|-(?P<date>\d{8}))?(?:\.gz)?")
_DOCUMENT = re.compile(r"\..*|.*\.(md|rst)|(readme|licen[cs]e|notice|copying)(-.*)?(\.txt)?", re.IGNORECASE)
_POLL_SECONDS = 0.2
_READ_BYTES = 2**16


def find_streams(paths: Sequence[Path]) -> tuple[list[Stream], list[Path]]:
    """The logs, and the hidden files and documentation in folders, which are passed over."""
    found: dict[Path, Path] = {}
    passed: list[Path] = []
    for path in paths:
        if path != STDIN and not path.exists():
            raise DataError(f"{path} doesn't exist")
        for file in _files(path, passed) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    if not found:
        raise DataError(f"there is no file to scan in {', '.join(map(str, paths))}")
    logs: dict[Path, dict[float, Path]] = {}
    for file in found.values():
        parts = _ROTATED.fullmatch(file.name)
        name, number, date = parts.groups() if parts else (file.name, None, None)
        age = -int(number) if number else int(date) if date else float("inf")
        rotations = logs.setdefault(file.parent / name, {})
        (logs.setdefault(file / "copy", {}) if age in rotations else rotations)[age] = file
    return [tuple(rotations[age] for age in sorted(rotations)) for rotations in logs.values()], passed


def _files(folder: Path, passed: list[Path]) -> Iterator[Path]:
    try:
        paths = sorted(folder.iterdir())
    except OSError:  # the attempt to read it as a file reports that, and the scan goes on
        yield folder
        return
    for path in paths:
        if _DOCUMENT.fullmatch(path.name) or not (path.is_file() or (path.is_dir() and not path.is_symlink())):
            passed.append(path)
        else:
            yield from _files(path, passed) if path.is_dir() else [path]


def open_lines(path: Path, follow: bool) -> Lines:
    if follow and path.suffix.lower() != ".gz":
        return _followed(path)
    if path == STDIN:
        return enumerate(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape"), 1)
    return numbered_lines(path)


def _followed(path: Path) -> Lines:
    """From the start, and on through rotation and truncation, after which lines count from 1 again."""
    while True:
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("surrogateescape"), True)
        number, unfinished = 0, list[str]()
        with open(sys.stdin.fileno() if path == STDIN else path, "rb", 0, closefd=path != STDIN) as file:
            is_pipe = path == STDIN or not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            for data in _piped(file) if is_pipe else _appended(file, path):
                *whole, rest = decoder.decode(data).split("\n")
                for line in whole:
                    yield (number := number + 1), "".join([*unfinished, line, "\n"])
                    unfinished.clear()
                unfinished += [rest] if rest else []
                if not data:
                    yield number, PAUSE
        if unfinished:
            yield number + 1, "".join(unfinished)
        if is_pipe:
            return


def _piped(file: io.FileIO) -> Iterator[bytes]:
    while True:
        if not select.select([file], [], [], _POLL_SECONDS)[0]:
            yield b""
        elif data := file.read(_READ_BYTES):
            yield data
        else:
            return


def _appended(file: io.FileIO, path: Path) -> Iterator[bytes]:
    while True:
        yield (data := file.read(_READ_BYTES))
        if not data:
            time.sleep(_POLL_SECONDS)
            try:
                now = path.stat()
            except FileNotFoundError:  # between a rotation's two steps
                continue
            if not os.path.samestat(now, os.fstat(file.fileno())) or now.st_size < file.tell():
                yield file.read()
                return
