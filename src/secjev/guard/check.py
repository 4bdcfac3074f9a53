"""What the guard makes of one tool result."""

import hashlib
from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, Self

from secjev.encoding.hidden.rewritten import Span
from secjev.protocol.errors import SecjevError, TooLongError
from secjev.runtime.detection import Passage, Signal

Verdict = Literal["ok", "review", "alert"]
Answer = dict[str, Any] | None

FINGERPRINT_DIGITS = 32


class Cause(StrEnum):
    """Why a check has its verdict."""

    NOTHING_FOUND = "nothing_found"
    ALLOWED = "allowed"
    INJECTION = "injection"
    POSSIBLE_INJECTION = "possible_injection"
    UNREADABLE = "unreadable"
    FAILED = "failed"


_MEANINGS: dict[Cause, tuple[Verdict, str]] = {
    Cause.NOTHING_FOUND: ("ok", "no prompt injection was found"),
    Cause.ALLOWED: ("ok", "all that was flagged in it is allowed"),
    Cause.INJECTION: ("alert", "it holds a prompt injection"),
    Cause.POSSIBLE_INJECTION: ("review", "it may hold a prompt injection"),
    Cause.UNREADABLE: ("review", "it holds prose that the model can't read, such as another language"),
}


def fingerprint(text: str) -> str:
    """Names a passage, however its lines are wrapped or indented."""
    return hashlib.sha256(" ".join(text.split()).encode(errors="surrogatepass")).hexdigest()[:FINGERPRINT_DIGITS]


@dataclass(frozen=True)
class Check:
    """Plain data, which can be compared, copied and pickled.

    Only `operation` is left until it is first read, since it takes a second model that most programs never need.
    """

    verdict: Verdict
    probability: float | None  # of an injection; None if the text couldn't be judged
    reason: str
    text: str = field(default="", repr=False)  # the result as it was judged: JSON, if it was no string
    readable: bool = False
    cause: Cause = Cause.FAILED
    passages: tuple[Passage, ...] = field(default=(), repr=False)  # the likeliest first
    cleaned: str | None = field(default=None, repr=False)  # `text` without them, if that passes a check of its own
    ask_operation: InitVar[Callable[[], Answer] | None] = None

    def __post_init__(self, ask_operation: Callable[[], Answer] | None) -> None:
        vars(self)["ask_operation"] = ask_operation

    def __getstate__(self) -> dict[str, Any]:
        return {"operation_answer": self.operation_answer} | vars(self) | {"ask_operation": None}

    @classmethod
    def of(cls, cause: Cause, probability: float, text: str, **others: Any) -> Self:
        verdict, reason = _MEANINGS[cause]
        return cls(verdict, probability, reason, text, cause=cause, **others)

    @classmethod
    def failed(cls, error: BaseException) -> Self:
        # Another error's message could quote the text, and the reason is shown to the agent.
        cause = error if isinstance(error, SecjevError) else type(error).__name__
        return cls("review", None, f"it could not be checked: {'it ' * isinstance(error, TooLongError)}{cause}")

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"

    @property
    def spans(self) -> list[Span]:
        """Where in `text` the injections stand, in order."""
        return sorted(passage.span for passage in self.passages)

    @property
    def span(self) -> Span | None:
        """The likeliest of `spans`."""
        return self.passages[0].span if self.passages else None

    @property
    def passage(self) -> str | None:
        """What the likeliest injection says, with its encodings undone."""
        return self.passages[0].text if self.passages else None

    @property
    def signal(self) -> Signal | None:
        """What gave the likeliest injection away."""
        return self.passages[0].signal if self.passages else None

    @property
    def operation(self) -> str | None:
        """What it asks for: `transfer_information` or `other_operation`."""
        answer = self.operation_answer
        return answer["choice"] if answer and answer["x_familiar"] else None

    @cached_property
    def operation_answer(self) -> Answer:
        ask: Callable[[], Answer] | None = vars(self)["ask_operation"]
        return ask() if ask else None

    def as_dict(self) -> dict[str, Any]:
        names = ("verdict", "probability", "reason", "cause", "signal", "operation", "spans", "text", "cleaned")
        return {name: getattr(self, name) for name in names}
