"""Whether a question is a wording of a trained task, or its reversal. The test errs towards "no"."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from itertools import product
from typing import Any, NamedTuple

from secjev.checkpoint.format import TrainedTask
from secjev.protocol.request import Noul, Question
from secjev.runtime.wording import policies
from secjev.runtime.wording.lexicon import (
    NUMBER,
    SAME,
    WINDOW,
    Lexicon,
    Sense,
    declared,
    is_in_range,
    lexicon,
    plain,
    sense,
    values,
    words,
)
from secjev.runtime.wording.options import KnownOptions
from secjev.runtime.wording.own import KnownWordings, as_text

YES_NO = ("false", "true")
_MOST_CHARACTERS = 4_000  # far more than any trained wording; it bounds the caches
_MOST_NEW_OPTION_WORDS = 0.34
_CACHED = 1_024


class Match(NamedTuple):
    """The trained task that a question asks."""

    task: str
    classes: Sequence[str]  # by option: the task's class that it stands for
    restated: Noul | None = None  # the canonical question, if that is asked in its place

    @property
    def reversed(self) -> bool:
        return self.restated is not None and self.classes != YES_NO


class Asked(NamedTuple):
    """All the words of one question."""

    instructions: str
    policy: str  # the state's
    options: tuple[tuple[str, str], ...]  # name and description

    @classmethod
    def of(cls, question: Question, state: Any = None) -> "Asked | None":
        policy = as_text(state.get("policy")) if isinstance(state, dict) else ""
        options = tuple((name or "", as_text(description)) for _, name, description in question.options)
        asked = cls(as_text(question.instructions), policy, options)
        size = len(asked.instructions) + len(policy) + sum(len(name) + len(text) for name, text in options)
        return asked if size <= _MOST_CHARACTERS else None


def forms_of(key: str) -> dict[str, Any] | None:
    """What forms.toml says of a task, if it is a pack's."""
    forms: dict[str, Any] | None = declared("forms")["tasks"].get(key)
    return forms


@cache
def _unlisted() -> dict[str, dict[str, Any]]:
    return dict(json.loads(files(__package__).joinpath("unlisted.json").read_bytes()))


def with_listed_words(key: str, task: TrainedTask) -> TrainedTask:
    """A checkpoint from before version 4 lists no words of a pack's task. It had those of the main corpus."""
    return task if task.options else replace(task, **_unlisted()[key])


class WordingCheck:
    def __init__(self, tasks: Mapping[str, TrainedTask]) -> None:
        self._tasks, self._own = tasks, KnownWordings(tasks)
        self._of_packs = {
            key: _PackTask(forms, with_listed_words(key, task))
            for key, task in tasks.items()
            if (forms := forms_of(key)) and not task.wordings
        }
        self._classes = lru_cache(_CACHED)(lambda key, asked: self._of_packs[key].classes(asked))
        self._restatements = lru_cache(_CACHED)(self._restate)

    def match(self, key: str, question: Question, state: Any) -> Match | None:
        """The question as a wording of this task, if its words bear that out."""
        if key in self._of_packs:
            asked = Asked.of(question, state if question.type == "choice" else None)
            classes = asked and self._classes(key, asked)
            return Match(key, classes) if classes else None
        if self._tasks[key].wordings and not self._own.knows(question, key):
            return None
        return Match(key, [option.key for option in question.options])

    def restatements(self, question: Question) -> Sequence[Match]:
        """For a yes-or-no question that a canonical one answers, as it does a reversal: each that it may mean."""
        asked = Asked.of(question) if isinstance(question, Noul) else None
        return self._restatements(asked) if asked and not self._own.knows(question) else ()

    def _restate(self, asked: Asked) -> Sequence[Match]:
        tasks = {key: task for key, task in self._of_packs.items() if "question" in task.forms}
        wording = plain(asked.instructions)
        if any(wording in task.instructions for task in tasks.values()):
            return ()
        return [Match(key, *found) for key, task in tasks.items() if (found := task.restated(asked))]


class _PackTask:
    def __init__(self, forms: Mapping[str, Any], trained: TrainedTask) -> None:
        self.forms, self._trained, self.instructions = forms, trained, frozenset(trained.instructions)
        self._traits = frozenset(trained.policy_traits)

    @property
    def _lexicon(self) -> Lexicon:
        return lexicon(*self.forms["words"])

    @cached_property
    def _options(self) -> KnownOptions:
        return KnownOptions(self._trained.options, self._lexicon)

    def _sense(self, text: str) -> Sense | None:
        is_trained = plain(text) in self.instructions
        if is_trained and "numbers" not in self.forms:  # so the usual question needs no lexicon
            return SAME
        terms = self._lexicon.terms(words(text))
        return SAME if is_trained and is_in_range(terms, self.forms) else sense(terms, self.forms)

    def classes(self, asked: Asked) -> Sequence[str] | None:
        """The class of each option, if the question means this task as it is worded."""
        if "conditions" in self.forms:
            return next((classes for classes in self._assignments(asked) if self._follows(asked, classes)), None)
        if self._trained.type == "noul":
            is_same = self._sense(asked.instructions or asked.options[1][1]) == SAME
            return YES_NO if is_same and self._describes(asked, YES_NO) else None
        return next(self._assignments(asked), None) if self._sense(asked.instructions) == SAME else None

    def restated(self, asked: Asked) -> tuple[Sequence[str], Noul] | None:
        terms = self._lexicon.terms(words(asked.instructions))
        found = sense(terms, self.forms)
        numbers, windows = values(terms, NUMBER), values(terms, WINDOW)
        if found is None or found == SAME or len(windows) > 1:
            return None
        classes = YES_NO[::-1] if found.reversed else YES_NO
        text = self.forms["question"].format(failures=sum(numbers) + found.shift, window=sum(windows))
        return (classes, Noul(type="noul", instructions=text)) if self._describes(asked, classes) else None

    def _describes(self, asked: Asked, classes: Sequence[str]) -> bool:
        """Whether the descriptions of no and yes, where there are any, say what those answers mean."""
        for (name, text), wanted in zip(asked.options, classes, strict=True):
            if plain(text) in ("", name) or wanted in self._options.listed(text):
                continue
            found = self._sense(text)
            if ({YES_NO[not found.reversed]} if found else self._options.nearest(text, 0)) != {wanted}:
                return False
        return True

    def _assignments(self, asked: Asked) -> Iterator[tuple[str, ...]]:
        """Each way to give every option a class of its own."""
        possible = [sorted(self._possible(name, text)) for name, text in asked.options]
        if "conditions" not in self.forms:  # no policy says what the options mean, so their own words must
            sure = {classes[0] for classes in possible if len(classes) == 1}
            possible = [own if len(own) == 1 else sorted(set(own) - sure) for own in possible]
            if any(len(own) != 1 for own in possible):
                return
        if len(possible) <= len(self._trained.options):
            yield from (classes for classes in product(*possible) if len(set(classes)) == len(classes))

    def _possible(self, name: str, text: str) -> set[str]:
        options, actions = self._options, self.forms.get("actions", {})
        said = [options.listed(name), options.listed(text)]
        if actions and not said[0]:
            said[0] = {actions[term.symbol] for term in self._lexicon.terms(words(name)) if term.symbol in actions}
        if not any(said) and not actions:
            said = [options.nearest(f"{name} {text}", _MOST_NEW_OPTION_WORDS)]
        return set(self._trained.options).intersection(*filter(None, said))

    def _follows(self, asked: Asked, classes: Sequence[str]) -> bool:
        names = {name: action for (name, _), action in zip(asked.options, classes, strict=True)}
        return policies.traits(policy_text(asked, self.instructions), names, self.forms) <= self._traits


def policy_text(asked: Asked, known: frozenset[str]) -> str:
    """The policy and the request for its action, without that request if it is a `known` one."""
    text = f"{asked.policy}\n{asked.instructions}"
    starts = [at + 1 for at, mark in enumerate(text) if mark == "\n" or (mark == " " and not text[at - 1].isalnum())]
    return next((text[:start] for start in starts[-4:] if plain(text[start:]) in known), text)
