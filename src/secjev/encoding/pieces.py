"""lookout's input: uncovered text as the pieces of a multilingual vocabulary."""

import re
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Ids = NDArray[np.int32]

START, LINE, UNKNOWN = 0, 2, 3  # the base's start and end tokens serve as a window's start and as a line break

_CACHED_WORDS = 2**16
_WORD = re.compile(r"\n\s*|\S{1,256}")
# Code and data glue words together. A part starts at each word after punctuation, and at each hump of camel case.
_PART_START = re.compile(
    r"(?:(?<=[\">\[\u00ab\u201c\u201e])|(?<=(?<!\w)'))(?=[^\W\d_])"
    r"|(?<=[!#-&(-,./:-@\\-`{-~])(?=[^\W\d_]{3})|(?<=[a-z]-)(?=[a-z]{3,}-)"
    r"|(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[\u3002\u3001,])(?=[^\x00-\x7f])"
)
_MIXED_CASE = re.compile("[a-z][A-Z]")
_REPEATS = re.compile(r"(\D)\1{3,}|(\d{4})\d+")


class _Word(NamedTuple):
    ids: list[int]
    spans: list[tuple[int, int]]  # for each id, its part of the word


class Pieces:
    """Texts repeat their words, so each word's pieces are remembered."""

    def __init__(self, tokenizer_json: str) -> None:
        self._tokenize = Tokenizer.from_str(tokenizer_json).model.tokenize
        self._word = lru_cache(_CACHED_WORDS)(self._split)

    def ids(self, text: str) -> Ids:
        return np.fromiter(chain.from_iterable([word.ids for word in map(self._word, _WORD.findall(text))]), np.int32)

    def spans(self, text: str) -> NDArray[np.int64]:
        """[id, 2]: where in `text` each id's word, or its part of a word, starts and ends."""
        places = [(word.start(), self._word(word[0]).spans) for word in _WORD.finditer(text)]
        flat = (at + bound for at, spans in places for span in spans for bound in span)
        return np.fromiter(flat, np.int64).reshape(-1, 2)

    def _split(self, word: str) -> _Word:
        if word[0] == "\n":
            return _Word([LINE], [(0, 1)])
        result, start = _Word([], []), 0
        for part in _PART_START.split(word):
            # Shouting and mixed case would fall into pieces that mean nothing. Short capitals are abbreviations.
            usual = part[1:].islower() or (sum(map(str.isupper, part)) <= 2 and not _MIXED_CASE.search(part))
            plain = part if usual else part.lower()
            for token in self._tokenize("\u2581" + _REPEATS.sub(r"\1\1\2", plain)):
                # A run of unknown letters is one token. As several, it weighs as much as the prose that it may be.
                count = len(token.value) if token.id == UNKNOWN else 1
                result.ids.extend([token.id if token.id > UNKNOWN else UNKNOWN] * count)
                result.spans.extend([(start, start + len(part))] * count)
            start += len(part)
        return result
