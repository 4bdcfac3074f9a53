"""Which pack reads a file. The readers themselves are asked, so no format is described twice."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from secjev.files import PAUSE, Lines
from secjev.packs.reading.json_stream import HEAD_LINES
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError
from secjev.scan.scanners import Scanner


def recognise(path: Path, lines: Lines, scanners: Sequence[type[Scanner]]) -> tuple[type[Scanner] | None, Lines]:
    """The first scanner that can read a record, and the file's lines from the start. None for an empty file."""
    seen: list[tuple[int, str]] = []
    failure: list[DataError] = []

    def replay(tally: Tally) -> Lines:
        index = 0
        while not (tally.used or tally.skipped or tally.damaged >= HEAD_LINES):
            if index == len(seen):
                try:
                    seen.append(next(lines))
                except StopIteration:
                    return
                except DataError as error:
                    failure.append(error)
                    return
            yield seen[index]
            if seen[index][1] == PAUSE and tally.damaged:
                return
            index += 1

    for scanner in scanners:
        tally, whole = Tally(lambda _: None), False
        with suppress(DataError):
            whole = next(scanner.read(path, tally, replay(tally)), None) is None
        if tally.used or tally.skipped or (whole and not failure):
            empty = not any(line.strip() for _, line in seen)
            return None if empty else scanner, chain(seen, _raising(failure), lines)
    if failure:
        raise failure[0]
    raise DataError(
        f"{path} is not in a known format. Save it as UTF-8, not UTF-16, and end a gzipped file's name in .gz. "
        "`secjev packs NAME` lists a pack's formats, and with `--pack NAME` its reader says more"
    )


def _raising(failure: list[DataError]) -> Lines:
    if failure:
        raise failure[0]
    yield from ()
