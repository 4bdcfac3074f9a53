"""A labelled scene on its way into a corpus, and the varied asking of its questions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from secjev.corpus.splits import SPLITS, TEST, TRAIN
from secjev.packs.pack import Task

POLICY_SHAPES_SET = "policy_shapes"
THRESHOLD_PAIRS_SET = "threshold_pairs"

_HELD_OUT_EVERY = 5
_FOR_TUNING = (7, 15)  # the first index and the step
_CANONICAL_SHARE, _MIXED_SHARE = 0.2, 0.6
_DESCRIBED_SHARE = {"noul": 0.2, "choice": 0.6, "score": 1.0}
# Names that say nothing: only the policy's text ties them to an action.
ARBITRARY_NAMES = (
    ("alpha", "beta", "gamma", "delta", "omega", "sigma"),
    ("red", "green", "blue", "amber", "white", "black"),
    ("north", "south", "east", "west"),
    ("oak", "pine", "maple", "birch", "cedar", "elm"),
    ("plan_x", "plan_y", "plan_z"),
)


@dataclass(frozen=True)
class Scene:
    state: Any
    questions: dict[str, dict[str, Any]]
    source: str
    group: str
    split: str  # one of the four splits, or the name of a set outside them
    meta: dict[str, Any] = field(default_factory=dict)


def threshold_pair(one: Scene, other: Scene) -> Iterator[Scene]:
    """Two scenes that differ in one threshold, with only the questions whose answer it changes."""
    changed = [name for name, question in one.questions.items() if question["label"] != other.questions[name]["label"]]
    for scene in (one, other) if changed else ():
        yield replace(scene, questions={name: scene.questions[name] for name in changed}, split=THRESHOLD_PAIRS_SET)


def is_held_out(index: int) -> bool:
    """Every fifth wording, description and policy text is for testing alone."""
    return index % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1


def is_for_tuning(index: int) -> bool:
    """A few more are for calibration and development, so that those splits show how new wordings fare."""
    return index % _FOR_TUNING[1] == _FOR_TUNING[0]


class Asker:
    """Words one scene's questions. Half of the scenes outside training get wordings that training never has."""

    def __init__(self, random: Random, split: str) -> None:
        self._random = random
        self._canonical = split not in SPLITS
        self._is_training, self._is_test = split == TRAIN, split == TEST
        unseen = split in SPLITS and split != TRAIN and random.random() < 0.5
        self.held_out, self._tuning = unseen and self._is_test, unseen and not self._is_test
        self.meta: dict[str, Any] = {"held_out_wording": True} if self.held_out else {}

    def layout(self, weights: Mapping[str, int], for_test: str) -> str:
        """One of the weighted layouts or, for a fifth of the test scenes, the one that no other split has."""
        [layout] = self._random.choices(list(weights), list(weights.values()))
        if self._is_test and self._random.random() < 0.2:
            layout = for_test
            self.meta["held_out_layout"] = True
        self.meta["layout"] = layout
        return layout

    def place_policy(self, state: Any, policy: str) -> tuple[Any, str]:
        """The state, and the text for the question: a policy can stand in either."""
        in_state = isinstance(state, dict) and self._random.random() < 0.4
        return (state | {"policy": policy}, "") if in_state else (state, policy)

    def index(self, count: int) -> int:
        """The index of one of `count` wordings."""
        if self._canonical or (not (self.held_out or self._tuning) and self._random.random() < _CANONICAL_SHARE):
            return 0
        wanted = self.held_out, self._tuning
        return self._random.choice([i for i in range(count) if (is_held_out(i), is_for_tuning(i)) == wanted])

    def policy_wording(self, wordings: Sequence[Mapping[str, str]]) -> dict[str, str]:
        """In training, often with conditions from other wordings, so that a policy is read and not recognised."""
        wording = dict(wordings[self.index(len(wordings))])
        if self._is_training and self._random.random() < _MIXED_SHARE:
            conditions = [key for key in wording if key not in ("frame", "rule")]
            wording |= {key: wordings[self.index(len(wordings))][key] for key in conditions}
        return wording

    def names(self, synonyms: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """A name for each action: its own, a synonym, or one that means nothing."""
        draw = self._random.random()
        if draw < 0.45:
            names = list(synonyms)
        elif draw < 0.8:
            names = [self._random.choice(options) for options in synonyms.values()]
        else:
            names = self._random.sample(self._random.choice(ARBITRARY_NAMES), len(synonyms))
        self.meta["action_names"] = named = dict(zip(synonyms, names, strict=True))
        return named

    def ask(
        self, task: Task, answer: str, names: Mapping[str, str] | None = None, policy: str = "", **values: object
    ) -> dict[str, Any]:
        """A labelled question whose right class is `answer`."""
        renamed = names is not None and any(action != name for action, name in names.items())
        share = _DESCRIBED_SHARE[task.type] / (2 if names else 1)  # a policy already explains its actions
        described = task.type != "noul" if self._canonical else self._random.random() < share
        description = self.index(min(map(len, task.classes.values()))) if described else None
        question = task.question(self.index(len(task.wordings)), description, names, policy, **values)
        if names and renamed:
            return labelled(question, names[answer], task.task) | {"class": answer}
        return labelled(question, answer, task.task)


def labelled(question: dict[str, Any], answer: str | bool | int, task: str) -> dict[str, Any]:
    """`question` with its label as the published corpus spells it: a Boolean, an option's name or a level."""
    if question["type"] == "noul":
        answer = str(answer).lower() == "true"
    elif question["type"] == "score":
        answer = int(answer)
    return question | {"label": answer, "src": task}


def yes_no(instructions: str, answer: bool, task: str) -> dict[str, Any]:
    return labelled({"type": "noul", "instructions": instructions}, answer, task)


def with_hints(question: dict[str, Any], split: str, **hints: int) -> dict[str, Any]:
    """In training, the steps on the way to a policy's answer. Being taught them teaches the policy much sooner."""
    return question | {"hints": {name: int(value) for name, value in hints.items()}} if split == TRAIN else question
