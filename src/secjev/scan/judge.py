"""Drafts to findings: what needs the model. It keeps no history, so batches can go to any worker."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from secjev.guard.guard import Guard
from secjev.protocol.errors import RequestError
from secjev.protocol.request import Question, validate_request
from secjev.runtime.escalation import ESCALATION_ERROR
from secjev.runtime.model import Model, load
from secjev.scan.finding import MODEL, OK, REVIEW, VERDICTS, Batch, Finding
from secjev.scan.scanners import SCANNERS, Scanner, ToolResults
from secjev.scan.scanners.tool_results import guard_arguments, outcome_of
from secjev.scan.settings import Settings

_REMEMBERED = 8_192


class Judge:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scanners = {name: kind(settings) for name, kind in SCANNERS.items()}
        self._known: OrderedDict[bytes, Any] = OrderedDict()

    @cached_property
    def _model(self) -> Model:
        return load(**self._settings.model)

    def finish(self, batch: Batch) -> Batch:
        if pending := [finding for finding in batch.findings if finding.state is not None]:
            scanner = self._scanners[pending[0].pack]
            asking = [finding for finding in pending if finding.asks]
            if isinstance(scanner, ToolResults):
                self._by_guard(asking)
            elif asking:
                self._by_pack(scanner, asking)
            if scanner.own:
                self._by_own_questions(scanner, pending)
            for finding in pending:
                finding.state = None
            batch.findings = [f for f in batch.findings if self._settings.keep_ok or f.verdict != OK]
        return batch

    def _by_guard(self, findings: Sequence[Finding]) -> None:
        def check(states: Sequence[Any]) -> list[Any]:
            return list(map(outcome_of, guard.check_many(map(guard_arguments, states))))

        guard = Guard(self._model)
        for finding, (verdict, answers, evidence) in zip(findings, self._once("guard", findings, check), strict=True):
            finding.verdict, finding.answers, finding.decided_by = verdict, answers, MODEL
            finding.evidence = "; ".join(filter(None, (evidence, finding.evidence)))
            finding.weight = answers.get("injection", {}).get("noul", 0)

    def _by_pack(self, scanner: Scanner, findings: Sequence[Finding]) -> None:
        results = self._once(scanner.name, findings, partial(self._answers, scanner.questions))
        for finding, answers in zip(findings, results, strict=True):
            finding.decided_by = MODEL
            if isinstance(answers, str):
                finding.verdict, finding.evidence = REVIEW, f"{finding.evidence}; {answers}"
                continue
            finding.answers = finding.answers | answers
            if failure := next(filter(None, (answer.get(ESCALATION_ERROR) for answer in answers.values())), None):
                finding.verdict, finding.evidence = REVIEW, f"{finding.evidence}; the escalation failed: {failure}"
            elif all(answer["x_familiar"] is not False for answer in answers.values()):
                scanner.conclude(finding)
            else:
                finding.verdict = REVIEW
                finding.evidence += "; the model wasn't trained on such a question or state"

    def _by_own_questions(self, scanner: Scanner, findings: Sequence[Finding]) -> None:
        ask = partial(self._answers, {name: own.question() for name, own in scanner.own.items()})
        for finding, answers in zip(findings, self._once(f"own {scanner.name}", findings, ask), strict=True):
            raised = {answers: REVIEW} if isinstance(answers, str) else {}
            if not raised:
                finding.answers = finding.answers | answers
                for name, answer in answers.items():
                    said = answer.get("choice", answer.get("noul", answer.get("score")))
                    note = f"{name}: {said if answer['x_familiar'] is not False else 'unfamiliar'}"
                    raised[note] = scanner.own[name].verdict(answer)
            worst = max(raised.values(), key=VERDICTS.index)
            if VERDICTS.index(worst) > VERDICTS.index(finding.verdict) or worst == finding.verdict == OK:
                finding.verdict, finding.decided_by = worst, MODEL
            notes = (finding.evidence, *(note for note, verdict in raised.items() if verdict != OK))
            finding.evidence = "; ".join(filter(None, notes))

    def _answers(self, questions: dict[str, Question], states: Sequence[Any]) -> list[Any]:
        """For each state its answers, or why it has none."""
        model, prepared = self._model, list[Any]()
        for state in states:
            try:
                prepared.append(model.prepare(validate_request({"state": state, "questions": questions})))
            except RequestError as error:
                prepared.append(f"the model can't be asked: {error}")
        responses = iter(model.answer([each for each in prepared if not isinstance(each, str)]))
        return [each if isinstance(each, str) else next(responses)["answers"] for each in prepared]

    def _once(self, kind: str, findings: Sequence[Finding], judge: Callable[[Sequence[Any]], list[Any]]) -> list[Any]:
        """Judge each distinct state once, and remember the latest."""
        known = self._known
        keys = [hashlib.blake2b(ascii((kind, finding.state)).encode(), digest_size=16).digest() for finding in findings]
        new = {key: finding.state for key, finding in zip(keys, findings, strict=True) if key not in known}
        known.update(zip(new, judge(list(new.values())), strict=True))
        results = [known[key] for key in keys]
        for key in keys:
            known.move_to_end(key)
        while len(known) > _REMEMBERED:
            known.popitem(last=False)
        return results
