"""Logons: the triage policy and guessing, computed; or a user's policy, put to the model."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import repeat, tee
from operator import itemgetter
from pathlib import Path
from typing import Any

from secjev.files import Lines
from secjev.packs.connections.firewalls import logged_packet
from secjev.packs.logons import LAYOUTS, TASKS, TRIAGE, Context, Logon, contexts
from secjev.packs.logons.history import LOOKBACK_SECONDS
from secjev.packs.logons.reader import read_logons_and
from secjev.packs.reading.message import Message
from secjev.packs.reading.tally import Tally
from secjev.scan.attack import described, origin_of
from secjev.scan.finding import ALERT, OK, REVIEW, RULE, Draft, Finding, exact_answer
from secjev.scan.guessing import Guessing, Sighting
from secjev.scan.scanners.scanner import Result, Scanner
from secjev.scan.scanners.unrecognised import unrecognised

_INVESTIGATE = "investigate"
_KEPT_EVENTS = 64


def _other(message: Message) -> Any:
    """A machine's log can hold its firewall's lines too."""
    return logged_packet(message) or unrecognised(message)


class Logons(Scanner):
    name, record = "logons", Logon

    def read(self, path: Path, tally: Tally, lines: Lines) -> Iterator[Any]:
        return read_logons_and(_other, path, tally, lines, live=self.settings.follow)

    def time_of(self, record: Logon) -> float:
        """A log may be newest first, so its order within one moment says nothing. A success is taken to come last."""
        return record.time + 1e-6 if record.success else record.time

    def identity(self, record: Logon) -> Hashable:
        return record.account, record.source, record.destination.partition(".")[0], record.success

    def asked(self) -> dict[str, Any]:
        if policy := self.settings.policy:
            return {"triage": TASKS["triage"].question(description=None, policy=policy)}
        return super().asked()

    def scan(self, records: Iterable[tuple[str, Logon]]) -> Iterator[Result]:
        settings, asks = self.settings, bool(self.settings.policy)
        guessing, answers = Guessing(settings.thresholds, settings.follow), cache(self._answers)
        (limit, window, spread), news = settings.thresholds, guessing.news
        wants_findings, keep_ok = settings.wants_findings, settings.keep_ok
        kind = "own_policy" if asks else ""
        in_context: Iterator[Context | None] = repeat(None)
        if asks or self.own:
            records, again = tee(records)
            in_context = contexts(map(itemgetter(1), again), max(LOOKBACK_SECONDS, window), _KEPT_EVENTS)
        for (file, logon), context in zip(records, in_context, strict=False):
            seen = guessing.take(file, logon)
            failures, places, from_source, attack, guessed = seen
            if (attack and wants_findings) or keep_ok or context:
                time, success = logon.time, logon.success
                facts = failures >= limit, len(places) >= spread, not success, from_source >= limit, guessed
                verdict, said = (OK, {}) if asks else answers(*facts)
                if verdict == OK and attack and attack.is_slow and not (success or asks):
                    verdict = REVIEW
                when, subject, evidence = time if time >= 0 else None, origin_of(logon), self._evidence(logon, seen)
                fields = logon.line, when, subject, evidence, verdict, said, file, self.name, 0, RULE, kind
                finding = tuple.__new__(Finding, fields)
                yield Draft(finding, self._state(context, seen), asks) if context else finding
            if news:
                yield from () if asks else news
                news.clear()
        yield from () if asks else guessing.rest()

    def _state(self, context: Context, seen: Sighting) -> Any:
        """The context has the latest events only, so that a long burst takes linear time. The counts have the rest."""
        history = context.history(window := self.settings.thresholds.window)
        unlisted = seen.destinations.keys() - history.failed_destinations(window)
        older = {*history.older_failed_destinations, *unlisted}
        more = history.older_failures + max(seen.failures - history.failures(window), 0)
        return LAYOUTS["by_result"](replace(history, older_failures=more, older_failed_destinations=sorted(older)))

    def _answers(
        self, burst: bool, spread: bool, failed: bool, from_source: bool, guessed: bool
    ) -> tuple[str, dict[str, Any]]:
        action = TRIAGE.decide({"burst": burst, "spread": spread, "failed": failed})
        answers = {
            "failure_burst": exact_answer(self.questions["failure_burst"], str(burst).lower()),
            "triage": exact_answer(self.questions["triage"], action),
            "source_burst": exact_answer(self.questions["failure_burst"], str(from_source).lower()),
        }
        return ALERT if guessed or (from_source and failed) or action == _INVESTIGATE else OK, answers

    def _evidence(self, logon: Logon, seen: Sighting) -> str:
        (_, places, from_source, attack, guessed), (limit, window, _) = seen, self.settings.thresholds
        if attack and from_source < limit and (guessed or attack.is_slow):
            total, sources = attack.count, len(attack.sources)
            where = f"from {sources:,} sources" if sources > 1 else "from this source"
        elif from_source > 0:
            total, where = from_source + (not logon.success), f"from this source in {window} s"
        else:
            return described(logon, False)
        accounts = len(attack.accounts) if attack else 0
        return (
            f"{described(logon, False)}{' after' if logon.success else ':'} {total:,} failure{'s' * (total > 1)} "
            f"{where}{f', on {accounts:,} accounts' if accounts > 1 else ''}"
            f"{f', at {len(places)} machines' if len(places) > 1 else ''}"
        )

    def concluded(self, finding: Finding) -> Finding:
        return finding._replace(verdict=ALERT if finding.answers["triage"]["choice"] == _INVESTIGATE else OK)
