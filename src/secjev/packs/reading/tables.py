"""Delimited text: CSV with any common separator, and Zeek's logs."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from secjev.files import Lines
from secjev.packs.reading.formats import Format, Maker, Rows, format_of, maker_for
from secjev.packs.reading.json_stream import json_start
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError

_SEPARATORS = "\t,;| "
_LONGEST_HEADER = 2**16
_ZEEK_HEADER = "#fields"
_WIDE_GAP = "   "  # IoT-23 separates its last three columns so

csv.field_size_limit(max(csv.field_size_limit(), 2**24))


def _header(line: str, separator: str) -> list[str]:
    cells = next(
        csv.reader([line.replace(_WIDE_GAP, separator) if line.startswith("#") else line], delimiter=separator)
    )
    return cells[1:] if cells and cells[0].lower() == _ZEEK_HEADER else cells


def has_header(head: list[tuple[int, str]], formats: Sequence[Format[Any]]) -> bool:
    """Whether the first line is one. A message can have the same words, so spaces don't separate here."""
    line = head[0][1][:_LONGEST_HEADER] if head else ""
    return any(format_of(formats, _header(line, separator)) for separator in _SEPARATORS.strip(" "))


def table_rows(
    path: Path, head: list[tuple[int, str]], rest: Lines, formats: Sequence[Format[Any]], tally: Tally
) -> Rows | None:
    """Find the header, below any title, and the separator with which it names a format's fields."""
    for index, (_, line) in enumerate(head[: json_start(head)]):
        for separator in _SEPARATORS if len(line) <= _LONGEST_HEADER else "":
            cells = _header(line, separator)
            if format_of([kind for kind in formats if kind.spaced or separator != " "], cells):
                tally.titles(path, head[:index])
                return _Table(path, formats, separator, tally).rows(chain(head[index:], rest))
            for candidate in formats:
                if candidate.headerless and candidate.headerless(cells):
                    tally.titles(path, head[:index])
                    header = separator.join(spellings.split()[0] for spellings in candidate.fields.values())
                    lines = chain([(head[index][0] - 1, header)], head[index:], rest)
                    return _Table(path, formats, separator, tally).rows(lines)
    return None


@dataclass
class _Table:
    path: Path
    formats: Sequence[Format[Any]]
    separator: str
    tally: Tally

    def rows(self, lines: Lines) -> Rows:
        """`lines` starts at the header. Joined files repeat it, and Zeek's can change."""
        _, header_line = next(lines)
        zeek = header_line.lower().startswith(_ZEEK_HEADER)
        named, header, maker = self._columns(header_line)
        for number, line in lines:
            if zeek and line.startswith("#"):
                if line.lower().startswith(_ZEEK_HEADER):
                    named, header, maker = self._columns(line[:_LONGEST_HEADER])
                continue
            cells = self._cells(number, line, lines, zeek)
            if cells == named:
                continue
            if maker and len(cells) == len(header) and (cells[0].strip() or "".join(cells).strip()):
                yield number, maker, cells
            elif "".join(cells).strip():
                if maker and not "".join(cells[len(header) :]).strip() and len(cells) > len(header):
                    yield number, maker, cells
                else:
                    cause = f"{len(cells)} columns where the header has {len(header)}"
                    self.tally.damage(self.path, number, cause if maker else "its header names no known fields")

    def _columns(self, line: str) -> tuple[list[str], list[str], Maker | None]:
        """The names that a header gives, and those of all columns."""
        named = _header(line, self.separator)
        found = format_of(self.formats, named)
        header = [*filter(None, named), found.unnamed] if found and found.unnamed else named
        return named, header, maker_for(self.formats, header)

    def _cells(self, number: int, line: str, lines: Lines, zeek: bool) -> list[str]:
        if zeek:
            return line.rstrip("\n").replace(_WIDE_GAP, self.separator).split(self.separator)
        if '"' not in line:
            return line.rstrip("\n").split(self.separator)
        try:  # a quoted cell can go on over the next lines
            return next(csv.reader(chain([line], map(itemgetter(1), lines)), delimiter=self.separator, strict=True))
        except csv.Error as error:
            place = f"{self.path}, line {number}"
            raise DataError(f"{place}: a quote is out of place ({error}), so the rest can't be read") from None
