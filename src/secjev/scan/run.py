"""A scan on this machine."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from queue import Queue
from threading import Thread

from secjev.protocol.errors import DataError
from secjev.scan.baseline import Baseline, Limits, read_saved
from secjev.scan.drafts import drafts
from secjev.scan.finding import Batch
from secjev.scan.judge import Judge
from secjev.scan.settings import Settings
from secjev.scan.sources import Stream, find_streams

_WAITING_BATCHES = 1_024


def scan(streams: Sequence[Stream], settings: Settings) -> Iterator[Batch]:
    logs = [drafts(stream, settings) for stream in streams]
    return map(Judge(settings).finish, _side_by_side(logs) if settings.follow else chain.from_iterable(logs))


def _side_by_side(logs: Sequence[Iterator[Batch]]) -> Iterator[Batch]:
    """A followed log never ends, so each has a thread."""
    queue: Queue[Batch | Exception | None] = Queue(_WAITING_BATCHES)

    def drain(log: Iterator[Batch]) -> None:
        try:
            for batch in log:
                queue.put(batch)
        except Exception as error:
            queue.put(error)
        queue.put(None)

    for log in logs:
        Thread(target=drain, args=[log], daemon=True).start()
    for _ in logs:
        while (item := queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item


def read_baseline(path: Path, settings: Settings) -> Baseline:
    """A saved baseline, or the scores of a log or a folder of normal connections."""
    if path.is_file() and (saved := read_saved(path)):
        return saved
    unraised = Limits(strength=2**62)  # so that the model is asked only where there is no time
    settings = replace(settings, pack="connections", own_packs=(), limits=unraised, keep_ok=True, follow=False)
    strengths, probabilities = Counter[int](), Counter[float]()
    for batch in scan(find_streams([path])[0], settings):
        if batch.errors or batch.damaged:
            raise DataError(f"the baseline can't be used: {(batch.errors or batch.notes)[0]}")
        strengths.update(int(finding.weight) for finding in batch.findings if finding.time is not None)
        probabilities.update(finding.weight for finding in batch.findings if finding.time is None)
    if not (strengths or probabilities):
        raise DataError(f"the baseline {path} has no connections")
    return Baseline(strengths=strengths, probabilities=probabilities)
