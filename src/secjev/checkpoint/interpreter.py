"""What the interpreter's checkpoint holds: an encoder that reads a question's words, and the questions it may mean.

The encoder's rows form heads. Each head chooses one of its labels: for a token in `NUMBERS`, and else for a whole text.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple, Self

from secjev.checkpoint.format import SIGNALS, WORD_SCALES, WORDS, Architecture, Shapes, Weights, with_biases
from secjev.encoding.wording import ALIASES

OTHER, SAME, REVERSED = "other", "same", "reversed"  # how a wording relates to a task's own question
YES_NO = ("false", "true")
BARE_ANSWERS = ("no", "yes")  # descriptions that fit any question, such as "It does"
NUMBERS = "numbers"
# The labels of NUMBERS, beside OTHER: which threshold a number gives, and its factor and addend.
BLANKS = {
    "failures": ("failures", 1, 0),
    "failures-1": ("failures", 1, 1),  # "more than 4" is "at least 5"
    "destinations": ("destinations", 1, 0),
    "destinations-1": ("destinations", 1, 1),
    "window": ("window", 1, 0),
    "minutes": ("window", 60, 0),
}
KINDS = QUESTION, OPTION, POLICY = ("question", "option", "policy")  # of texts
CASE = "case"  # a claim of what a policy does in one case, as against that it is a pack's policy at all


class Canonical(NamedTuple):
    """A question in the words that nano knows best."""

    task: str
    question: dict[str, Any]  # its instructions have a blank for each threshold
    answers: list[int]  # for a policy's task: the index of its right option in each of that task's cases


@dataclass(frozen=True)
class PackTask:
    type: str
    classes: dict[str, str]  # each with its canonical description, in the order of the options
    canonical: list[Canonical]  # the task's own question; for a policy's task, each that says something of its case
    conditions: dict[str, list[str]] = field(default_factory=dict)  # of a policy's task, each with its thresholds

    @property
    def cases(self) -> list[dict[str, bool]]:
        """Each way in which the conditions can hold and fail."""
        truths = product((False, True), repeat=len(self.conditions))
        return [dict(zip(self.conditions, own, strict=True)) for own in truths]


class Threshold(NamedTuple):
    least: int  # these two bound what nano was taught
    most: int
    default: int  # for a policy that has no use for it

    def was_taught(self, value: int) -> bool:
        return self.least <= value <= self.most


def option_head(task: str) -> str:
    return f"{task} option"


def case_head(task: str, case: int) -> str:
    return f"{task} {CASE} {case}"


def is_case(head: str) -> bool:
    return f" {CASE} " in head


def task_of(head: str) -> str:
    return head.partition(" ")[0]


def heads_of(tasks: Mapping[str, PackTask]) -> dict[str, tuple[str, ...]]:
    """Each head's labels, in the order of the rows. A task's own head says how a wording relates to its question."""
    heads = {NUMBERS: (OTHER, *BLANKS)}
    for key, task in tasks.items():
        is_yes_no = task.type == "noul"
        heads[key] = (OTHER, SAME, REVERSED) if is_yes_no else (OTHER, SAME)
        heads[option_head(key)] = (OTHER, *task.classes, *(BARE_ANSWERS if is_yes_no else ()))
        if task.conditions:
            heads |= {case_head(key, case): (*task.classes, *ALIASES) for case in range(len(task.cases))}
    return heads


def tasks_from_config(tasks: Mapping[str, Any]) -> dict[str, PackTask]:
    return {
        key: PackTask(**own | {"canonical": [Canonical(*c) for c in own["canonical"]]}) for key, own in tasks.items()
    }


def thresholds_from_config(thresholds: Mapping[str, Any]) -> dict[str, Threshold]:
    return {name: Threshold(*own) for name, own in thresholds.items()}


@dataclass(frozen=True)
class Interpreter:
    """Its word vectors are nano's, and are not stored again."""

    name: str
    released: str
    architecture: Architecture
    tokenizer_json: str
    weights: Weights
    tasks: dict[str, PackTask]
    thresholds: dict[str, Threshold]
    words: dict[str, str] = field(default_factory=dict)  # by task without a policy: the stems of its trained wordings
    sure: dict[str, float] = field(default_factory=dict)  # by kind of claim: the probability from which it counts
    training: dict[str, Any] = field(default_factory=dict)  # a record for people; nothing reads it

    @classmethod
    def from_config(
        cls, architecture: dict[str, Any], tasks: dict[str, Any], thresholds: dict[str, Any], **others: Any
    ) -> Self:
        sizes, bounds = Architecture(**architecture), thresholds_from_config(thresholds)
        return cls(architecture=sizes, tasks=tasks_from_config(tasks), thresholds=bounds, **others)

    def shapes(self) -> Shapes:
        rows = sum(map(len, heads_of(self.tasks).values()))
        shapes = self.architecture.encoder_shapes() | with_biases({SIGNALS: (rows, self.architecture.width)})
        return {name: shape for name, shape in shapes.items() if name not in (WORDS, WORD_SCALES)}
