"""Logons: the triage policy and bursts by source, computed; or a user's policy, put to the model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import repeat, tee
from operator import attrgetter
from typing import Any

from secjev.packs.logons import LAYOUTS, TASKS, TRIAGE, Context, Logon, contexts, read_logons
from secjev.packs.logons.counts import Counts, FailureCounter
from secjev.packs.logons.history import LOOKBACK_SECONDS
from secjev.scan.finding import ALERT, OK, Finding, exact_answer
from secjev.scan.scanners.scanner import Scanner

_INVESTIGATE = "investigate"
_KEPT_EVENTS = 64
_SUCCESS_WEIGHT = 1e9  # a guess that worked outranks any number that didn't


class Logons(Scanner):
    name, read = "logons", staticmethod(read_logons)
    # A log may be newest first, so its order within one moment says nothing. A success is taken to come last.
    time_of = attrgetter("time", "success")

    def asked(self) -> dict[str, Any]:
        if policy := self.settings.policy:
            return {"triage": TASKS["triage"].question(description=None, policy=policy)}
        return super().asked()

    def drafts(self, records: Iterable[Logon]) -> Iterator[Finding]:
        thresholds, asks = self.settings.thresholds, bool(self.settings.policy)
        counter, answers = FailureCounter(thresholds.window), cache(self._answers)
        in_context: Iterator[Context | None] = repeat(None)
        if asks or self.own:
            records, again = tee(records)
            in_context = contexts(again, max(LOOKBACK_SECONDS, thresholds.window), _KEPT_EVENTS)
        for logon, context in zip(records, in_context, strict=False):
            counts = counter.count(logon)
            state = context and self._state(context, counts.failures, counter.destinations(logon))
            subject = logon.source if logon.source != "-" else f"{logon.destination} (local)"
            finding = Finding(logon.line, logon.time, subject, self._evidence(logon, counts), state=state, asks=asks)
            finding.weight = counts.source_failures + _SUCCESS_WEIGHT * logon.success
            if not asks:
                facts = thresholds.reached(counts.failures, counts.destinations)
                from_source = counts.source_failures >= thresholds.failures
                finding.verdict, finding.answers = answers(*facts, not logon.success, from_source)
            yield finding

    def _state(self, context: Context, failures: int, destinations: set[str]) -> Any:
        """The context has the latest events only, so that a long burst takes linear time. The counts have the rest."""
        history = context.history(window := self.settings.thresholds.window)
        older = {*history.older_failed_destinations, *destinations - history.failed_destinations(window)}
        more = history.older_failures + max(failures - history.failures(window), 0)
        return LAYOUTS["by_result"](replace(history, older_failures=more, older_failed_destinations=sorted(older)))

    def _answers(self, burst: bool, spread: bool, failed: bool, from_source: bool) -> tuple[str, dict[str, Any]]:
        action = TRIAGE.decide({"burst": burst, "spread": spread, "failed": failed})
        answers = {
            "failure_burst": exact_answer(self.questions["failure_burst"], str(burst).lower()),
            "triage": exact_answer(self.questions["triage"], action),
            "source_burst": exact_answer(self.questions["failure_burst"], str(from_source).lower()),
        }
        return ALERT if from_source or action == _INVESTIGATE else OK, answers

    def _evidence(self, logon: Logon, counts: Counts) -> str:
        outcome = "logged on" if logon.success else "failed"
        text = f"{logon.account if logon.account != '-' else 'an unnamed account'} {outcome} at {logon.destination}"
        text += f" {logon.attempts} times" if logon.attempts > 1 else ""
        if not counts.source_failures:
            return text
        total = counts.source_failures + (not logon.success)
        text += f"{' after' if logon.success else ':'} {total:,} failure{'s' * (total > 1)} from this source"
        text += f" in {self.settings.thresholds.window} s"
        text += f", on {counts.source_accounts:,} accounts" if counts.source_accounts > 1 else ""
        return text + (f", at {counts.destinations} machines" if counts.destinations > 1 else "")

    def conclude(self, finding: Finding) -> None:
        action = finding.answers["triage"]["choice"]
        finding.verdict = ALERT if action == _INVESTIGATE else OK
