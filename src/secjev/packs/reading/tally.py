"""Where every record of a file went."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from secjev.protocol.errors import DataError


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

    def damage(self, path: Path, line: int, cause: object) -> None:
        self.damaged += 1
        self.report(f"{path}, line {line}: {cause}")
