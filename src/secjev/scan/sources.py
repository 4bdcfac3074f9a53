"""The paths that a user names, as logs with their rotations."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from secjev.files import STDIN, zip_members
from secjev.protocol.errors import DataError

Stream = tuple[Path, ...]  # one log: a file, or its rotations, oldest first

_ROTATED = re.compile(r"(?P<name>.+?)(?:(?<!\d)\.(?P<number>\d{1,3})|-(?P<date>\d{8}))?(?:\.(?:gz|bz2|xz|zst))?")
_DOCUMENT = re.compile(r"\..*|.*\.(md|rst)|(readme|licen[cs]e|notice|copying)(-.*)?(\.txt)?", re.IGNORECASE)


def find_streams(paths: Sequence[Path]) -> tuple[list[Stream], list[Path]]:
    """The logs, and the hidden files and documentation in folders, which are passed over."""
    found: dict[Path, Path] = {}
    passed: list[Path] = []
    for path in paths:
        if path != STDIN and not path.exists():
            raise DataError(f"{path} doesn't exist")
        for file in _files(path, passed):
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


def _files(path: Path, passed: list[Path]) -> Iterator[Path]:
    try:
        if path.is_dir():
            entries = sorted(path.iterdir())
        else:
            yield from _members(path, passed) if path.suffix.lower() == ".zip" else [path]
            return
    except (OSError, DataError):  # the attempt to read it as a file reports that, and the scan goes on
        yield path
        return
    for entry in entries:
        if _DOCUMENT.fullmatch(entry.name) or not (entry.is_file() or (entry.is_dir() and not entry.is_symlink())):
            passed.append(entry)
        else:
            yield from _files(entry, passed)


def _members(archive: Path, passed: list[Path]) -> list[Path]:
    members = sorted(zip_members(archive))
    passed += [member for member in members if _DOCUMENT.fullmatch(member.name)]
    return [member for member in members if not _DOCUMENT.fullmatch(member.name)]
