"""Files to drafts and incidents: all that follows from the records' history. No model is needed here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

from secjev.files import Lines
from secjev.packs.reading.binary import log_lines
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError
from secjev.scan.batch import Batch, Outbox, Scanned
from secjev.scan.recognise import PassedOver, recognise
from secjev.scan.scanners import BY_RECORD, Scanner
from secjev.scan.settings import Settings
from secjev.scan.sources import Stream
from secjev.scan.timeline import File, Timeline, batched
from secjev.terminal import say

_DAMAGE_REPORTED = 1_000  # in one file; the rest is only counted
_RECORDS_BETWEEN_BATCHES = 4_096

_Opened = tuple[type[Scanner], Path, Lines]


def drafts(streams: Sequence[Stream], settings: Settings) -> Iterator[Batch]:
    timelines = {record: Timeline(kind(settings)) for record, kind in BY_RECORD.items()}
    adds = {record: timeline.add for record, timeline in timelines.items()}
    for index, stream in enumerate(streams):
        yield from Log(index, stream, settings, adds, log_lines).batches()
    for timeline in timelines.values():
        yield from timeline.batches()


class Log:
    """Reads one log. Logons, connections and alerts are given to the run's timelines, and the rest is scanned here."""

    def __init__(
        self,
        index: int,
        stream: Stream,
        settings: Settings,
        timelines: Mapping[type, Callable[[File, Any], None]],
        open_lines: Callable[[Path], Lines],
    ) -> None:
        self._index, self._stream, self._settings = index, stream, settings
        self._timelines, self._open_lines = timelines, open_lines
        self._outbox, self._calendar = Outbox(), settings.calendar()

    def batches(self) -> Iterator[Batch]:
        outbox, follow = self._outbox, self._settings.follow
        for kind, files in groupby(self._opened(), itemgetter(0)):
            scanner = kind(self._settings)
            records = chain.from_iterable(self._records(scanner, path, lines) for _, path, lines in files)
            if scanner.record:
                yield from self._shared(records)
            elif scanner.is_timed and not follow:
                timeline = Timeline(scanner)
                for file, record in self._counted(records):
                    timeline.add(file, record)
                yield outbox.taken()
                yield from timeline.batches()
            else:
                named = ((file.name, record) for file, record in self._counted(records))
                yield from batched(scanner.scan(named), outbox, follow)
        yield outbox.taken()

    def _counted(self, records: Iterator[tuple[File, Any]]) -> Iterator[tuple[File, Any]]:
        for entry in records:
            self._outbox.batch.judged += 1
            yield entry

    def _shared(self, records: Iterator[tuple[File, Any]]) -> Iterator[Batch]:
        settings, outbox, timelines = self._settings, self._outbox, self._timelines
        size, allow = 1 if settings.follow else _RECORDS_BETWEEN_BATCHES, settings.allow
        for file, record in records:
            batch = outbox.batch
            if allow and settings.allows(record.source):
                batch.skipped += 1
                continue
            timelines[type(record)](file, record)
            batch.judged += 1
            if batch.judged >= size:
                yield outbox.taken()

    def _opened(self) -> Iterator[_Opened]:
        settings = self._settings
        for path in self._stream:
            try:
                lines = self._open_lines(path)
                kind, lines = recognise(path, lines, settings, self._calendar)
            except PassedOver as reason:
                self._outbox.batch.notes.append(f"{path} is {reason}")
                self._outbox.batch.files.append(Scanned(str(path), str(reason)))
            except (DataError, OSError) as error:
                self._outbox.batch.errors.append(str(error))
                self._outbox.batch.files.append(Scanned(str(path), "not read"))
            else:
                yield kind, path, lines

    def _records(self, scanner: Scanner, path: Path, lines: Lines) -> Iterator[tuple[File, Any]]:
        def report(message: str) -> None:
            outbox.batch.damaged += 1
            if settings.follow:
                say(message)
            elif tally.damaged <= _DAMAGE_REPORTED:
                outbox.batch.notes.append(message)

        def list_file() -> None:
            counts = tally.used, tally.skipped, tally.damaged
            outbox.batch.files.append(Scanned(file.name, outcome, *counts, tuple(calendar.assumed.values())))

        settings, outbox, file = self._settings, self._outbox, File(str(path), self._index)
        # A year that the user gave is carried on through the rotations. Else each file's own age gives it.
        calendar = self._calendar if settings.year else replace(self._calendar, assumed={})
        tally, outcome = Tally(report, calendar=calendar), scanner.name
        if settings.own_packs and not scanner.own:
            outbox.batch.notes.append(f"Your questions aren't asked about {path}, which the pack {scanner.name} reads")
        try:
            records = scanner.read(path, tally, lines)
            for first in islice(records, 1):
                list_file()  # now too, since a followed file has no end
                yield file, first
            yield from zip(repeat(file), records)
        except (DataError, OSError) as error:
            outbox.batch.errors.append(str(error))
            outcome += ", not to its end"
        else:
            if not (tally.used or tally.damaged):
                # An auth log can be quiet. The other readers also skip what another program's log has.
                doubtful = tally.skipped and not (settings.pack or tally.complete)
                found = f"{path} has nothing for the pack {scanner.name} among its {tally.skipped:,} records"
                (outbox.batch.errors if doubtful else outbox.batch.notes).append(found)
        outbox.batch.skipped += tally.skipped
        list_file()
