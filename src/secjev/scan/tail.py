"""The lines of a file or a pipe that is still being written, with a pause whenever there is nothing new."""

import codecs
import io
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue
from threading import Thread

from secjev.files import COMPRESSED, PAUSE, STDIN, Lines, encoding_of, zip_around
from secjev.packs.reading.binary import refuse_binary

_POLL_SECONDS = 0.2
_RETIRED_SECONDS = 300  # a program writes to a renamed log until it is told to open the new one
_READ_BYTES, _MARK_BYTES = 2**16, 1_024


def can_grow(path: Path) -> bool:
    return path.suffix.lower() not in (*COMPRESSED, ".evtx") and not zip_around(path)


def followed_lines(path: Path) -> Lines:
    """From the start, and on through rotation and truncation, after which lines count from 1 again."""
    return _rotating(path) if path != STDIN and path.is_file() else _piped(path)


class _Splitter:
    """Pieces of bytes to whole lines."""

    def __init__(self, path: Path) -> None:
        self._path, self.number, self._unfinished = path, 0, list[str]()
        self._decoder: io.IncrementalNewlineDecoder | None = None

    def lines(self, data: bytes) -> Lines:
        if self._decoder is None:
            refuse_binary(self._path, data)
            decoder = codecs.getincrementaldecoder(encoding_of(data))("surrogateescape")
            self._decoder = io.IncrementalNewlineDecoder(decoder, True)
        *whole, rest = self._decoder.decode(data).split("\n")
        for line in whole:
            self.number += 1
            yield self.number, "".join([*self._unfinished, line, "\n"])
            self._unfinished.clear()
        self._unfinished += [rest] if rest else []

    def rest(self) -> Lines:
        if self._unfinished:
            yield self.number + 1, "".join(self._unfinished)


def _piped(path: Path) -> Lines:
    """A thread does the waiting, since Windows can't wait for a pipe with a time limit."""
    pieces: Queue[bytes | OSError] = Queue(16)

    def read() -> None:
        try:
            with open(sys.stdin.fileno() if path == STDIN else path, "rb", 0, closefd=path != STDIN) as file:
                while data := file.read(_READ_BYTES):
                    pieces.put(data)
            pieces.put(b"")
        except OSError as error:
            pieces.put(error)

    Thread(target=read, daemon=True).start()
    splitter, paused = _Splitter(path), time.monotonic()
    while True:
        with suppress(Empty):
            if isinstance(data := pieces.get(timeout=_POLL_SECONDS), OSError):
                raise data
            if not data:
                yield from splitter.rest()
                return
            yield from splitter.lines(data)
        if pieces.empty() and time.monotonic() - paused >= _POLL_SECONDS:  # a busy pipe pauses too
            paused = time.monotonic()
            yield splitter.number, PAUSE


class _Tail:
    def __init__(self, path: Path, file: io.FileIO) -> None:
        self.file, self.splitter = file, _Splitter(path)
        self.position, self.mark = 0, b""  # the last bytes read: if they change, the file was truncated
        self.grown = time.monotonic()

    def is_intact(self) -> bool:
        self.file.seek(self.position - len(self.mark))
        return self.file.read(len(self.mark)) == self.mark

    def lines(self) -> Lines:
        while self.is_intact() and (data := self.file.read(_READ_BYTES)):
            self.position, self.mark = self.position + len(data), (self.mark + data)[-_MARK_BYTES:]
            self.grown = time.monotonic()
            yield from self.splitter.lines(data)


def _rotating(path: Path) -> Lines:
    tails = [_Tail(path, io.FileIO(path))]  # the last is the file that has the name now
    try:
        while True:
            for tail in tails:
                yield from tail.lines()
            if successor := _successor(path, tails[-1]):
                tails[-1].grown = time.monotonic()
                tails.append(successor)
                continue
            for tail in [tail for tail in tails[:-1] if time.monotonic() - tail.grown > _RETIRED_SECONDS]:
                yield from tail.splitter.rest()
                tail.file.close()
                tails.remove(tail)
            yield tails[-1].splitter.number, PAUSE
            time.sleep(_POLL_SECONDS)
    finally:
        for tail in tails:
            tail.file.close()


def _successor(path: Path, tail: _Tail) -> _Tail | None:
    """The file's new start, after a rotation or a truncation."""
    with suppress(FileNotFoundError):  # between a rotation's two steps
        if not os.path.samestat(path.stat(), os.fstat(tail.file.fileno())):
            return _Tail(path, io.FileIO(path))
        if not tail.is_intact():
            successor, truncated = _Tail(path, io.FileIO(path)), tail.file
            # What was written just before logrotate's copytruncate is in the copy.
            copy = path.with_name(f"{path.name}.1")
            tail.file = io.FileIO(copy if copy.is_file() else os.devnull)
            truncated.close()
            return successor
    return None
