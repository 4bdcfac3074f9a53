"""Reading text files, and writing so that a crash or a full disk leaves nothing half-made."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import os
import shutil
import sys
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from secjev.protocol.errors import DataError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Lines = Iterator[tuple[int, str]]

PAUSE = ""  # in place of a line of a file that is being followed: there is nothing new for now
STDIN = Path("-")
COMPRESSED: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}

_LOCK, _CONTENT = "lock", "secjev-draft"
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


@contextmanager
def _reading(path: Path, *others: type[Exception]) -> Iterator[None]:
    unreadable: tuple[type[Exception], ...] = (*_UNREADABLE, *others)
    try:
        yield
    except unreadable as error:
        raise DataError(f"{path} can't be read: {getattr(error, 'strerror', None) or error}") from None


def zip_members(archive: Path) -> dict[Path, zipfile.ZipInfo]:
    """A zip file is read like a folder: `logs.zip/auth.log` is the path of a member."""
    return _opened_zip(archive, archive.stat().st_mtime_ns)[1]


@lru_cache(maxsize=1)
def _opened_zip(archive: Path, _version: int) -> tuple[zipfile.ZipFile, dict[Path, zipfile.ZipInfo]]:
    with _reading(archive):
        opened = zipfile.ZipFile(archive)
    files = [member for member in opened.infolist() if not member.is_dir()]
    members = {Path(f"{archive}/{member.filename}"): member for member in files}
    if len(members) < len(files):
        raise DataError(f"{archive} can't be read: two of its files have one name")
    return opened, members


def zip_around(path: Path) -> Path | None:
    return next((parent for parent in path.parents if parent.suffix.lower() == ".zip" and parent.is_file()), None)


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, decompressed if its name says so. A failure to read it is a `DataError` that names it."""
    with _reading(path), ExitStack() as stack:
        file: Any
        if archive := zip_around(path):
            opened, members = _opened_zip(archive, archive.stat().st_mtime_ns)
            with _reading(path, KeyError, RuntimeError):  # absent, encrypted, or packed by an unknown method
                file = stack.enter_context(opened.open(members[path]))
        else:
            file = stack.enter_context(path.open("rb"))
        decompressed = COMPRESSED.get(path.suffix.lower())
        yield stack.enter_context(decompressed(file)) if decompressed else file


def encoding_of(start: bytes) -> str:
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def as_text(file: io.BufferedReader) -> TextIO:
    """A byte that is not UTF-8 becomes a lone surrogate, which request validation refuses with its place."""
    return io.TextIOWrapper(file, encoding_of(file.peek(2)), "surrogateescape")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text, or UTF-16 with a byte order mark, as `open_bytes` does."""
    with open_bytes(path) as file, as_text(file) as text:
        yield text


@contextmanager
def open_input(path: Path) -> Iterator[io.BufferedReader]:
    """Like `open_bytes`, where `-` is stdin."""
    with _reading(path), open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else open_bytes(path) as file:
        yield file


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
