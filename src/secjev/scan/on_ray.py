"""A scan on a Ray cluster. One task reads a whole log, so that its history stays whole; any task can ask the model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from secjev.cluster import on_cluster, portable
from secjev.protocol.errors import SecjevError
from secjev.scan.drafts import drafts
from secjev.scan.finding import Batch
from secjev.scan.judge import Judge
from secjev.scan.settings import Settings
from secjev.scan.sources import Stream


def scan_on_ray(address: str, streams: Sequence[Stream], settings: Settings) -> Iterator[Batch]:
    if settings.follow or not all(path.is_file() for stream in streams for path in stream):
        raise SecjevError("--ray takes files that every node has at the same path: not stdin, a pipe or --follow")
    settings = replace(settings, model=portable(settings.model))
    names = {str(path.absolute()): str(path) for stream in streams for path in stream}
    absolute = [tuple(map(Path.absolute, stream)) for stream in streams]
    for batch in on_cluster(address, absolute, partial(drafts, settings=settings), partial(_worker, settings)):
        for finding in batch.findings:
            finding.file = names[finding.file]
        yield batch


def _worker(settings: Settings) -> Callable[[Batch], Batch]:
    return Judge(settings).finish
