"""A user's own questions, from a TOML file."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from secjev.packs import NAMES, get_pack
from secjev.protocol.request import Question, validate_request
from secjev.scan.asker import escalation_failure
from secjev.scan.finding import ALERT, OK, REVIEW, probability
from secjev.toml import read_toml

JSON = "json"  # in place of a built-in pack: each JSON value is a state


class OwnQuestion(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    type: str
    instructions: Any
    criteria: Any = None
    alert: list[str] = []
    review: list[str] = []
    threshold: float = Field(0.5, gt=0, le=1)

    @field_validator("alert", "review", mode="before")
    @classmethod
    def _as_keys(cls, options: Any) -> list[str]:
        listed = options if isinstance(options, list) else [options]
        return [str(option).lower() if isinstance(option, bool) else str(option) for option in listed]

    @model_validator(mode="after")
    def _check(self) -> Self:
        keys = [option.key for option in self.question().options]
        if unknown := [key for key in (*self.alert, *self.review) if key not in keys]:
            raise ValueError(f"{unknown[0]!r} is none of its answers, which are {', '.join(keys)}")
        if not (self.alert or self.review):
            raise ValueError(f"list the answers that raise a finding in `alert` or `review`: any of {', '.join(keys)}")
        return self

    def question(self) -> Question:
        asked = self.model_dump(include={"type", "instructions", "criteria"})
        return validate_request({"state": "", "questions": {"it": asked}}).questions["it"]

    def verdict(self, answer: dict[str, Any]) -> str:
        if answer["x_familiar"] is False or escalation_failure(answer):
            return REVIEW
        if probability(answer, self.alert) >= self.threshold:
            return ALERT
        return REVIEW if probability(answer, list({*self.alert, *self.review})) >= self.threshold else OK


class OwnPack(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    reads: str
    questions: dict[str, OwnQuestion] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.reads not in (*NAMES, JSON):
            raise ValueError(f"`reads` must be one of {', '.join((*NAMES, JSON))}")
        if self.reads != JSON and (taken := sorted(self.questions.keys() & get_pack(self.reads).tasks.keys())):
            raise ValueError(f"the pack {self.reads} has a question {taken[0]!r} already: give yours another id")
        return self


def read_own_pack(path: Path) -> OwnPack:
    return read_toml(path, OwnPack)
