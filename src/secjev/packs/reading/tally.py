"""Where every record of a file went."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from secjev.packs.reading.times import Calendar
from secjev.protocol.errors import DataError

# Control characters, or a piece of a syslog line, of XML, of JSON or of a table's row.
_NO_TITLE = re.compile(
    r"[\x00-\x08\x0e-\x1a]|\w\[\d+\]: | port \d|SRC=|</\w|\": ?[\"\d{]|(?:[,;|\t][\w.:@?-]{1,64}+){4}|"
    r"\d\.\d+ \d+\.\d+\.\d+\.\d"
)


class Unparsable(DataError):
    """Broken JSON or XML, after which nothing can be read."""


def _stop(message: str) -> None:
    raise DataError(message)


@dataclass
class Tally:
    """Counts one file's records: used, skipped as irrelevant, or damaged.

    A damaged record stops the reading with a `DataError`, unless `report` takes the message instead.
    Headers, titles and empty rows are not records.
    """

    report: Callable[[str], None] = _stop
    used: int = 0
    skipped: int = 0
    damaged: int = 0
    calendar: Calendar = field(default_factory=Calendar)  # reads the file's times, and keeps what it had to assume
    complete: bool = False  # the reader knows this kind of log, so that nothing to use means that nothing happened
    malformed: bool = False  # a damaged record had the fields of a known format
    vague: bool = False  # the records have only a time and a text, as any program's log does

    def damage(self, path: Path, line: int, cause: object) -> None:
        self.damaged += 1
        self.report(f"{path}, line {line}: {cause}")

    def titles(self, path: Path, lines: Iterable[tuple[int, str]]) -> None:
        """Take the lines above the first record or header. What is left of a record is no title."""
        for number, line in lines:
            if not line.startswith("#") and _NO_TITLE.search(line):
                self.damage(path, number, "a damaged record")
