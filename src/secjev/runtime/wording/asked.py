"""A question's words, and the trained task that they turn out to ask."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.wording import as_text, plain
from secjev.protocol.request import Question

POLICY_FIELD = "policy"
UNDECIDED = -1
DIGITS = re.compile(r"\d+")
_MOST_CHARACTERS, _MOST_OPTIONS = 4_000, 16  # far more than any trained wording has; they bound the work and the caches


class AskedOption(NamedTuple):
    key: str
    name: str  # only a choice's options have one
    description: str


class Asked(NamedTuple):
    """All the words of one question."""

    type: str
    instructions: str
    policy: str  # the state's, for a choice
    options: tuple[AskedOption, ...]

    @classmethod
    def of(cls, question: Question, state: Any) -> "Asked | None":
        is_choice = question.type == "choice"
        if len(given := question.options) > _MOST_OPTIONS:
            return None
        policy = as_text(state.get(POLICY_FIELD)) if is_choice and isinstance(state, dict) else ""
        options = tuple(AskedOption(key, key if is_choice else "", as_text(text)) for key, _, text in given)
        asked = cls(question.type, as_text(question.instructions), policy, options)
        size = len(asked.instructions) + len(policy) + sum(len(key) + len(text) for key, _, text in options)
        return asked if size <= _MOST_CHARACTERS else None

    def digest(self) -> str:
        """Equal for questions that differ only in spelling, in the order of a choice's options, or in whole numbers."""
        options = sorted((option.key, plain(option.description)) for option in self.options)
        words = DIGITS.sub("#", plain(f"{self.policy} {self.instructions}"))
        return hashlib.sha256(repr((words, options)).encode()).hexdigest()[:12]


class Match(NamedTuple):
    task: str
    classes: Sequence[str]  # by option: the task's class that it stands for
    stand_ins: Sequence[tuple[str, Question]] = ()  # what is asked in its place, if anything: tasks and their questions
    # With an axis for each stand-in: the option that each combination of their answers gives, or UNDECIDED.
    options: NDArray[np.intp] | None = None
    is_as_trained: bool = True  # false for a reversal

    def probabilities(self, answers: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        """Of each option, from those of the stand-ins. What they leave undecided is missing from the sum."""
        joint = answers[0]
        for more in answers[1:]:
            joint = np.multiply.outer(joint, more)
        return np.array([joint[self.options == option].sum() for option in range(len(self.classes))])
