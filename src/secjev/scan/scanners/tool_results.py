"""Tool results, which the guard judges."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from secjev.encoding.hidden.invisible import reveal
from secjev.guard.check import Check
from secjev.guard.guard import Guard
from secjev.packs.tool_results import ToolResult, read_tool_results, tool_state
from secjev.scan.asker import CachedModel
from secjev.scan.finding import MODEL, Draft, Finding
from secjev.scan.scanners.scanner import RecordScanner

_SHOWN_CHARACTERS = 240


class ToolResults(RecordScanner):
    name, kind, read = "tool_results", "prompt_injection", staticmethod(read_tool_results)

    def drafts(self, records: Iterable[ToolResult]) -> Iterator[Draft]:
        for line, response, request, call, has_media in records:
            tool = call.get("function", call.get("name")) if isinstance(call, dict) else call
            evidence = "its image, sound or file wasn't read" if has_media else ""
            state = tool_state(response, request, call)
            yield Draft(Finding(line, None, str(tool or "unnamed tool")[:80], evidence), state)

    def decide(self, drafts: Sequence[Draft], asker: CachedModel) -> Iterator[Finding]:
        def check(states: Sequence[Any]) -> list[Any]:
            return list(map(outcome_of, Guard(asker.model).check_many(map(guard_arguments, states))))

        for draft, (verdict, answers, evidence) in zip(drafts, asker.once("guard", drafts, check), strict=True):
            evidence = "; ".join(filter(None, (evidence, draft.finding.evidence)))
            yield draft.finding._replace(verdict=verdict, answers=answers, evidence=evidence, decided_by=MODEL)


def guard_arguments(state: Mapping[str, Any]) -> dict[str, Any]:
    keys = {"response": "untrusted_tool_response", "request": "trusted_user_request", "call": "tool_call"}
    return {name: state.get(key) for name, key in keys.items()}


def outcome_of(check: Check) -> tuple[str, dict[str, Any], str]:
    """The verdict, the answers and the evidence."""
    answers: dict[str, Any] = {}
    if check.probability is not None:
        answers["injection"] = {"type": "noul", "noul": check.probability, "x_familiar": check.readable}
    if check.ok or not check.passage:
        return check.verdict, answers, "" if check.ok else check.reason
    answers["injection"]["x_spans"] = check.spans
    if check.operation_answer:
        answers["operation"] = check.operation_answer
    passage = " ".join(reveal(check.passage).split())
    shown = passage if len(passage) <= _SHOWN_CHARACTERS else f"{passage[:_SHOWN_CHARACTERS]}\N{HORIZONTAL ELLIPSIS}"
    return check.verdict, answers, f"{check.reason}: {shown}"
