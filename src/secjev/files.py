"""Reading text files, and writing so that a crash or a full disk leaves nothing half-made."""

import gzip
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from secjev.protocol.errors import DataError

Lines = Iterator[tuple[int, str]]

PAUSE = ""  # in place of a line of a file that is being followed: there is nothing new for now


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
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.draft")
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in draft.rglob("*"):
            if path.is_file():
                _flush(path)
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replaced_file(path: Path) -> Iterator[Path]:
    """Yield a draft path that replaces `path` if the block succeeds."""
    if path.exists() and not path.is_file():  # a pipe or a device, which must stay one
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        yield draft
        _flush(draft)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
