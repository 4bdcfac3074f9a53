"""Votes: the policy, computed; or a user's policy, put to the model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from secjev.packs import votes
from secjev.scan.finding import ALERT, OK, Draft, Finding, exact_answer
from secjev.scan.scanners.scanner import RecordScanner

_ACTION, _REJECT = "certificate_action", "reject_conflict"


class Votes(RecordScanner):
    name, kind, read = "votes", "conflicting_vote", staticmethod(votes.read_views)

    def asked(self) -> dict[str, Any]:
        if policy := self.settings.policy:
            return {_ACTION: votes.TASKS[_ACTION].question(description=None, policy=policy)}
        return super().asked()

    def drafts(self, records: Iterable[tuple[int, votes.View]]) -> Iterator[Draft | Finding]:
        asks, known = bool(self.settings.policy), dict[tuple[str, ...], dict[str, Any]]()
        for line, view in records:
            view = replace(view, quorum=self.settings.quorum) if self.settings.quorum else view
            conflicted, place = sorted(view.conflicted), f"block {view.block} in round {view.round}"
            evidence = f"{len(view.supporters)} of the {view.quorum} votes needed for {place}"
            evidence += f"; {', '.join(conflicted)} also voted for another block" if conflicted else ""
            finding = Finding(line, view.time, ", ".join(conflicted) or place, evidence)
            if not asks:
                classes = view.answers()
                if (key := tuple(classes.values())) not in known:
                    known[key] = {name: exact_answer(self.questions[name], right) for name, right in classes.items()}
                finding = self.concluded(finding._replace(answers=known[key]))
            yield Draft(finding, votes.LAYOUTS["by_voter"](view), asks) if asks or self.own else finding

    def concluded(self, finding: Finding) -> Finding:
        return finding._replace(verdict=ALERT if finding.answers[_ACTION]["choice"] == _REJECT else OK)
