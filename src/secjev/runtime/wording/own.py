"""The wordings of a task that no pack has, for which a checkpoint lists the words of each trained question.

A question has to hold all the words of one trained wording, add only words of the task's other wordings, and add
none that negates, counts or compares.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from secjev.checkpoint.format import TrainedTask
from secjev.encoding.render import key_words
from secjev.encoding.wording import as_text
from secjev.protocol.request import Question

Words = frozenset[str]

_WORD, _NUMBER = re.compile(r"[^\W\d_]+"), re.compile(r"\d+")
_FILLER = frozenset(
    """
    a an the this that these those it its is are was were be been do does did has have had there here of in
    on to for by with at as from any some s please whether if me tell given following above below
    """.split()  # noqa: SIM905
)
_OPERATORS = frozenset(
    word.removesuffix("s")
    for word in """
    no not t never none nothing without free unless except all every each only both most least more less fewer than
    exactly one two over under before after and or
    """.split()  # noqa: SIM905
)
MOST_WORDINGS = 500
_MOST_NUMBERS = 8  # a task with more has learned to read its numbers
_MAX_NEW_OPTION_WORDS = 0.34


def _words(value: Any) -> Words:
    return frozenset(w.removesuffix("s") for w in _WORD.findall(key_words(as_text(value)).lower()) if w not in _FILLER)


def _numbers(question: Question) -> Words:
    return frozenset(_NUMBER.findall(as_text(question.instructions)))


def _option_words(question: Question) -> Words:
    return frozenset().union(*(_words(text) for option in question.options for text in option[1:]))


def with_wordings(task: TrainedTask, questions: Sequence[Question]) -> TrainedTask:
    """`task` with the words of its most frequent wordings."""
    counts = Counter(" ".join(sorted(_words(question.instructions))) for question in questions)
    numbers = sorted(set().union(*map(_numbers, questions)))
    return replace(
        task,
        wordings=sorted(wording for wording, _ in counts.most_common(MOST_WORDINGS)),
        option_words=" ".join(sorted(set().union(*map(_option_words, questions)))),
        numbers=numbers if len(numbers) <= _MOST_NUMBERS else None,
    )


class KnownWordings:
    def __init__(self, tasks: Mapping[str, TrainedTask]) -> None:
        self._tasks = {key: task for key, task in tasks.items() if task.wordings}
        self._cached_tasks = lru_cache(maxsize=1_024)(self._matching)

    def knows(self, question: Question, task: str | None = None) -> bool:
        """Whether it is a wording of that task, or of any."""
        if not self._tasks:
            return False
        words = _words(question.instructions), _numbers(question), _option_words(question)
        found = self._cached_tasks(question.type, len(question.options), *words)
        return task in found if task else bool(found)

    def _matching(self, kind: str, option_count: int, words: Words, numbers: Words, option_words: Words) -> list[str]:
        found = []
        for key, task in self._tasks.items():
            wordings = [frozenset(wording.split()) for wording in task.wordings]
            new_option_words = option_words.difference(task.option_words.split(), words) if task.option_words else ()
            if (
                task.type == kind
                and option_count in task.option_counts
                and (task.numbers is None or numbers.issubset(task.numbers))
                and not words.difference(*wordings)
                and len(new_option_words) <= _MAX_NEW_OPTION_WORDS * len(option_words)
                and any(wording <= words and not (words - wording) & _OPERATORS for wording in wordings)
            ):
                found.append(key)
        return found
