"""An intrusion detection system's own alerts."""

import re
from collections.abc import Iterable, Iterator

from secjev.packs.connections.event import Alert
from secjev.packs.recent import States
from secjev.scan.finding import ALERT, REVIEW, Finding, counted
from secjev.scan.incident import HIGH, LOW, MEDIUM, Incident, Slot, Trail, by_count, listed
from secjev.scan.scanners.scanner import Result, Scanner

_SEVERITIES = {1: HIGH, 2: MEDIUM}
# Lists of addresses are spread over many numbered rules, and a Zeek notice's text follows its name.
_PARTICULARS = re.compile(r" group \d+$|(?<=\w): .*", re.DOTALL)


def _family(alert: Alert) -> str:
    return _PARTICULARS.sub("", alert.signature)


def _described(alert: Alert) -> str:
    return f"{alert.signature}, from {alert.source} to {alert.destination}"


class Alerts(Scanner):
    name, record = "connections", Alert

    def scan(self, records: Iterable[tuple[str, Alert]]) -> Iterator[Result]:
        """Alerts of the highest priority are grouped by source. The others are the internet's noise, and by rule."""
        slots = States(Slot)
        for file, alert in records:
            if self.settings.is_too_old(alert.time):
                continue
            slots.tidy(alert.time)
            severity = _SEVERITIES.get(max(alert.priority, 1), LOW)
            slot = slots[key := ("alerts", alert.source if severity == HIGH else _family(alert), severity)]
            slot.trail = slot.trail or Trail(key)
            slot.trail.add(file, alert, alert.time, 1, alert.source, alert.destination)
            if self.settings.wants_findings:
                verdict = ALERT if severity == HIGH else REVIEW
                yield Finding(alert.line, alert.time, alert.source, _described(alert), verdict, {}, file, self.name)
            if slot.worsen(severity, file, alert) and self.settings.follow:
                yield self._incident(slot)
        yield from map(self._incident, slots.lasting())

    def _incident(self, slot: Slot) -> Incident:
        assert slot.trail and slot.worst
        trail, first = slot.trail, _family(slot.worst[1])
        summary = f"{listed(by_count(trail.sources)) or 'The sensor'} raised {counted(trail.count, 'alert')}"
        summary += f" at {listed(by_count(trail.targets))}" * bool(trail.targets)
        summary += f", the first: {first}" if slot.severity == HIGH else f": {first}"
        return trail.frozen(self.name, "ids_alert", slot.severity, summary, _described)
