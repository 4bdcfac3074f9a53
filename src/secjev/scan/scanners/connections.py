"""Connections: raised by what their host did around them, and confirmed by the model."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from secjev.packs.connections import Connection, connection_state
from secjev.packs.connections.hosts import HostContext, HostHistory
from secjev.packs.connections.reader import read_traffic
from secjev.packs.reading.addresses import is_public
from secjev.packs.recent import DAY, States
from secjev.scan.finding import ALERT, OK, REVIEW, Draft, Finding, counted, exact_answer
from secjev.scan.incident import HIGH, LOW, MEDIUM, Incident, Slot, Trail, by_count, listed
from secjev.scan.scanners.scanner import Result, Scanner

_ALERT_STRENGTH = 100


class _Pattern(NamedTuple):
    kind: str
    deed: str
    weak: str  # the severity below `_ALERT_STRENGTH`
    strong: str
    strong_inside: str  # from one of the user's own machines, which is then likely to be infected


_PATTERNS = {
    "unanswered": _Pattern("unanswered_calls", "called {targets} with {count} that went unanswered", LOW, MEDIUM, HIGH),
    "fan_out": _Pattern("port_scan", "probed {targets} with {count}", MEDIUM, MEDIUM, HIGH),
    "ports": _Pattern("port_scan", "probed {targets} with {count}", MEDIUM, MEDIUM, HIGH),
    "short_logons": _Pattern(
        "password_guessing", "made {count} to SSH or RDP at {targets}, all short", MEDIUM, HIGH, HIGH
    ),
    # Programs that poll keep a steady interval too, so that alone is never enough for an alert.
    "regular": _Pattern("beacon", "called {targets} on a timer, with {count}", MEDIUM, MEDIUM, MEDIUM),
    "polling": _Pattern("beacon", "called {targets} on a timer, with {count}", LOW, LOW, LOW),
}


class _Raised(NamedTuple):
    line: int
    connection: Connection
    context: HostContext


def _described(raised: _Raised) -> str:
    return raised.context.describe(raised.connection)


class Connections(Scanner):
    name, read, record = "connections", staticmethod(read_traffic), Connection

    def scan(self, records: Iterable[tuple[str, Connection]]) -> Iterator[Result]:
        """A finding's weight is its context's strength."""
        settings, history, slots = self.settings, HostHistory(), States(Slot)
        quiet, loud = ({"host_context": exact_answer(self.questions["attack"], key)} for key in ("false", "true"))
        for file, connection in records:
            line, time, source, destination = connection[:4]
            if time is None:
                evidence = f"to {destination}, judged alone since it has no time"
                finding = Finding(line, None, source, evidence, OK, {}, file, self.name, kind="attack_traffic")
                yield Draft(finding, connection_state(connection))
                continue
            context = history.context(connection, time)
            is_beacon = context.pattern in ("regular", "polling")
            is_raised = context.strength > settings.limits.strength and not (is_beacon and settings.allows(destination))
            if is_raised:
                slots.tidy(time)
                yield from self._add(slots, file, _Raised(line, connection, context), time)
            asks = is_raised and settings.wants_findings and not is_beacon  # which the model couldn't make an alert
            if (is_raised and settings.wants_findings) or settings.keep_ok or self.own:
                finding = Finding(line, time, source, "", OK, quiet, file, self.name, context.strength)
                if is_raised:
                    verdict = ALERT if context.strength >= _ALERT_STRENGTH and not is_beacon else REVIEW
                    finding = finding._replace(evidence=context.describe(connection), verdict=verdict, answers=loud)
                yield Draft(finding, connection_state(connection), asks) if asks or self.own else finding
        yield from map(self._incident, slots.lasting())

    def _add(self, slots: States[Slot], file: str, raised: _Raised, time: float) -> Iterator[Incident]:
        _, connection, context = raised
        pattern, source = _PATTERNS[context.pattern], connection.source
        # Each beacon is an incident of its own, so that a harmless one hides no other.
        key = source, pattern.kind, *((connection.destination, connection.port) if pattern.kind == "beacon" else ())
        slot = slots[key]
        if slot.trail and abs(time - slot.trail.last) > DAY:
            yield self._incident(slot)
            slot = slots[key] = Slot()
        trail = slot.trail = slot.trail or Trail(key, first=context.since)
        is_new = not trail.count or (connection.destination not in trail.targets and not context.hosts)
        for host in context.hosts if not trail.count else ():
            trail.name(trail.targets, host)
        count = context.connections(connection) if is_new and not trail.truncated else 1
        trail.add(file, raised, time, count, source, connection.destination)
        strong = pattern.strong if is_public(source) else pattern.strong_inside
        severity = strong if context.strength >= _ALERT_STRENGTH else pattern.weak
        if slot.worsen(severity, file, raised) and self.settings.follow:
            yield self._incident(slot)

    def _incident(self, slot: Slot) -> Incident:
        assert slot.trail and slot.worst
        trail, worst = slot.trail, slot.worst[1]
        pattern = _PATTERNS[worst.context.pattern]
        deed = pattern.deed.format(targets=listed(by_count(trail.targets)), count=counted(trail.count, "connection"))
        return trail.frozen(self.name, pattern.kind, slot.severity, f"{worst.connection.source} {deed}", _described)

    def concluded(self, finding: Finding) -> Finding:
        attack = finding.answers["attack"]["noul"]
        if finding.time is None:
            return finding._replace(verdict=REVIEW if attack > self.settings.limits.probability else OK, weight=attack)
        return finding._replace(verdict=REVIEW) if attack < 0.5 else finding
