"""Connections: raised by what their host did around them, and confirmed by the model."""

from collections.abc import Iterable, Iterator

from secjev.packs.connections import Connection, connection_state, read_connections
from secjev.packs.connections.hosts import HostHistory
from secjev.scan.finding import ALERT, OK, REVIEW, Finding, exact_answer
from secjev.scan.scanners.scanner import Scanner

_ALERT_STRENGTH = 100


class Connections(Scanner):
    name, read = "connections", staticmethod(read_connections)
    time_of = staticmethod(lambda connection: connection.time or 0)

    def drafts(self, records: Iterable[Connection]) -> Iterator[Finding]:
        """A draft's weight is its context's strength."""
        history, limit = HostHistory(), self.settings.limits.strength
        quiet, raised = ({"host_context": exact_answer(self.questions["attack"], key)} for key in ("false", "true"))
        for connection in records:
            finding = Finding(connection.line, connection.time, connection.source, answers=quiet)
            if connection.time is None:
                finding.answers, finding.asks = {}, True
                finding.evidence = f"to {connection.destination}, judged alone since it has no time"
            else:
                context = history.context(connection, connection.time)
                finding.weight = context.strength
                if context.strength > limit:
                    # Programs that poll keep a steady interval too, so that alone is never enough for an alert.
                    strong = context.strength >= _ALERT_STRENGTH and context.pattern != "regular"
                    finding.verdict, finding.answers, finding.asks = ALERT if strong else REVIEW, raised, True
                    finding.evidence = context.describe(connection)
            if finding.asks or self.own:
                finding.state = connection_state(connection)
            yield finding

    def conclude(self, finding: Finding) -> None:
        attack = finding.answers["attack"]["noul"]
        if finding.time is None:
            finding.verdict, finding.weight = REVIEW if attack > self.settings.limits.probability else OK, attack
        elif attack < 0.5:
            finding.verdict = REVIEW
