"""Drafts to findings: what needs the model. It keeps no history, so batches can go to any worker."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from secjev.scan.asker import CachedModel
from secjev.scan.batch import Batch
from secjev.scan.finding import MODEL, OK, REVIEW, VERDICTS, Draft, Finding
from secjev.scan.scanners import Scanner, scanner_of
from secjev.scan.settings import Settings

_OWN_QUESTION = "own_question"


class Decider:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._asker = settings, CachedModel(settings.model)
        self._scanner = cache(lambda pack: scanner_of(pack)(settings))

    def finish(self, batch: Batch) -> Batch:
        settings = self._settings
        judged = self._judged([each for each in batch.drafts if isinstance(each, Draft)])
        findings = [next(judged) if isinstance(each, Draft) else each for each in batch.drafts]
        if not settings.keep_ok:
            findings = [finding for finding in findings if finding.verdict != OK]
        if settings.since is not None:
            findings = [finding for finding in findings if not settings.is_too_old(finding.time)]
        incidents = [incident for incident in batch.incidents if not settings.is_too_old(incident.last)]
        return replace(batch, drafts=[], findings=findings, incidents=incidents)

    def _judged(self, drafts: Sequence[Draft]) -> Iterator[Finding]:
        scanner = self._scanner(drafts[0].finding.pack)
        decided = scanner.decide([draft for draft in drafts if draft.asks], self._asker)
        findings = [next(decided) if draft.asks else draft.finding for draft in drafts]
        if scanner.own:
            questions = {name: own.question() for name, own in scanner.own.items()}
            answers = self._asker.answers(f"own {scanner.name}", drafts, questions)
            findings = [_with_own(scanner, *pair) for pair in zip(findings, answers, strict=True)]
        yield from findings


def _with_own(scanner: Scanner, finding: Finding, answers: Any) -> Finding:
    """A record gets the worst of its verdicts."""
    raised = {answers: REVIEW} if isinstance(answers, str) else {}
    if not raised:
        finding = finding._replace(answers={**finding.answers, **answers})
        for name, answer in answers.items():
            said = answer.get("choice", answer.get("noul", answer.get("score")))
            note = f"{name}: {said if answer['x_familiar'] is not False else 'unfamiliar'}"
            raised[note] = scanner.own[name].verdict(answer)
    worst, notes = max(raised.values(), key=VERDICTS.index), (note for note, own in raised.items() if own != OK)
    if VERDICTS.index(worst) > VERDICTS.index(finding.verdict) or worst == finding.verdict == OK:
        finding = finding._replace(verdict=worst, decided_by=MODEL, kind=_OWN_QUESTION)
    return finding.adding(finding.verdict, "; ".join(notes))
