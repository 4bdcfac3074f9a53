"""One log's findings, as far as they follow from its history. No model is needed here."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from secjev.files import Lines
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError
from secjev.scan.finding import OK, Batch, Finding
from secjev.scan.order import in_order
from secjev.scan.recognise import recognise
from secjev.scan.scanners import RECOGNISED, SCANNERS, Logons, Scanner
from secjev.scan.settings import Settings
from secjev.scan.sources import Stream, open_lines
from secjev.terminal import say

_BATCH = 256
_DAMAGE_REPORTED = 1_000  # in one file; the rest is only counted

_Opened = tuple[type[Scanner], Path, Lines]


def drafts(stream: Stream, settings: Settings) -> Iterator[Batch]:
    return _Log(stream, settings).batches()


class _Log:
    def __init__(self, stream: Stream, settings: Settings) -> None:
        self._stream, self._settings = stream, settings
        self._batch, self._unordered = Batch(), False

    def batches(self) -> Iterator[Batch]:
        """A followed log's findings and damage are passed on one by one, since the next may be long in coming."""
        follow = self._settings.follow
        for kind, files in groupby(self._opened(), itemgetter(0)):
            for finding in self._findings(kind(self._settings), files):
                self._batch.findings += [finding] if finding else []
                if follow or finding is None or len(self._batch.findings) == _BATCH:
                    yield self._taken()
            yield self._taken()
        yield self._taken()

    def _taken(self) -> Batch:
        batch, self._batch = self._batch, Batch()
        return batch

    def _opened(self) -> Iterator[_Opened]:
        settings = self._settings
        for path in self._stream:
            try:
                lines = open_lines(path, settings.follow and path == self._stream[-1])
                kind, lines = (SCANNERS[settings.pack], lines) if settings.pack else recognise(path, lines, RECOGNISED)
            except (DataError, OSError) as error:
                self._batch.errors.append(str(error))
                continue
            if kind is None:
                self._batch.notes.append(f"{path} is empty")
            else:
                yield kind, path, lines

    def _findings(self, scanner: Scanner, files: Iterator[_Opened]) -> Iterator[Finding | None]:
        """In the order of the files' lines. None stands for many records that gave nothing to keep."""
        records = chain.from_iterable(self._records(scanner, path, lines) for _, path, lines in files)
        time_of = scanner.time_of
        if time_of is None or self._settings.follow:
            return self._kept(scanner, records)
        # The sort reads all before it gives the first, so it is known by then whether the order changed.
        ordered = in_order(self._watched(records, time_of), lambda entry: time_of(entry[1]))
        first = list(islice(ordered, 1))
        kept = self._kept(scanner, chain(first, ordered))
        if not self._unordered:
            return kept
        ranks = {str(path): rank for rank, path in enumerate(self._stream)}
        by_line: Iterator[Finding] = in_order(filter(None, kept), lambda finding: (ranks[finding.file], finding.line))
        return by_line

    def _watched(self, records: Iterator[tuple[str, Any]], time_of: Any) -> Iterator[tuple[str, Any]]:
        last = None
        for entry in records:
            time = time_of(entry[1])
            self._unordered |= last is not None and last > time
            last = time
            yield entry

    def _records(self, scanner: Scanner, path: Path, lines: Lines) -> Iterator[tuple[str, Any]]:
        def report(message: str) -> None:
            self._batch.damaged += 1
            if self._settings.follow:
                say(message)
            elif tally.damaged <= _DAMAGE_REPORTED:
                self._batch.notes.append(message)

        tally, name = Tally(report), str(path)
        if self._settings.own_packs and not scanner.own:
            self._batch.notes.append(f"Your questions aren't asked about {path}, which the pack {scanner.name} reads")
        try:
            for record in scanner.read(path, tally, lines):
                yield name, record
        except (DataError, OSError) as error:
            self._batch.errors.append(str(error))
        else:
            if not (tally.used or tally.damaged):
                # An auth log can be quiet. The other readers also skip what another program's log has.
                doubtful = tally.skipped and not (self._settings.pack or isinstance(scanner, Logons))
                found = f"{path} has nothing for the pack {scanner.name} among its {tally.skipped:,} records"
                (self._batch.errors if doubtful else self._batch.notes).append(found)
        self._batch.skipped += tally.skipped

    def _kept(self, scanner: Scanner, records: Iterator[tuple[str, Any]]) -> Iterator[Finding | None]:
        files: deque[str] = deque()

        def bare() -> Iterator[Any]:
            for file, record in records:
                files.append(file)
                yield record

        keep_ok, pack = self._settings.keep_ok, scanner.name
        try:
            for finding in scanner.drafts(bare()):
                finding.file, finding.pack = files.popleft(), pack
                self._batch.judged += 1
                if keep_ok or finding.verdict != OK or finding.state is not None:
                    yield finding
                elif self._settings.follow or self._batch.judged % (16 * _BATCH) == 0:
                    yield None
        except DataError as error:
            self._batch.errors.append(f"{files[0]}, {error}")
