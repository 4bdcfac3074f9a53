"""The answers' types, and probabilities to answers in the wire format."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

from pydantic import Field, NonNegativeFloat, NonNegativeInt
from typing_extensions import TypedDict  # before Python 3.12, pydantic can describe only this one

from secjev.protocol.limits import DECIMALS
from secjev.protocol.request import Choice, Content, Noul, Question

_UNITS = 10**DECIMALS

Share = Annotated[float, Field(ge=0, le=1)]


class _Answer(TypedDict):
    x_familiar: Annotated[bool | None, Field(description="Whether the model knows the question and reads the state.")]
    x_answered_by: NotRequired[Annotated[str, Field(description="With escalation: the model that gave this answer.")]]
    x_escalation_error: NotRequired[Annotated[str, Field(description="Why the first model's answer stands.")]]


class NoulAnswer(_Answer):
    """`noul` is the probability of yes."""

    type: Literal["noul"]
    noul: Share


class ChoiceAnswer(_Answer):
    """`choice` is the likeliest option's name."""

    type: Literal["choice"]
    choice: str
    probabilities: dict[str, Share]
    confidence: Share


class ScoreAnswer(_Answer):
    """`score` is the expected level. Levels count from 0, and `legend` has their descriptions."""

    type: Literal["score"]
    score: NonNegativeFloat
    legend: dict[str, Content]
    probabilities: dict[str, Share]
    confidence: Share


Answer = Annotated[NoulAnswer | ChoiceAnswer | ScoreAnswer, Field(discriminator="type")]


class Usage(TypedDict):
    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt


class SystemOneResponse(TypedDict):
    """One answer for each question's id."""

    model: str
    answers: dict[str, Answer]
    usage: Usage


Response = dict[str, Any]
"""A `SystemOneResponse` as Python callers get it. They know each answer's type, so they need not narrow it."""


class Judgement(NamedTuple):
    """A model's unrounded view of one question, in the order of its options."""

    probabilities: Sequence[float]
    familiar: bool | None  # None only from another server, which doesn't say


def round_probabilities(probabilities: Sequence[float]) -> list[float]:
    """Round to four decimals so that the total is 1: the largest remainders take the spare units."""
    scaled = [p * _UNITS for p in probabilities]
    units = [int(s) for s in scaled]
    by_remainder = sorted(range(len(units)), key=lambda i: units[i] - scaled[i])
    for index in by_remainder[: _UNITS - sum(units)]:
        units[index] += 1
    return [u / _UNITS for u in units]


def choice_confidence(probabilities: Sequence[float]) -> float:
    """How far the top probability stands above chance, from 0 to 1."""
    n = len(probabilities)
    return 1.0 if n == 1 else max(0.0, (max(probabilities) - 1 / n) / (1 - 1 / n))


def score_confidence(probabilities: Sequence[float]) -> float:
    """How tightly the probability gathers around the likeliest level, from 0 to 1."""
    n = len(probabilities)
    if n == 1:
        return 1.0
    likeliest = max(range(n), key=probabilities.__getitem__)
    spread = sum(p * abs(level - likeliest) for level, p in enumerate(probabilities))
    flat_spread = sum(abs(level - (n - 1) / 2) for level in range(n)) / n
    return max(0.0, 1 - spread / flat_spread)


def build_answer(question: Question, judgement: Judgement) -> dict[str, Any]:
    """The answer object for one question."""
    return dict(_answer(question, judgement))


def _answer(question: Question, judgement: Judgement) -> Answer:
    rounded, familiar = round_probabilities(judgement.probabilities), judgement.familiar
    if isinstance(question, Noul):
        return NoulAnswer(type="noul", noul=rounded[1], x_familiar=familiar)
    if isinstance(question, Choice):
        return ChoiceAnswer(
            type="choice",
            choice=max(zip(question.criteria, judgement.probabilities, strict=True), key=itemgetter(1))[0],
            probabilities=dict(zip(question.criteria, rounded, strict=True)),
            confidence=round(choice_confidence(rounded), DECIMALS),
            x_familiar=familiar,
        )
    return ScoreAnswer(
        type="score",
        score=round(sum(level * p for level, p in enumerate(rounded)), DECIMALS),
        legend={str(level): text for level, text in enumerate(question.criteria)},
        probabilities={str(level): p for level, p in enumerate(rounded)},
        confidence=round(score_confidence(rounded), DECIMALS),
        x_familiar=familiar,
    )
