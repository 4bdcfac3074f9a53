"""A file's records, whether it is JSON or delimited text."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from secjev.files import Lines
from secjev.packs.reading.formats import Format, Maker, Record, Rows, make_records, maker_for, missing_fields
from secjev.packs.reading.json_stream import head_of, json_start, json_values
from secjev.packs.reading.tables import table_rows
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError

_CLOSE = object()


def read_rows(path: Path, lines: Lines, formats: Sequence[Format[Record]], tally: Tally) -> Iterator[Record]:
    """The records of JSON, CSV or Zeek text. Empty input has none; an unknown format is a `DataError`."""
    if not (head := head_of(lines)):
        return iter(())
    if (table := table_rows(path, head, lines, formats, tally)) is not None:
        return make_records(path, table, tally)
    if (start := json_start(head)) is None:
        raise unknown_format(path, [candidate.name for candidate in formats])
    return read_objects(path, json_values(path, head[start:], lines, tally, from_json), formats, tally)


def unknown_format(path: Path, expected: Sequence[str]) -> DataError:
    return DataError(f"{path} is not in a known format: expected UTF-8 text of {', or '.join(expected)}")


def read_objects(
    path: Path, objects: Iterator[tuple[int, Any]], formats: Sequence[Format[Record]], tally: Tally
) -> Iterator[Record]:
    """The records of parsed objects, flat or nested, each given with its line."""
    expected = [candidate.name for candidate in formats]

    @lru_cache(maxsize=512)
    def maker_of(shape: tuple[Any, ...]) -> Maker:
        names = _dotted_names(shape)

        def refuse(line: int, values: list[Any]) -> None:
            lacking = (f"{kind.name} (no {', '.join(missing_fields(kind, names))})" for kind in formats)
            raise ValueError(f"not a record of {', or '.join(lacking)}")

        return maker_for(formats, names) or refuse

    def rows() -> Rows:
        for line, value in objects:
            for item in value if type(value) is list else (value,):
                shape: list[Any] = []
                values: list[Any] = []
                if type(item) is dict:
                    _flatten(item, shape, values)
                yield line, maker_of(tuple(shape)), values

    yield from make_records(path, rows(), tally)
    if tally.damaged and not (tally.used or tally.skipped):
        raise DataError(f"{path} has no readable record of {', or '.join(expected)}")


def _flatten(item: dict[str, Any], shape: list[Any], values: list[Any]) -> None:
    """Add every value, and its key. A nested object's keys follow its own, in a tuple, and end with `_CLOSE`."""
    shape += item
    values += item.values()
    if dict in map(type, item.values()):
        for key, value in item.items():
            if type(value) is dict:
                shape.append((key,))
                _flatten(value, shape, values)
                shape.append(_CLOSE)


def _dotted_names(shape: tuple[Any, ...]) -> list[str]:
    names, containers = [], set()
    parents: list[str] = []
    for entry in shape:
        if entry is _CLOSE:
            parents.pop()
        elif isinstance(entry, tuple):
            parents.append(entry[0])
            containers.add(".".join(parents))
        else:
            names.append(".".join((*parents, entry)))
    return ["" if name in containers else name for name in names]
