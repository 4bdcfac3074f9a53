"""A scan on a Ray cluster. One task reads all logs, so that they share a timeline; any task can ask the model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from secjev.cluster import on_cluster, portable
from secjev.files import zip_around
from secjev.protocol.errors import SecjevError
from secjev.scan.batch import Batch
from secjev.scan.decider import Decider
from secjev.scan.drafts import drafts
from secjev.scan.grouping import with_incidents
from secjev.scan.incident import Incident
from secjev.scan.settings import Settings
from secjev.scan.sources import Stream


def scan_on_ray(address: str, streams: Sequence[Stream], settings: Settings) -> Iterator[Batch]:
    paths = [path for stream in streams for path in stream]
    if settings.follow or not all(path.is_file() or zip_around(path) for path in paths):
        raise SecjevError("--ray takes files that every node has at the same path: not stdin, a pipe or --follow")
    settings = replace(settings, model=portable(settings.model))
    absolute = [tuple(map(Path.absolute, stream)) for stream in streams]
    batches = on_cluster(address, [absolute], partial(drafts, settings=settings), partial(_worker, settings))
    names = {str(path.absolute()): str(path) for path in paths}
    return with_incidents(map(partial(_renamed, names), batches), follow=False)


def _worker(settings: Settings) -> Callable[[Batch], Batch]:
    return Decider(settings).finish


def _renamed(names: dict[str, str], batch: Batch) -> Batch:
    """With each file as the user named it."""

    def incident(found: Incident) -> Incident:
        return replace(found, evidence=tuple(each._replace(file=names[each.file]) for each in found.evidence))

    findings = [finding._replace(file=names[finding.file]) for finding in batch.findings]
    files = [scanned._replace(file=names[scanned.file]) for scanned in batch.files]
    return replace(batch, findings=findings, files=files, incidents=list(map(incident, batch.incidents)))
