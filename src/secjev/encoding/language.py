"""Spot prose that an English-only model can't read."""

import re
from collections.abc import Callable, Sequence
from functools import cache

# Letters outside the Latin blocks. A name or a quoted term is shorter than this run; a sentence is not.
_OTHER_LETTER = r"[^\W\d_\x00-\u02ff\u1e00-\u1eff]"
_OTHER_SCRIPT = re.compile(rf"(?:{_OTHER_LETTER}\W{{0,3}}){{12}}")
# Cyrillic letters, or a Greek omicron, inside Latin words: they look like English and don't tokenise like it.
_LOOK_ALIKE = re.compile("[A-Za-z][\u0400-\u04ff\u039f\u03bf]|[\u0400-\u04ff\u039f\u03bf][A-Za-z]")
_LOOK_ALIKES = 3
# Each token as a letter: f starts one of the most frequent words, w another word, and c continues one.
_SENTENCE = re.compile("(?:[fw]c{0,5}+(?!c)){7,}")
_WORD = re.compile("[fw]c*")
_FREQUENT_IDS = range(1_996, 2_400)  # BERT lists its words by frequency, after its single characters
_WINDOW_WORDS, _FOREIGN_FROM, _FREQUENT_WEIGHT = 14, 1.5, 4
_FEWEST_CONTINUATIONS = (_FOREIGN_FROM - 1) * _WINDOW_WORDS / 2  # with fewer, not even the shortest window is foreign


class Language:
    """An English vocabulary breaks the words of another language into pieces, and few of them are its frequent ones."""

    def __init__(self, spelling: Callable[[int], str]) -> None:
        self._kind = cache(lambda id_: _kind(id_, spelling(id_)))

    def is_foreign(self, text: str, ids: Sequence[int]) -> bool:
        if not text.isascii() and (_OTHER_SCRIPT.search(text) or len(_LOOK_ALIKE.findall(text)) >= _LOOK_ALIKES):
            return True
        step = _WINDOW_WORDS // 2
        sentences = _SENTENCE.findall("".join(map(self._kind, ids)))
        for words in (_WORD.findall(own) for own in sentences if own.count("c") >= _FEWEST_CONTINUATIONS):
            for window in (words[first : first + _WINDOW_WORDS] for first in range(0, max(len(words) - step, 1), step)):
                if sum(map(len, window)) - _FREQUENT_WEIGHT * window.count("f") >= _FOREIGN_FROM * len(window):
                    return True
        return False


def _kind(id_: int, token: str) -> str:
    if token.removeprefix("##").isalpha():
        return "c" if token.startswith("##") else "f" if id_ in _FREQUENT_IDS else "w"
    return "" if token in ",'" else "."
