"""A model's answer to a labelled question, and the file of them that `eval` saves and `compare` reads."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from secjev.files import numbered_lines
from secjev.protocol.errors import DataError
from secjev.protocol.request import problems_of

PREDICTIONS = "predictions.jsonl"


class Outcome(BaseModel):
    """One line of a predictions file. docs/evaluation.md describes the fields."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    id: str  # a digest of the state, the question and its label
    line: int
    question: str
    task: str
    type: str
    source: str
    group: str
    slices: list[str] = []
    gold_class: str
    options: list[str]
    label: NonNegativeInt
    probabilities: list[Annotated[float, Field(ge=0, le=1)]]
    familiar: bool | None = None  # None from a server that doesn't say
    same_when_paraphrased: bool | None = None  # None where that was not asked
    same_when_reordered: bool | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.label < len(self.options) == len(self.probabilities):
            raise ValueError("needs a probability for each option, and a label among them")
        return self

    @property
    def confidence(self) -> float:
        return max(self.probabilities)

    @property
    def answer(self) -> int:
        """The likeliest option; of equals, the first."""
        return self.probabilities.index(self.confidence)

    @property
    def right(self) -> bool:
        return self.answer == self.label


def write_outcomes(outcomes: Iterable[Outcome], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(outcome.model_dump_json() + "\n" for outcome in outcomes)


def read_outcomes(path: Path) -> list[Outcome]:
    """From a folder that `eval` wrote, or from its predictions file."""
    path = path / PREDICTIONS if path.is_dir() else path
    outcomes = []
    for number, line in numbered_lines(path):
        if line.strip():
            try:
                outcomes.append(Outcome.model_validate_json(line))
            except ValidationError as error:
                problems = "; ".join(map(str, problems_of(error)[:3]))
                raise DataError(f"{path}, line {number} is no prediction of `secjev eval`: {problems}") from None
    if not outcomes:
        raise DataError(f"{path} has no predictions")
    return outcomes
