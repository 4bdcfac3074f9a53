"""A scan on this machine."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from secjev.protocol.errors import DataError
from secjev.scan.baseline import Baseline, Limits, read_saved
from secjev.scan.batch import Batch
from secjev.scan.decider import Decider
from secjev.scan.drafts import drafts
from secjev.scan.follow import followed_drafts
from secjev.scan.grouping import with_incidents
from secjev.scan.settings import Settings
from secjev.scan.sources import Stream, find_streams


def scan(streams: Sequence[Stream], settings: Settings) -> Iterator[Batch]:
    drafted = (followed_drafts if settings.follow else drafts)(streams, settings)
    return with_incidents(map(Decider(settings).finish, drafted), settings.follow)


def read_baseline(path: Path, settings: Settings) -> Baseline:
    """A saved baseline, or the scores of a log or a folder of normal connections."""
    if path.is_file() and (saved := read_saved(path)):
        return saved
    unraised = Limits(strength=2**62)  # so that the model is asked only where there is no time
    settings = replace(settings, pack="connections", own_packs=(), limits=unraised, since=None)
    settings = replace(settings, keep_ok=True, wants_findings=True, follow=False)
    strengths, probabilities = Counter[int](), Counter[float]()
    for batch in scan(find_streams([path])[0], settings):
        if batch.errors or batch.damaged:
            raise DataError(f"the baseline can't be used: {(batch.errors or batch.notes)[0]}")
        scored = [finding for finding in batch.findings if finding.answers]  # an IDS's own alert has no score
        strengths.update(int(finding.weight) for finding in scored if finding.time is not None)
        probabilities.update(finding.weight for finding in scored if finding.time is None)
    if not (strengths or probabilities):
        raise DataError(f"the baseline {path} has no connections")
    return Baseline(strengths=strengths, probabilities=probabilities)
