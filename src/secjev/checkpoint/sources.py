"""From what a user calls a model to its folder on this machine."""

import json
import os
from functools import partial
from pathlib import Path

from secjev.checkpoint.cache import cache_path, cached, sha256, stamp
from secjev.checkpoint.decoder import HEAD_FILE
from secjev.checkpoint.hub import hub_folder, is_hub_id
from secjev.checkpoint.store import MANIFEST
from secjev.protocol.errors import CheckpointError
from secjev.terminal import say

_BUNDLED = {name: Path(__file__).parent.parent / "models" / name for name in ("nano", "lookout")}
INTERPRETER = _BUNDLED["nano"].with_name("interpreter")
_DOWNLOADS = "https://github.com/UESTC1010/SecJev/releases/download"
# Each release's tag, and its archive's SHA-256 where a third party has published one.
RELEASES = {
    "secjev-0.8b": ("v1.0.0", "afb7e216edfbde4bfc19335312e4ae6577e98f29c915545ae2f7284e052e13dc"),
    "secjev-2b": ("v1.1.0", None),
    "secjev-4b": ("v1.2.0", "e9df64d017c660836340391342bfc54a4bfd779bcb02537231fc26d9c0773c96"),
    "secjev-9b": ("v1.3.0", None),
}
_TERMS = (
    "Its weights come under SecJev's own agreement, which is not an open-source licence. You may use, copy and modify "
    "them, and must pass on the agreement and notices with any copy. ToN-IoT, one of their training sources, needs its "
    "author's permission for commercial use. The Qwen base is Apache-2.0."
)


def find_checkpoint(model: str | os.PathLike[str]) -> Path:
    """The folder of a name, a folder, an archive or a Hub id, in that order. What is missing is fetched."""
    path = Path(model).expanduser()
    if isinstance(model, str) and model in _BUNDLED:
        return _BUNDLED[model]
    if isinstance(model, str) and (release := model.lower()) in RELEASES and (model == release or not path.exists()):
        return _root(cached("archives", release, partial(_fetch, release)), model)
    if path.is_dir():
        return path
    if path.is_file():
        return _root(cached("archives", stamp(path), partial(_unpack, path, str(path))), str(path))
    if isinstance(model, str) and is_hub_id(model):
        return hub_folder(model, _check)
    known = ", ".join([*_BUNDLED, *RELEASES])
    raise CheckpointError(
        f"no model at {str(model)!r}: give a checkpoint folder, an archive, a Hub id or one of {known}"
    )


def _fetch(release: str, draft: Path) -> None:
    from secjev.checkpoint.download import download

    tag, checksum = RELEASES[release]
    url = f"{_DOWNLOADS}/{tag}/SecJev-{release.removeprefix('secjev-').upper()}-{tag}.tar.gz"
    say(f"Downloading {release}. {_TERMS} The full terms will be in {cache_path('archives', release)}")
    part = cache_path("downloads", url)
    download(url, part, checksum)
    try:
        _unpack(part, url, draft)
    finally:
        part.unlink()


def _unpack(archive: Path, name: str, draft: Path) -> None:
    from secjev.checkpoint.download import unpack

    unpack(archive, draft, name)
    root = _root(draft, name)
    try:
        if (listing := root / "files.json").exists():
            _check_listing(root, json.loads(listing.read_bytes()))
        _check(root)
    except (CheckpointError, ValueError) as error:
        raise CheckpointError(f"{name}: {str(error).replace(f'{root}{os.sep}', '')}") from None


def _check_listing(root: Path, checksums: object) -> None:
    for path in sorted(root.rglob("*")):
        listed = checksums.get(path.relative_to(root).as_posix()) if isinstance(checksums, dict) else None
        if isinstance(listed, str) and path.is_file() and sha256(path) != listed.lower():
            raise CheckpointError(f"{path} is damaged: its checksum is not the one in files.json")


def _check(folder: Path) -> None:
    if (folder / HEAD_FILE).exists():
        from secjev.checkpoint.kev import read_kev

        read_kev(folder)
    elif not (folder / MANIFEST).exists():
        raise CheckpointError(f"{folder} is no checkpoint: it has neither {HEAD_FILE} nor {MANIFEST}")


def _root(unpacked: Path, name: str) -> Path:
    for folder in (unpacked, *sorted(unpacked.iterdir())):
        if (folder / HEAD_FILE).exists() or (folder / MANIFEST).exists():
            return folder
    raise CheckpointError(f"{name} holds no checkpoint: it has neither {HEAD_FILE} nor {MANIFEST}")
