"""Incidents from the findings that no history explains: those of one kind about one subject are one incident."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from secjev.packs.recent import States
from secjev.scan.batch import Batch
from secjev.scan.finding import ALERT, OK, counted
from secjev.scan.incident import HIGH, LOW, Incident, Slot, Trail


def with_incidents(batches: Iterable[Batch], follow: bool) -> Iterator[Batch]:
    slots = States(Slot)
    for batch in batches:
        for finding in batch.findings:
            if finding.kind and finding.verdict != OK:
                slots.tidy(0)
                slot = slots[key := (finding.pack, finding.kind, finding.subject)]
                slot.trail = slot.trail or Trail((*key, finding.line, finding.evidence))
                slot.trail.add(finding.file, finding, finding.time, 1, finding.subject, "-")
                if slot.worsen(HIGH if finding.verdict == ALERT else LOW, finding.file, finding) and follow:
                    batch.incidents.append(_incident(slot))
        yield batch
    yield from (Batch(incidents=[_incident(slot)]) for slot in slots.lasting())


def _incident(slot: Slot) -> Incident:
    assert slot.trail and slot.worst
    worst = slot.worst[1]
    summary = f"{worst.subject}: {counted(slot.trail.count, 'record')} raised"
    return slot.trail.frozen(worst.pack, worst.kind, slot.severity, summary, attrgetter("evidence"), [slot.worst])
