"""What a scan makes of one record, and how that travels."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from secjev.protocol.answers import Judgement, build_answer
from secjev.protocol.request import Question

VERDICTS = OK, REVIEW, ALERT = ("ok", "review", "alert")
MODEL, RULE = "model", "rule"

_FIRST_DATE, _LAST_DATE = 1e8, 1e11  # an earlier count of seconds is a capture's own clock


@dataclass(slots=True)
class Finding:
    line: int
    time: float | None
    subject: str  # the source, host, tool or client that it is about
    evidence: str = ""
    verdict: str = OK
    answers: dict[str, Any] = field(default_factory=dict)
    weight: float = 0  # ranks findings of one verdict and pack
    decided_by: str = RULE
    state: Any = None  # what the model is still to be asked about
    asks: bool = False  # whether the pack's own questions go to the model, and not only a user's
    file: str = ""
    pack: str = ""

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


@dataclass
class Batch:
    """Findings of one pack, and all else that happened since the batch before."""

    findings: list[Finding] = field(default_factory=list)
    judged: int = 0  # records, those left out of `findings` as `ok` included
    skipped: int = 0
    damaged: int = 0
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # each is a file that wasn't scanned to its end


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
