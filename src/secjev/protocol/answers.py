"""Probabilities to answers in the wire format."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from secjev.protocol.limits import DECIMALS
from secjev.protocol.request import Choice, Noul, Question

_UNITS = 10**DECIMALS

Response = dict[str, Any]
"""`model`, `answers` by question id, and `usage`: exactly the JSON that the server returns."""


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
    rounded = round_probabilities(judgement.probabilities)
    answer: dict[str, Any] = {"type": question.type}
    if isinstance(question, Noul):
        answer["noul"] = rounded[1]
    elif isinstance(question, Choice):
        answer["choice"] = max(zip(question.criteria, judgement.probabilities, strict=True), key=itemgetter(1))[0]
        answer["probabilities"] = dict(zip(question.criteria, rounded, strict=True))
        answer["confidence"] = round(choice_confidence(rounded), DECIMALS)
    else:
        answer["score"] = round(sum(level * p for level, p in enumerate(rounded)), DECIMALS)
        answer["legend"] = {str(level): text for level, text in enumerate(question.criteria)}
        answer["probabilities"] = {str(level): p for level, p in enumerate(rounded)}
        answer["confidence"] = round(score_confidence(rounded), DECIMALS)
    answer["x_familiar"] = judgement.familiar
    return answer
