"""Downloading a file, and unpacking an archive."""

import math
import shutil
import tarfile
import time
import zlib
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from secjev.checkpoint.cache import sha256
from secjev.protocol.errors import CheckpointError
from secjev.terminal import progress_bar

_MEBIBYTE = 2**20
_TIMEOUT_SECONDS = 30
_PAUSES = (0.2, 1, 3)  # seconds before each further try, after one that brought nothing
_MAX_MEMBERS = 10_000


def download(url: str, part: Path, checksum: str | None) -> None:
    """Complete the file `part`, from where it stops. If that fails, it is removed."""
    part.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    try:
        _complete(url, part)
        if checksum and (found := sha256(part)) != checksum:
            raise CheckpointError(f"{url} is not the published file: its SHA-256 is {found}, not {checksum}")
    except CheckpointError:
        part.unlink()
        raise


def _complete(url: str, part: Path) -> None:
    pauses, most = iter(_PAUSES), 0
    while True:
        try:
            return _continue(url, part)
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                part.write_bytes(b"")
            elif isinstance(error, HTTPError) and error.code < HTTPStatus.INTERNAL_SERVER_ERROR:
                raise CheckpointError(f"{url} can't be downloaded: {error}") from None
            if part.stat().st_size > most:
                pauses, most = iter(_PAUSES), part.stat().st_size
            elif (pause := next(pauses, None)) is None:
                raise CheckpointError(f"{url} can't be downloaded: {error}") from None
            else:
                time.sleep(pause)


def _continue(url: str, part: Path) -> None:
    done = part.stat().st_size
    with urlopen(Request(url, headers={"Range": f"bytes={done}-"} if done else {}), timeout=_TIMEOUT_SECONDS) as reply:
        if reply.status != HTTPStatus.PARTIAL_CONTENT:
            done = 0
        size = None if reply.length is None else done + reply.length
        bar = progress_bar("Downloading", size and math.ceil(size / _MEBIBYTE), done // _MEBIBYTE)
        with part.open("ab" if done else "wb") as file, bar as advance:
            while piece := reply.read(_MEBIBYTE):
                done += file.write(piece)
                advance("MiB")
    if size is not None and done < size:
        raise ConnectionError(f"the connection closed after {done:,} of {size:,} bytes")


def unpack(archive: Path, folder: Path, name: str) -> None:
    """Unpack a tar archive of plain files and folders that all stay within `folder`. Errors call it `name`."""
    room = shutil.disk_usage(folder).free
    try:
        with tarfile.open(archive) as tar:
            for count, member in enumerate(tar, 1):
                path = PurePosixPath(member.name)
                if path.is_absolute() or ".." in path.parts:
                    raise CheckpointError(f"{name} is unsafe: its entry {member.name!r} points outside the archive")
                if not (member.isfile() or member.isdir()):
                    raise CheckpointError(f"{name} is unsafe: its entry {member.name!r} is a link or a device")
                if count > _MAX_MEMBERS:
                    raise CheckpointError(f"{name} is no checkpoint: it has over {_MAX_MEMBERS:,} entries")
                if (room := room - member.size) < 0:
                    raise CheckpointError(f"{name} unpacks to more than the free space of secjev's cache")
                tar.extract(member, folder, set_attrs=False, filter="data")
            while tar.fileobj.read(_MEBIBYTE):  # gzip checks its own checksum at the very end
                pass
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise CheckpointError(f"{name} can't be unpacked as a tar archive: {str(error).splitlines()[0]}") from None
