"""Reading text files, and writing so that a crash or a full disk leaves nothing half-made."""

import glob
import gzip
import os
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from secjev.protocol.errors import DataError

Lines = Iterator[tuple[int, str]]

PAUSE = ""  # in place of a line of a file that is being followed: there is nothing new for now
_LOCK, _CONTENT = "lock", "secjev-draft"


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text, gzipped if its name says so. A failure to read it is a `DataError` that names it.

    A byte that is not UTF-8 becomes a lone surrogate, which request validation refuses with its place.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} can't be read: {getattr(error, 'strerror', None) or error}") from None


def numbered_lines(path: Path) -> Lines:
    with open_text(path) as file:
        yield from enumerate(file, 1)


def require_new(folder: Path) -> None:
    """Refuse a destination that already holds something."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(f"{folder} already exists and is never overwritten: remove it or name another folder")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft folder that becomes `folder` if the block succeeds."""
    require_new(folder)
    folder = folder.resolve()
    with _draft_of(folder) as draft:
        draft.mkdir()
        yield draft
        for path in draft.rglob("*"):
            if path.is_file():
                _flush(path)
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)


@contextmanager
def replaced_file(path: Path) -> Iterator[Path]:
    """Yield a draft path that replaces `path` if the block succeeds."""
    if path.exists() and not path.is_file():  # a pipe or a device, which must stay one
        yield path
        return
    path = path.resolve()
    with _draft_of(path) as draft:
        yield draft
        _flush(draft)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    """A free path in a hidden folder beside `target`. What killed writers left for it, or for `target.*`, is removed.

    The folder also catches a library's own temporary files, such as those of safetensors. Its lock shows that its
    writer lives, since the system frees a lock however a process ends.
    """
    for content in list(target.parent.glob(f".{glob.escape(target.name)}.*.draft/{_CONTENT}")):
        with suppress(OSError):  # it is locked, or another user's
            if sys.platform == "win32":  # where an open file can't be removed
                content.with_name(_LOCK).unlink()
            else:
                with content.with_name(_LOCK).open("rb+") as lock:
                    _hold(lock)
            shutil.rmtree(content.parent)
    home = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        home.mkdir(parents=True)
        with (home / _LOCK).open("wb") as lock:
            with suppress(OSError):  # on a file system without locks, no other writer can take it either
                _hold(lock)
            (home / _CONTENT).mkdir()  # only now can another writer find it
            yield home / _CONTENT / target.name
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _hold(lock: BinaryIO) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
