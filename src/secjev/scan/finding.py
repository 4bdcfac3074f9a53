"""What a scan makes of one record."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from secjev.protocol.answers import Judgement, build_answer
from secjev.protocol.request import Question

VERDICTS = OK, REVIEW, ALERT = ("ok", "review", "alert")
MODEL, RULE = "model", "rule"

_FIRST_DATE, _LAST_DATE = 6e8, 1e11  # an earlier count of seconds is a capture's own clock


class Finding(NamedTuple):
    line: int
    time: float | None
    subject: str  # the source, host, tool or client that it is about
    evidence: str = ""
    verdict: str = OK
    answers: Mapping[str, Any] = {}
    file: str = ""
    pack: str = ""
    weight: float = 0  # its score, where a baseline can hold one
    decided_by: str = RULE
    kind: str = ""  # of the incident that it goes into if it is raised; "" if its scanner reports that itself

    def as_dict(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "line": self.line,
            "pack": self.pack,
            "verdict": self.verdict,
            "decided_by": self.decided_by,
            "answers": self.answers,
            "subject": self.subject,
            "time": self.time,
            "evidence": self.evidence,
        }

    def adding(self, verdict: str, evidence: str) -> "Finding":
        return self._replace(verdict=verdict, evidence="; ".join(filter(None, (self.evidence, evidence))))


class Draft(NamedTuple):
    """A record about which the model is still to be asked."""

    finding: Finding  # as far as it follows from the record's history
    state: Any
    asks: bool = True  # whether the pack's own questions go to the model, and not only a user's


def exact_answer(question: Question, key: str) -> dict[str, Any]:
    """A rule's answer, in the shape of the model's."""
    return build_answer(question, Judgement([float(option.key == key) for option in question.options], True))


def probability(answer: dict[str, Any], keys: list[str] | tuple[str, ...]) -> float:
    """That of any of these options."""
    by_key = answer.get("probabilities") or {"true": answer["noul"], "false": 1 - answer["noul"]}
    return float(sum(by_key[key] for key in keys))


def is_date(time: float | None) -> bool:
    return time is not None and _FIRST_DATE < time < _LAST_DATE


def shown_time(time: float | None) -> str:
    if time is None:
        return ""
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S") if is_date(time) else f"{time:,.0f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{'es' if noun.endswith('s') else 's'}"
