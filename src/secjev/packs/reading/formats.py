"""Kinds of record, found by their field names however those are spelled."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, Generic, TypeVar

from secjev.packs.reading.message import Message
from secjev.packs.reading.tally import Tally

Record = TypeVar("Record")
Maker = Callable[[int, list[Any]], Any]  # from a line number and a row's values to its record
Rows = Iterator[tuple[int, Maker, list[Any]]]

_NOT_IN_NAMES = re.compile(r"[^a-z0-9.]")
_UNIT = re.compile(r"\[[^[]*\]\s*$")  # as in `TimeGenerated [UTC]`
_LONGEST_NAME, _MOST_FIELDS = 200, 5_000  # of any log's records


class Foreign(ValueError):
    """A record of another kind of log."""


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
    spaced: bool = False  # whether spaces can separate its columns
    unnamed: str | None = None  # a last column that the header leaves out


@lru_cache(maxsize=2_048)
def _endings(name: str) -> tuple[str, ...]:
    """The longest first."""
    parts = _NOT_IN_NAMES.sub("", _UNIT.sub("", name).lower()).split(".")
    return tuple("".join(parts[start:]) for start in range(len(parts)))


@lru_cache(maxsize=1)
def _by_ending(names: tuple[str, ...]) -> dict[str, int]:
    by_ending: dict[str, int] = {}
    for index in sorted(
        range(len(names) if len(names) <= _MOST_FIELDS else 0), key=lambda index: names[index].count(".")
    ):
        for ending in _endings(names[index][-_LONGEST_NAME:]):
            by_ending.setdefault(ending, index)
    return by_ending


@cache
def _keys(spellings: str) -> tuple[str, ...]:
    return tuple(_endings(spelling)[0] for spelling in spellings.split())


def _columns(candidate: Format[Any], names: Sequence[str]) -> list[int]:
    """The index in `names` of each of the format's fields; -1 for an absent one."""
    by_ending = _by_ending(tuple(names))
    return [next((by_ending[k] for k in _keys(each) if k in by_ending), -1) for each in candidate.fields.values()]


def missing_fields(candidate: Format[Any], names: Sequence[str]) -> list[str]:
    """The format's identifying fields that are not among `names`."""
    present = _by_ending(tuple(names)).keys()
    return [s[1:].split()[0] for s in candidate.fields.values() if s[0] == "*" and present.isdisjoint(_keys(s))]


def format_of(formats: Sequence[Format[Any]], names: Sequence[str]) -> Format[Any] | None:
    """The first whose fields are among `names`."""
    return next((candidate for candidate in formats if not missing_fields(candidate, names)), None)


def maker_for(formats: Sequence[Format[Any]], names: Sequence[str]) -> Maker | None:
    """A function from a row's values to its record."""
    found = format_of(formats, names)
    return _bind(found.make, itemgetter(*_columns(found, names))) if found else None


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
            tally.malformed |= not isinstance(error, Foreign)
            tally.damage(path, line, error)
            continue
        if record is None:
            tally.skipped += 1
        else:
            tally.used += type(record) is not Message  # which counts once its text has been read
            yield record
