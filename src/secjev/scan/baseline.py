"""A sample of normal connections, and the limits that hold false alarms on such traffic to a budget."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from secjev.files import open_text, replaced_file
from secjev.protocol.errors import DataError
from secjev.protocol.request import problems_of

_FORMAT = "secjev-baseline"
_LEAST_STRENGTH = 9  # a few retries are no evidence, however quiet the sample was


class Limits(NamedTuple):
    """A connection is raised above these."""

    strength: int = 29  # of its host's context
    probability: float = 0.9  # the model's, which alone judges a connection without a time


class Baseline(BaseModel):
    """How many of the sample's connections had each score. It holds no address."""

    format: Literal["secjev-baseline"] = "secjev-baseline"
    version: Literal[1] = 1
    strengths: dict[NonNegativeInt, PositiveInt] = {}
    probabilities: dict[float, PositiveInt] = {}

    @property
    def size(self) -> int:
        return sum(self.strengths.values()) + sum(self.probabilities.values())

    def limits(self, budget: float) -> Limits:
        default = Limits()
        strength = max(int(_limit(self.strengths, budget)), _LEAST_STRENGTH) if self.strengths else default.strength
        return Limits(strength, _limit(self.probabilities, budget) if self.probabilities else default.probability)

    def save(self, path: Path) -> None:
        with replaced_file(path) as draft:
            draft.write_text(self.model_dump_json() + "\n", encoding="utf-8")


def _limit(counts: Mapping[Any, int], budget: float) -> float:
    """The conformal quantile: one more connection like these passes it with a probability of at most `budget`."""
    room = math.floor(budget * (sum(counts.values()) + 1)) - 1
    for score, count in sorted(counts.items(), reverse=True):
        if (room := room - count) < 0:
            return float(score)
    return float(min(counts))


def read_saved(path: Path) -> Baseline | None:
    """None if the file is no saved baseline, and so may be a log."""
    with open_text(path) as file:
        if _FORMAT not in (start := file.read(200)):
            return None
        text = start + file.read()
    try:
        return Baseline.model_validate(json.loads(text))
    except ValueError as error:
        cause = problems_of(error)[0] if isinstance(error, ValidationError) else error
        raise DataError(f"{path} is a damaged baseline, or one of a later version of secjev: {cause}") from None
