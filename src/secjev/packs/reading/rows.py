"""A file's records, whether it is JSON or delimited text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from secjev.files import Lines
from secjev.packs.reading.formats import Foreign, Format, Maker, Record, Rows, make_records, maker_for, missing_fields
from secjev.packs.reading.json_stream import head_of, json_start, json_values
from secjev.packs.reading.message import Message
from secjev.packs.reading.tables import table_rows
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError

_CLOSE = object()
# Where an export keeps its records: CloudTrail, Microsoft Graph, Azure Monitor, CloudWatch and Elasticsearch.
_WRAPPERS = frozenset({"records", "value", "events", "logevents", "hits"})


def read_rows(path: Path, lines: Lines, formats: Sequence[Format[Record]], tally: Tally) -> Iterator[Record]:
    """The records of JSON, CSV or Zeek text. Empty input has none; an unknown format is a `DataError`."""
    if not (head := head_of(lines)):
        return iter(())
    if (table := table_rows(path, head, lines, formats, tally)) is not None:
        return make_records(path, table, tally)
    if (start := json_start(head)) is None:
        raise unknown_format(path, [candidate.name for candidate in formats])
    tally.titles(path, head[:start])
    return read_objects(path, json_values(path, head[start:], lines, tally, from_json), formats, tally)


def unknown_format(path: Path, expected: Sequence[str]) -> DataError:
    return DataError(f"{path} is not in a known format: expected {', or '.join(expected)}")


def read_objects(
    path: Path, objects: Iterator[tuple[int, Any]], formats: Sequence[Format[Record]], tally: Tally
) -> Iterator[Record]:
    """The records of parsed objects, flat or nested, each given with its line."""
    record = None
    try:
        for record in make_records(path, _object_rows(formats)(objects), tally):
            yield record
    except RecursionError:
        raise DataError(f"{path} is nested too deeply to be a log") from None
    if tally.damaged and record is None and not tally.skipped:
        raise DataError(f"{path} has no readable record of {', or '.join(candidate.name for candidate in formats)}")


def unpacked(path: Path, messages: Iterable[Any], formats: Sequence[Format[Any]], tally: Tally) -> Iterator[Any]:
    """A message whose text is a whole record in JSON, as shippers pass one on, gives way to that record."""
    rows_of = _object_rows(formats)
    for message in messages:
        if type(message) is Message and message.text[:1] == "{":
            try:
                rows = list(rows_of([(message.line, from_json(message.text))]))
            except (ValueError, TypeError, RecursionError):
                rows = []
            if rows and not any(type(maker) is _Refusal for _, maker, _ in rows):
                yield from make_records(path, iter(rows), tally)
                continue
        yield message


@dataclass(frozen=True)
class _Refusal:
    """The maker for an object of no known format."""

    cause: str

    def __call__(self, line: int, values: list[Any]) -> None:
        raise Foreign(self.cause)


def _object_rows(formats: Sequence[Format[Any]]) -> Callable[[Iterable[tuple[int, Any]]], Rows]:
    @lru_cache(maxsize=512)
    def reading_of(shape: tuple[Any, ...]) -> tuple[Maker, list[int]]:
        """How to make a record of this shape, or else where it may hold a list of records."""
        names = _dotted_names(shape)
        if maker := maker_for(formats, names):
            return maker, []
        nearest = min(formats, key=lambda kind: len(missing_fields(kind, names)) / len(missing_fields(kind, [])))
        refusal = _Refusal(f"not a record of {nearest.name} (no {', '.join(missing_fields(nearest, names))})")
        return refusal, [index for index, name in enumerate(names) if name.rpartition(".")[2].lower() in _WRAPPERS]

    def rows(objects: Iterable[tuple[int, Any]]) -> Rows:
        for line, value in objects:
            for item in value if type(value) is list else (value,):
                shape: list[Any] = []
                values: list[Any] = []
                if type(item) is dict:
                    _flatten(item, shape, values)
                maker, wrappers = reading_of(tuple(shape))
                if wrappers and (lists := [(line, values[at]) for at in wrappers if type(values[at]) is list]):
                    yield from rows(lists)
                else:
                    yield line, maker, values

    return rows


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
