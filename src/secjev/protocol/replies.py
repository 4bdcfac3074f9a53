"""Another server's reply, checked. The official SDK lets a missing answer pass, or a probability of 7."""

import json
import math
from collections.abc import Mapping
from typing import Any

from secjev.protocol.answers import Judgement
from secjev.protocol.errors import ReplyError
from secjev.protocol.request import Choice, Noul, Question

# As jevcompat allows, and for rounding to two decimals.
_SUM_TOLERANCE, _TOP_TOLERANCE, _ROUNDING = 0.05, 0.015, 0.005


def read_reply(reply: bytes | Mapping[str, Any], questions: Mapping[str, Question]) -> list[Judgement]:
    """Each question's judgement, or a `ReplyError` that says what is wrong."""
    name = None
    try:
        answers = (json.loads(reply) if isinstance(reply, bytes) else reply)["answers"]
        if extra := [key for key in answers if key not in questions]:
            raise ValueError(f"it answers {str(extra[0])[:40]!r}, which wasn't asked")
        return [_judgement(questions[name := key], answers[name]) for key in questions]
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ReplyError(f"{cause}{f' (at the answer {name!r})' if name else ''}") from None


def _judgement(question: Question, answer: Any) -> Judgement:
    if answer["type"] != question.type:
        raise ValueError(f"its type is not {question.type}")
    keys = [option.key for option in question.options]
    if isinstance(question, Noul):
        probabilities = [1 - _share(answer["noul"]), answer["noul"]]
    else:
        probabilities = [_share(answer["probabilities"][key]) for key in keys]
        if len(answer["probabilities"]) != len(keys):
            raise ValueError("it has probabilities for options that weren't given")
        if abs(sum(probabilities) - 1) > _SUM_TOLERANCE:
            raise ValueError(f"its probabilities sum to {sum(probabilities):.3g}")
        _share(answer.get("confidence", 0))
        if isinstance(question, Choice):
            if answer["choice"] not in keys:
                raise ValueError("its choice is none of the options")
            if probabilities[keys.index(answer["choice"])] < max(probabilities) - _TOP_TOLERANCE:
                raise ValueError("its choice is not its likeliest option")
        else:
            expected = sum(level * p for level, p in enumerate(probabilities))
            slack = 0.02 + _ROUNDING * (1 + sum(range(len(keys))))
            if not math.isclose(answer["score"], expected, abs_tol=slack):
                raise ValueError("its score doesn't follow from its probabilities")
    familiar = answer.get("x_familiar")
    return Judgement([p / sum(probabilities) for p in probabilities], familiar if isinstance(familiar, bool) else None)


def _share(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ValueError(f"{str(value)[:40]!r} is no probability")
    return float(value)
