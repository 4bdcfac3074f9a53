"""Which pack reads a file. The readers themselves are asked, so no format is described twice."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from secjev.files import PAUSE, Lines
from secjev.packs.reading.json_stream import HEAD_LINES
from secjev.packs.reading.tally import Tally, Unparsable
from secjev.packs.reading.times import Calendar
from secjev.protocol.errors import DataError
from secjev.scan.scanners import RECOGNISED, Scanner, scanner_of
from secjev.scan.settings import Settings

_ZEEK_PATH = re.compile(r'#path\s+(\S+)|\{.{0,100}?"_path": ?"(\w+)"')
_ZEEK_NAME = re.compile(r"(?:json_streaming_)?([a-z][a-z\d_-]*?)(?:[._][\d:_.-]+)?\.(?:log|json)(?:\.\w+)?")
_ZEEK_JSON = re.compile(r'\{"ts": ?[\d"].{0,100}?"(?:f?uids?": ?\[?"[CF]|id\.orig_h")')
_ZEEK_READ = ("conn", "notice")
_ZEEK_PLAIN = frozenset({"conn-summary", "loaded_scripts", "stdout", "stderr", "packet_filter", "telemetry"})


class PassedOver(Exception):
    """The file has nothing to scan, and that is no error."""


class _Replay:
    """A file's first lines, for one reader after another."""

    def __init__(self, lines: Lines) -> None:
        self._lines, self._seen = lines, list[tuple[int, str]]()
        self.failure: DataError | None = None
        self.syntax: Unparsable | None = None

    def lines(self, goes_on: Callable[[bool], bool]) -> Lines:
        """`goes_on` is told whether the file has paused."""
        index, paused = 0, False
        while goes_on(paused):
            if index == len(self._seen):
                try:
                    self._seen.append(next(self._lines))
                except StopIteration:
                    return
                except DataError as error:
                    self.failure = error
                    return
            yield (entry := self._seen[index])
            index, paused = index + 1, entry[1] == PAUSE

    def whole(self) -> Lines:
        return chain(self._seen, self._raising(), self._lines)

    def _raising(self) -> Lines:
        if self.failure:
            raise self.failure
        yield from ()


def recognise(path: Path, lines: Lines, settings: Settings, calendar: Calendar) -> tuple[type[Scanner], Lines]:
    """The first scanner that can read a record, and the file's lines from the start."""
    replay = _Replay(lines)
    start = next((line for _, line in replay.lines(lambda _: True) if line.strip()), None)
    if start is None:
        raise replay.failure or PassedOver("empty")
    if _is_other_zeek_log(path, start, replay):
        raise PassedOver("a Zeek log that no pack reads")
    if settings.pack:
        return scanner_of(settings.pack), replay.whole()
    doubtful: list[Scanner] = []
    for scanner in (scanner_of(pack)(settings) for pack in RECOGNISED):
        tally, whole = _tried(scanner, path, replay, calendar)
        if tally.used or tally.complete or (tally.skipped and not tally.vague):
            return type(scanner), replay.whole()
        if tally.vague or tally.malformed or (whole and not replay.failure):
            doubtful.append(scanner)
    if doubtful:
        return type(doubtful[0]), replay.whole()
    raise (
        replay.failure
        or replay.syntax
        or DataError(
            f"{path} is not in a known format. `secjev packs NAME` lists a pack's formats, and with `--pack NAME` its "
            "reader says more"
        )
    )


def _tried(scanner: Scanner, path: Path, replay: _Replay, calendar: Calendar) -> tuple[Tally, bool]:
    """What the scanner makes of the first records, and whether it came to the end without a record or an error."""

    def give_up(message: str) -> None:
        if tally.damaged > HEAD_LINES:  # one line can hold any number of records
            raise DataError(message)

    tally = Tally(give_up, calendar=replace(calendar, assumed={}))

    def goes_on(paused: bool) -> bool:
        unsure = tally.damaged + tally.skipped
        decided = tally.used or tally.complete or (tally.skipped and not tally.vague)
        return not (decided or unsure >= HEAD_LINES or (paused and unsure))

    try:
        return tally, next(scanner.read(path, tally, replay.lines(goes_on)), None) is None
    except Unparsable as error:
        replay.syntax = replay.syntax or error
    except DataError:
        pass
    return tally, False


def _is_other_zeek_log(path: Path, start: str, replay: _Replay) -> bool:
    """By its header, or in JSON, which has none, by its name and first fields."""
    header = islice(replay.lines(lambda paused: not paused), 6) if start.startswith("#separator") else [(0, start)]
    if found := next(filter(None, (_ZEEK_PATH.match(line) for _, line in header)), None):
        return not (found[1] or found[2]).lower().startswith(_ZEEK_READ)
    if not (named := _ZEEK_NAME.fullmatch(path.name)) or named[1] in _ZEEK_READ or '"conn_state"' in start:
        return False
    if _ZEEK_JSON.match(start):
        return True
    return (named[1] in _ZEEK_PLAIN or start.startswith('{"ts":')) and any(path.parent.glob("conn[._]*"))
