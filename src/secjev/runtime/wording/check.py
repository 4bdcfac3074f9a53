"""Which trained task a question's words ask. Only a pack's question in new words needs the interpreter."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from secjev.checkpoint.format import TrainedTask
from secjev.checkpoint.interpreter import tasks_from_config, thresholds_from_config
from secjev.checkpoint.sources import INTERPRETER
from secjev.checkpoint.store import read_config
from secjev.encoding.wording import plain
from secjev.protocol.request import Question
from secjev.runtime.lazy import Lazy
from secjev.runtime.wording.asked import DIGITS, Asked, Match
from secjev.runtime.wording.own import KnownWordings
from secjev.runtime.wording.reader import WordingReader
from secjev.runtime.wording.restate import Restater

_CACHED = 1_024
_BLANK = re.compile(r"\{(\w+)\}")


@cache
def bundled_reader() -> Lazy[WordingReader]:
    """One for all models of a process, since it knows nothing of them."""
    return Lazy(lambda: WordingReader.open(INTERPRETER, 1))


class WordingCheck:
    def __init__(self, tasks: Mapping[str, TrainedTask]) -> None:
        config, self._tasks, self._own = read_config(INTERPRETER), tasks, KnownWordings(tasks)
        self._thresholds = thresholds_from_config(config["thresholds"])
        described = tasks_from_config(config["tasks"])
        self._of_packs = {key: own for key, own in described.items() if key in tasks and not tasks[key].wordings}
        self._canonical = {
            plain(_BLANK.sub("#", text)): (own.task, _BLANK.findall(text))
            for task in self._of_packs.values()
            for own in task.canonical
            if own.task in self._of_packs and (text := own.question["instructions"])
        }
        self._sure, self._reader = config["sure"], bundled_reader()
        self._verbatim = lru_cache(_CACHED)(self._find_verbatim)
        self._restatements = lru_cache(_CACHED)(self._restate)

    def warm_up(self) -> None:
        if self._of_packs:
            self._reader()

    def match(self, key: str, question: Question, state: Any) -> Match | None:
        """The question as this task's, if the model was trained on these very words."""
        if key in self._of_packs:
            is_known = (asked := Asked.of(question, state)) is not None and key in self._verbatim(asked)
        else:
            is_known = not self._tasks[key].wordings or self._own.knows(question, key)
        return Match(key, [option.key for option in question.options]) if is_known else None

    def restatements(self, question: Question, state: Any) -> Sequence[Match]:
        """For a question in other words: each pack's task that it may mean."""
        asked = Asked.of(question, state) if self._of_packs else None
        return self._restatements(asked) if asked and not (self._verbatim(asked) or self._own.knows(question)) else ()

    def _find_verbatim(self, asked: Asked) -> list[str]:
        digest, words = asked.digest(), plain(asked.instructions)
        found = [key for key in self._of_packs if digest in self._tasks[key].verbatim]
        key, blanks = self._canonical.get(DIGITS.sub("#", words), ("", ()))
        if (task := self._of_packs.get(key)) is None or task.type != asked.type or (task.conditions and asked.policy):
            return found
        numbers = zip((self._thresholds[name] for name in blanks), map(int, DIGITS.findall(words)), strict=False)
        is_taught = "#" not in words and all(own.was_taught(number) for own, number in numbers)
        has_its_options = len(asked.options) == len(task.classes) and all(
            own.key in task.classes and own.description in (task.classes[own.key], *[""] * (task.type != "score"))
            for own in asked.options
        )
        return [*found, key] if is_taught and has_its_options else found

    def _restate(self, asked: Asked) -> Sequence[Match]:
        fitting = {
            key: task
            for key, task in self._of_packs.items()
            if task.type == asked.type and (task.conditions or len(task.classes) == len(asked.options))
        }
        if not fitting:
            return ()
        restater = Restater(self._reader(), self._thresholds, self._sure)
        return restater.matches(asked, fitting)
