"""The folder that holds downloaded and converted models. Anything in it may be deleted."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from secjev.extras import needs_extra
from secjev.files import new_folder


def cache_path(kind: str, key: object) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "secjev"
    name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]
    return Path(os.environ.get("SECJEV_CACHE") or home).expanduser() / kind / name


def cached(kind: str, key: object, fill: Callable[[Path], None]) -> Path:
    """The folder for `key`. If it is missing, one process fills a draft of it, which counts only once it is whole."""
    folder = cache_path(kind, key)
    if folder.exists():
        return folder
    with needs_extra("torch"):
        from filelock import FileLock

        with FileLock(cache_path("locks", [kind, key])):
            if not folder.exists():
                with new_folder(folder) as draft:
                    fill(draft)
    return folder


def stamp(path: Path) -> list[object]:
    """Changes when the file does, without reading it."""
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
