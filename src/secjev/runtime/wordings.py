"""Familiarity without a probe: a version 1 checkpoint and a decoder list the words of their questions.

The test is lexical and errs towards "no": a question is familiar when it has a trained task's type and option
count, uses almost no word that the task never used, and shares most of its words with one trained wording.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from secjev.checkpoint.format import TrainedTask
from secjev.encoding.render import key_words
from secjev.protocol.request import Question

Words = frozenset[str]

_WORD = re.compile(r"[^\W\d_]+")
_FILLER = frozenset(
    """
    a an the this that these those it its is are was were be been do does did has have had there here of in
    on to for by with at as from any some s please whether if me tell given following above below
    """.split()  # noqa: SIM905
)
_NEGATIONS = frozenset({"no", "not", "t", "never", "none", "without", "free"})
_MOST_WORDINGS = 500
_MIN_OVERLAP = 0.6
_MAX_NEW_WORDS = 0.1
_MAX_NEW_OPTION_WORDS = 0.34


def _words(value: Any) -> Words:
    text = value if isinstance(value, str) else json.dumps(value or "", ensure_ascii=False)
    return frozenset(w.removesuffix("s") for w in _WORD.findall(key_words(text).lower()) if w not in _FILLER)


def _option_words(question: Question) -> Words:
    return frozenset().union(*(_words(text) for option in question.options for text in option[1:]))


def with_wordings(task: TrainedTask, questions: Sequence[Question]) -> TrainedTask:
    """`task` with the words of its most frequent wordings."""
    counts = Counter(" ".join(sorted(_words(question.instructions))) for question in questions)
    wordings = sorted(wording for wording, _ in counts.most_common(_MOST_WORDINGS))
    return replace(task, wordings=wordings, option_words=" ".join(sorted(set().union(*map(_option_words, questions)))))


class KnownWordings:
    def __init__(self, tasks: Mapping[str, TrainedTask]) -> None:
        self._tasks = list(tasks.values())
        self._cached_match = lru_cache(maxsize=1_024)(self._match)

    def knows(self, question: Question) -> bool:
        words = _words(question.instructions)
        return self._cached_match(question.type, len(question.options), words, _option_words(question))

    def _match(self, kind: str, option_count: int, words: Words, option_words: Words) -> bool:
        for task in self._tasks:
            if not task.wordings or task.type != kind or option_count not in task.option_counts:
                continue
            wordings = [frozenset(wording.split()) for wording in task.wordings]
            if (
                len(words.difference(*wordings)) <= _MAX_NEW_WORDS * len(words)
                and len(option_words.difference(task.option_words.split(), words))
                <= _MAX_NEW_OPTION_WORDS * len(option_words)
                and any(_close(words, wording) for wording in wordings)
            ):
                return True
        return False


def _close(words: Words, wording: Words) -> bool:
    same_polarity = bool(words & _NEGATIONS) == bool(wording & _NEGATIONS)
    return same_polarity and len(words & wording) >= _MIN_OVERLAP * len(words | wording)
