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
# Each token as a letter: w starts a word, c continues one, p is a comma or an apostrophe, and . is anything else.
_SENTENCE = re.compile("(?:wc{0,5}+(?!c)p?){6,}")
_WINDOW_WORDS, _PIECES_PER_WORD, _SPLIT_SHARE = 12, 1.8, 0.55


class Language:
    """An English vocabulary has most English words whole, and breaks those of other languages into pieces."""

    def __init__(self, spelling: Callable[[int], str]) -> None:
        self._kind = cache(lambda id_: _kind(spelling(id_)))

    def is_foreign(self, text: str, ids: Sequence[int]) -> bool:
        if not text.isascii() and (_OTHER_SCRIPT.search(text) or len(_LOOK_ALIKE.findall(text)) >= _LOOK_ALIKES):
            return True
        for sentence in _SENTENCE.findall("".join(map(self._kind, ids))):
            words = sentence.replace("p", "").split("w")[1:]  # of each, its further pieces
            for first in range(0, max(len(words) - _WINDOW_WORDS // 2, 1), _WINDOW_WORDS // 2):
                window = words[first : first + _WINDOW_WORDS]
                pieces, split = len(window) + sum(map(len, window)), sum(map(bool, window))
                if pieces >= _PIECES_PER_WORD * len(window) and split >= _SPLIT_SHARE * len(window):
                    return True
        return False


def _kind(token: str) -> str:
    if token.removeprefix("##").isalpha():
        return "c" if token.startswith("##") else "w"
    return "p" if token in ",'" else "."
