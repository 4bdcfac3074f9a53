"""Questions that a model is unsure of go to a larger one."""

from dataclasses import dataclass

from secjev.protocol.answers import Judgement
from secjev.protocol.errors import SecjevError
from secjev.protocol.request import Request
from secjev.runtime.engine import Judge, Outputs

ESCALATION_ERROR = "x_escalation_error"


@dataclass(frozen=True)
class Escalation:
    origin: str  # the first model's name
    target: Judge
    below: float

    def __post_init__(self) -> None:
        if not 0 <= self.below <= 1:
            raise SecjevError(f"the probability below which to escalate must be from 0 to 1, not {self.below}")

    def wanted(self, judgement: Judgement) -> bool:
        return not judgement.familiar or max(judgement.probabilities) < self.below

    def __call__(self, request: Request, outputs: Outputs, refusal: str | None = None) -> Outputs:
        """If the target fails, or there is a `refusal` to ask it, the first answers stand and carry the cause."""
        first = dict(zip(request.questions, outputs.judgements, strict=True))
        unsure = {name: request.questions[name] for name, judgement in first.items() if self.wanted(judgement)}
        notes: dict[str, dict[str, str]] = {name: {"x_answered_by": self.origin} for name in first}
        second: dict[str, Judgement] = {}
        if unsure and not refusal:
            try:
                [judgements] = self.target.judge([request.model_copy(update={"questions": unsure})])
                second = dict(zip(unsure, judgements, strict=True))
            except SecjevError as error:
                refusal = str(error)
        for name in unsure:
            if refusal:
                notes[name][ESCALATION_ERROR] = refusal
            elif second[name].familiar is not False or not first[name].familiar:
                first[name], notes[name]["x_answered_by"] = second[name], self.target.name
        return outputs._replace(judgements=list(first.values()), notes=list(notes.values()))
