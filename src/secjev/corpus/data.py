"""Files of the public data folder. docs/corpus.md says where each is published."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from secjev.files import numbered_lines, open_text
from secjev.protocol.errors import DataError


def read_json(path: Path) -> Any:
    with open_text(path) as file:
        return _parse(file.read(), str(path))


def read_json_lines(path: Path) -> Iterator[Any]:
    return (_parse(line, f"{path}, line {number}") for number, line in numbered_lines(path) if line.strip())


def _parse(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise DataError(f"{place}: not valid JSON: {error}") from None


def matching(folder: Path, pattern: str) -> list[Path]:
    """The files that match, in a fixed order. None at all is an error, never an empty source."""
    if not (paths := sorted(folder.glob(pattern))):
        raise DataError(f"{folder} has no {pattern}")
    return paths
