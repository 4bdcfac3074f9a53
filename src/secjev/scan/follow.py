"""Drafts of logs that never end. Each log and each timeline has a thread."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any

from secjev.files import PAUSE, Lines
from secjev.packs.reading.binary import log_lines
from secjev.scan.batch import Batch
from secjev.scan.drafts import Log
from secjev.scan.scanners import BY_RECORD
from secjev.scan.settings import Settings
from secjev.scan.sources import Stream
from secjev.scan.tail import can_grow, followed_lines
from secjev.scan.timeline import File, Timeline

_WAITING = 1_024
_CAUGHT_UP, _ENDED = "caught up", "ended"

# Each log's records, and two words with its number: once when it has read what was there, and once at its end.
_Feed = Queue[tuple[File, Any] | tuple[str, int]]


def followed_drafts(streams: Sequence[Stream], settings: Settings) -> Iterator[Batch]:
    feeds: dict[type, _Feed] = {record: Queue(_WAITING) for record in BY_RECORD}
    logs = [_log(index, stream, settings, feeds) for index, stream in enumerate(streams)]
    timelines = [_timeline(Timeline(kind(settings)), feeds[record], len(logs)) for record, kind in BY_RECORD.items()]
    return _side_by_side([*logs, *timelines])


def _log(index: int, stream: Stream, settings: Settings, feeds: dict[type, _Feed]) -> Iterator[Batch]:
    def tell(word: str) -> None:
        for feed in feeds.values():
            feed.put((word, index))

    def put(feed: _Feed, file: File, record: Any) -> None:
        feed.put((file, record))

    def lines(path: Path) -> Lines:
        if path != stream[-1] or not can_grow(path):
            yield from log_lines(path)
            return
        growing = followed_lines(path)
        for entry in growing:
            yield entry
            if entry[1] == PAUSE:
                tell(_CAUGHT_UP)
                yield from growing

    puts = {record: partial(put, feed) for record, feed in feeds.items()}
    try:
        yield from Log(index, stream, settings, puts, lines).batches()
    finally:
        tell(_ENDED)


def _timeline(timeline: Timeline, feed: _Feed, logs: int) -> Iterator[Batch]:
    """What the logs held at the start is sorted. Later records are taken as they come."""
    ended, caught_up = set[int](), set[int]()

    def records(until: set[int]) -> Iterator[tuple[File, Any]]:
        while len(until) < logs:
            first, second = feed.get()
            if isinstance(first, File):
                yield first, second
            else:
                caught_up.add(second)
                ended.update([second] * (first == _ENDED))

    for file, record in records(caught_up):
        timeline.add(file, record)
    yield from timeline.batches(chain(timeline.records(), timeline.without_copies(records(ended))))


def _side_by_side(works: Sequence[Iterator[Batch]]) -> Iterator[Batch]:
    queue: Queue[Batch | Exception | None] = Queue(_WAITING)

    def drain(work: Iterator[Batch]) -> None:
        try:
            for batch in work:
                queue.put(batch)
        except Exception as error:
            queue.put(error)
        queue.put(None)

    for work in works:
        Thread(target=drain, args=[work], daemon=True).start()
    for _ in works:
        while (item := queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
