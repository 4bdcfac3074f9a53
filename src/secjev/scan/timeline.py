"""One scanner's records, from any number of files, in order of time; and its results, in the order of the lines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from secjev.protocol.errors import DataError
from secjev.scan.batch import Batch, Outbox
from secjev.scan.finding import Draft, Finding, is_date
from secjev.scan.incident import Incident
from secjev.scan.order import Sorter
from secjev.scan.scanners import Scanner
from secjev.scan.scanners.scanner import Result

_BATCH = 256
_IN_ONE_SECOND = 20_000  # records that are compared with their copies


class File(NamedTuple):
    name: str
    log: int  # its rotations have the same


class Timeline:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner, self._outbox = scanner, Outbox()
        self._sorter = Sorter[tuple[Any, int, tuple[Any, ...]]](itemgetter(0))
        self._files: list[File] = []
        self._kind: Any = None

    def add(self, file: File, record: Any) -> None:
        """A record is a named tuple. A plain one is stored in half the time."""
        files = self._files
        if not files or files[-1] is not file:
            files.append(file)
            self._kind = type(record)
        self._sorter.add((self.scanner.time_of(record), len(files) - 1, tuple(record)))

    def records(self) -> Iterator[tuple[str, Any]]:
        files, new, kind, entries = self._files, tuple.__new__, self._kind, self._sorter.sorted()
        if len({file.log for file in files}) > 1:
            return self.without_copies((files[index], new(kind, fields)) for _, index, fields in entries)
        return ((files[index].name, new(kind, fields)) for _, index, fields in entries)

    def without_copies(self, records: Iterable[tuple[File, Any]]) -> Iterator[tuple[str, Any]]:
        """One event can stand in several logs, such as auth.log and the journal. It counts as often as in any one."""
        second, seen, kept = 0, Counter[tuple[int, Any]](), Counter[Any]()
        for file, record in records:
            if is_date(record.time):
                if int(record.time) != second or len(seen) > _IN_ONE_SECOND:
                    second = int(record.time)
                    seen.clear()
                    kept.clear()
                identity = self.scanner.identity(record)
                seen[file.log, identity] += 1
                if seen[file.log, identity] <= kept[identity]:
                    self._outbox.batch.judged -= 1
                    self._outbox.batch.skipped += 1
                    continue
                kept[identity] += 1
            yield file.name, record

    def batches(self, records: Iterable[tuple[str, Any]] | None = None) -> Iterator[Batch]:
        """Of the records that were added, or of others that are in order already."""
        results = self.scanner.scan(self.records() if records is None else records)
        if records is None and not self._sorter.was_sorted:
            results = self._by_line(results)
        return batched(results, self._outbox, self.scanner.settings.follow)

    def _by_line(self, results: Iterable[Result]) -> Iterator[Result]:
        ranks = {file.name: rank for rank, file in enumerate(self._files)}
        sorter = Sorter[tuple[tuple[int, int], Finding | Draft]](itemgetter(0), run=4_096)
        for result in results:
            if isinstance(result, Incident):
                yield result
            else:
                finding = result.finding if isinstance(result, Draft) else result
                sorter.add(((ranks[finding.file], finding.line), result))
        yield from map(itemgetter(1), sorter.sorted())


def batched(results: Iterable[Result], outbox: Outbox, follow: bool) -> Iterator[Batch]:
    """A followed log's results are passed on one by one, since the next may be long in coming."""
    size = 1 if follow else _BATCH
    try:
        for result in results:
            waiting: list[Any] = outbox.batch.incidents if type(result) is Incident else outbox.batch.drafts
            waiting.append(result)
            if len(waiting) == size:
                yield outbox.taken()
    except DataError as error:
        outbox.batch.errors.append(str(error))
    yield outbox.taken()
