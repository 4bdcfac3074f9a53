"""Kinds of record, found by their field names however those are spelled."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, Generic, TypeVar

from secjev.packs.reading.tally import Tally

Record = TypeVar("Record")
Maker = Callable[[int, list[Any]], Any]  # from a line number and a row's values to its record
Rows = Iterator[tuple[int, Maker, list[Any]]]

_NOT_IN_NAMES = re.compile(r"[^a-z0-9.]")
_UNIT = re.compile(r"\[[^[]*\]\s*$")  # as in `TimeGenerated [UTC]`


@dataclass(frozen=True)
class Format(Generic[Record]):
    """One kind of record.

    `fields` gives each argument of `make` its spellings, best first, separated by spaces. Letter case and
    punctuation don't count, and a spelling matches the end of a nested or dotted name. A leading `*` marks a field
    that identifies the format. `make` also gets the line number; it returns None for an irrelevant record and
    raises `ValueError` for a damaged one.
    """

    name: str
    fields: Mapping[str, str]
    make: Callable[..., Record | None]
    headerless: Callable[[list[str]], bool] | None = None  # whether a row starts with `fields`, in order


def _endings(name: str) -> set[str]:
    parts = _NOT_IN_NAMES.sub("", _UNIT.sub("", name).lower()).split(".")
    return {"".join(parts[start:]) for start in range(len(parts))}


def _columns(candidate: Format[Any], names: Sequence[str]) -> dict[str, int]:
    """The index in `names` of each of the format's fields, by its spellings; -1 for an absent one."""
    by_ending: dict[str, int] = {}
    for index in sorted(range(len(names)), key=lambda index: names[index].count(".")):
        for ending in _endings(names[index]):
            by_ending.setdefault(ending, index)
    columns = {}
    for spellings in candidate.fields.values():
        keys = (max(_endings(spelling), key=len) for spelling in spellings.split())
        columns[spellings] = next((by_ending[key] for key in keys if key in by_ending), -1)
    return columns


def missing_fields(candidate: Format[Any], names: Sequence[str]) -> list[str]:
    """The format's identifying fields that are not among `names`."""
    return [s[1:].split()[0] for s, index in _columns(candidate, names).items() if s.startswith("*") and index < 0]


def maker_for(formats: Sequence[Format[Any]], names: Sequence[str]) -> Maker | None:
    """A function from a row's values to its record, for the first format whose fields are among `names`."""
    found = next((candidate for candidate in formats if not missing_fields(candidate, names)), None)
    return _bind(found.make, itemgetter(*_columns(found, names).values())) if found else None


def _bind(make: Callable[..., Any], pick: Callable[[list[Any]], Any]) -> Maker:
    def maker(line: int, values: list[Any]) -> Any:
        values.append(None)  # what an absent field's index, -1, picks
        return make(line, *pick(values))

    return maker


def make_records(path: Path, rows: Rows, tally: Tally) -> Iterator[Any]:
    for line, maker, values in rows:
        try:
            record = maker(line, values)
        except (ValueError, TypeError) as error:
            tally.damage(path, line, error)
            continue
        if record is None:
            tally.skipped += 1
        else:
            tally.used += 1
            yield record
