"""Records that are written as one field a line."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from secjev.files import PAUSE, Lines
from secjev.packs.reading.cells import cleaned
from secjev.packs.reading.tally import Tally

_LENGTH_BYTES = 8


class Layout(NamedTuple):
    first: re.Pattern[str]  # a record's first line; its named groups are fields
    field: re.Pattern[str]  # a name and a value. Any other line continues the value before it.


def block_objects(
    path: Path, head: Sequence[tuple[int, str]], rest: Lines, layouts: Sequence[Layout], tally: Tally
) -> Iterator[tuple[int, dict[str, str]]] | None:
    """Each record with its first line, or None if the file has none of these layouts."""
    for index, (_, line) in enumerate(head):
        for layout in layouts:
            if layout.first.match(cleaned(line)):
                tally.titles(path, head[:index])
                return _objects(chain(head[index:], rest), layout)
    return None


def _objects(lines: Lines, layout: Layout) -> Iterator[tuple[int, dict[str, str]]]:
    start, fields, value = 0, dict[str, list[str]](), list[str]()
    for number, raw in chain(lines, [(0, PAUSE)]):
        line = cleaned(raw)
        if (first := layout.first.match(line)) or line == PAUSE:
            if fields:
                yield start, {name: "\n".join(parts) for name, parts in fields.items()}
            start, fields = number, {name: [cell] for name, cell in first.groupdict().items()} if first else {}
        if found := layout.field.match(line):
            value = [found[2]] if found[2] else []
            fields.setdefault(found[1], value)
        elif line.strip():
            # The journal's export puts a length before a value that isn't printable.
            value.append((line[_LENGTH_BYTES:] if "\0" in line[:_LENGTH_BYTES] else line).rstrip("\n"))
