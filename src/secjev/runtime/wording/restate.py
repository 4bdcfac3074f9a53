"""A question in new words as the canonical questions that answer it. In doubt, there are none."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.interpreter import (
    BARE_ANSWERS,
    CASE,
    OPTION,
    OTHER,
    POLICY,
    QUESTION,
    REVERSED,
    SAME,
    YES_NO,
    Canonical,
    PackTask,
    Threshold,
    case_head,
    option_head,
)
from secjev.encoding.wording import ALIASES, option_text, renamed
from secjev.protocol.request import Question, validate_request
from secjev.runtime.wording.asked import UNDECIDED, Asked, AskedOption, Match
from secjev.runtime.wording.reader import Sense, WordingReader

_MOST_STAND_INS, _SURE_OF_A_NUMBER = 3, 0.9
_LEAST_OWN_CHANCE = 0.05  # of the class that is left over for an option


class Restater:
    def __init__(self, reader: WordingReader, thresholds: Mapping[str, Threshold], sure: Mapping[str, float]) -> None:
        self._reader, self._thresholds, self._sure = reader, thresholds, sure

    def matches(self, asked: Asked, tasks: Mapping[str, PackTask]) -> list[Match]:
        """A policy is at most one pack's, and slow to read. So the task that knows most of the options tries first."""
        of_policies = [key for key, task in tasks.items() if task.conditions]
        of_policies.sort(key=lambda key: sum(self._class(option, key) == OTHER for option in asked.options))
        policies = (match for key in of_policies for match in self._policy_matches(asked, key, tasks[key]))
        others = (self._match(asked, key, task) for key, task in tasks.items() if not task.conditions)
        return [match for match in (*others, next(policies, None)) if match]

    def _match(self, asked: Asked, key: str, task: PackTask) -> Match | None:
        # Without instructions, the options say what is asked.
        text = asked.instructions or (asked.options[1].description if task.type == "noul" else "")
        is_bare = not text and task.type != "noul"
        sense = Sense({}, {}, 1) if is_bare else self._reader.read(text)
        relation = SAME if is_bare else sense and self._label(sense, key, QUESTION)
        if sense is None or relation not in (SAME, REVERSED):
            return None
        [canonical] = task.canonical
        needed = {name for name in self._thresholds if f"{{{name}}}" in canonical.question["instructions"]}
        classes, values = self._classes(asked, key, task, relation), self._values(sense, needed)
        if classes is None or values is None or sense.thresholds.keys() - needed:
            return None
        options = np.array([classes.index(name) for name in task.classes])
        return Match(key, classes, [_filled(canonical, values)], options, relation == SAME)

    def _label(self, sense: Sense, head: str, kind: str) -> str:
        label, probability = sense.guess(head)
        return label if probability >= self._sure[kind] else OTHER

    def _class(self, option: AskedOption, key: str) -> str:
        sense = self._reader.read(option_text(option.name, option.description), True)
        return self._label(sense, option_head(key), OPTION) if sense else OTHER

    def _classes(self, asked: Asked, key: str, task: PackTask, relation: str) -> Sequence[str] | None:
        """Each option's class, if every class has one option, and no description says something else."""
        if task.type != "noul":
            return self._assigned(asked, key)
        meant = YES_NO[::-1] if relation == REVERSED else YES_NO
        for option, *allowed in zip(asked.options, meant, BARE_ANSWERS, strict=True):
            if option.description not in ("", option.key) and self._class(option, key) not in allowed:
                return None
        return meant

    def _assigned(self, asked: Asked, key: str) -> Sequence[str] | None:
        """The surest option goes first, and no other can then have its class."""
        senses = [self._reader.read(option_text(option.name, option.description), True) for option in asked.options]
        classes: dict[int, str] = {}
        while len(classes) < len(senses):
            left = {at: own for at, own in enumerate(senses) if own and at not in classes}
            guesses = {at: own.guess(option_head(key), classes.values()) for at, own in left.items()}
            at = max(guesses, key=lambda at: guesses[at].probability, default=None)
            if at is None or guesses[at].label == OTHER or guesses[at].probability < self._sure[OPTION]:
                return None
            if left[at].chances[option_head(key)][guesses[at].label] < _LEAST_OWN_CHANCE:
                return None
            classes[at] = guesses[at].label
        return [classes[at] for at in range(len(senses))]

    def _values(self, sense: Sense, needed: set[str]) -> dict[str, int] | None:
        """Every threshold, if the text gives each needed one once, and in a size that was taught."""
        values = {name: bounds.default for name, bounds in self._thresholds.items()}
        for name in needed:
            [value, *others], bounds = sense.thresholds.get(name, {None}), self._thresholds[name]
            if others or value is None or not bounds.was_taught(value) or sense.sureness < _SURE_OF_A_NUMBER:
                return None
            values[name] = value
        return values

    def _policy_matches(self, asked: Asked, key: str, task: PackTask) -> Iterator[Match]:
        """An option is known by what it means, or else by its name in the policy's text."""
        text, meant = f"{asked.policy} {asked.instructions}".strip(), [self._class(o, key) for o in asked.options]
        unclear = [name == OTHER or meant.count(name) > 1 for name in meant]
        for aliased in dict.fromkeys((tuple(unclear), (True,) * len(meant))):
            names = sorted(option.name for option, is_aliased in zip(asked.options, aliased, strict=True) if is_aliased)
            aliases = dict(zip(names, ALIASES, strict=False))
            spoken = renamed(text, aliases) if len(aliases) == len(names) else None
            classes = [aliases.get(option.name, own) for option, own in zip(asked.options, meant, strict=True)]
            if spoken and (sense := self._reader.read(spoken)) and (match := self._policy(sense, key, task, classes)):
                yield match

    def _policy(self, sense: Sense, key: str, task: PackTask, classes: Sequence[str]) -> Match | None:
        """A case whose action is in doubt stays undecided, so it makes only the states that it fits unfamiliar.

        With half of the cases in doubt, a rule was not understood, and even the sure cases are often wrong.
        """
        actions, sureness = zip(*(sense.guess(case_head(key, case)) for case in range(len(task.cases))), strict=True)
        doubtful = np.less(sureness, self._sure[CASE])
        if self._label(sense, key, POLICY) != SAME or not set(actions) <= set(classes) or doubtful.mean() >= 1 / 2:
            return None
        options = np.array(list(map(classes.index, actions)))
        by_condition = options.reshape([2] * len(task.conditions))
        used = [np.diff(by_condition, axis=axis).any() for axis in range(by_condition.ndim)]
        needed = {name for own, is_used in zip(task.conditions.values(), used, strict=True) if is_used for name in own}
        # A threshold that decides nothing shows that a rule was overlooked.
        if not any(used) or sense.thresholds.keys() - needed - {"window"}:
            return None
        if (values := self._values(sense, needed)) is None:
            return None
        options[doubtful] = UNDECIDED
        chosen = _deciding(task.canonical, options)
        return Match(key, classes, [_filled(own, values) for own in chosen], _table(chosen, options))


def _deciding(canonical: Sequence[Canonical], options: NDArray[np.intp]) -> Sequence[Canonical]:
    """The fewest canonical questions whose answers decide the most cases."""

    def undecided(chosen: Sequence[Canonical]) -> int:
        return int((_table(chosen, options)[tuple(own.answers for own in chosen)] == UNDECIDED).sum())

    return min(
        (own for count in range(1, _MOST_STAND_INS + 1) for own in combinations(canonical, count)), key=undecided
    )


def _table(chosen: Sequence[Canonical], options: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each combination of answers, the option on which all cases that give them agree."""
    found: dict[tuple[int, ...], set[int]] = {}
    for option, *answers in zip(options.tolist(), *(own.answers for own in chosen), strict=True):
        found.setdefault(tuple(answers), set()).add(option)
    table = np.full([len(own.question.get("criteria", YES_NO)) for own in chosen], UNDECIDED)
    for place, own in found.items():
        table[place] = own.pop() if len(own) == 1 else UNDECIDED
    return table


def _filled(canonical: Canonical, values: Mapping[str, int]) -> tuple[str, Question]:
    question: dict[str, Any] = canonical.question | {
        "instructions": canonical.question["instructions"].format(**values)
    }
    return canonical.task, validate_request({"state": "", "questions": {"q": question}}).questions["q"]
