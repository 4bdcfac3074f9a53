"""What a record's tokens are to each other, and what its numbers are worth.

Matching names, finding a value's key and comparing numbers take a transformer millions of examples to learn from
token ids alone. They follow from the syntax, so the network is told: traits are added to a token's embedding, and
each attention head has a learned bias for each relation. Nothing here knows any question or policy.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.hidden.invisible import LINE_MARK
from secjev.encoding.layout import Tokens
from secjev.encoding.render import KEY, MARK, ROLES

RELATIONS = ("same_word", "same_phrase", "same_container", "key_above", "under_key", "at_most", "greater", "earlier")

# A number's size is written as how far it has come along each stretch between these.
_KNOTS = np.array(
    [
        *(0, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.4, 1.7, 2, 2.5, *range(3, 13)),
        *(14, 17, 20, 25, 32, 40, 50, 60, 75, 100, 130, 170, 220, 300, 400, 600, 1e3, 1.5e3, 3e3, 1e4, 3e4, 1e5, 1e6),
        *(1e8, 1e12),
    ],
    np.float32,
)
_STRETCHES = np.diff(_KNOTS)
_STRETCH_WEIGHT = 0.4  # many are set at once
_OCCURRENCES, _DEPTHS = 3, 5
TRAITS = len(_STRETCHES) + 2 + _OCCURRENCES + _DEPTHS

_NUMBER = re.compile(r"-?\d{1,30}(?:\.\d+)?(?:e[-+]?\d\d?)?", re.ASCII)
_NUMBER_IN_TEXT = re.compile(r"(\d{1,30})(?:-?(?:s|secs?|seconds?|x))?", re.ASCII)
_NUMBER_WORDS = {
    word: value
    for value, word in enumerate("two three four five six seven eight nine ten eleven twelve".split(), 2)  # noqa: SIM905
}
_LONGEST_NUMBER = 24  # tokens
_JOINERS = frozenset("-_")
_PHRASE_ENDS = frozenset((".", ";", "?", "!", LINE_MARK))


@dataclass(frozen=True)
class Structure:
    """Arrays by token. Words, phrases and containers are named by the index of their first token."""

    index: NDArray[np.int16]
    start: NDArray[np.int16]  # of the token's word
    spelling: NDArray[np.int16]  # equal for equal words
    phrase: NDArray[np.int16]  # a sentence, or a key, or a short value
    container: NDArray[np.int16]  # an object or an array
    reach: NDArray[np.int16]  # for a key, where its value ends
    occurrence: NDArray[np.int16]  # for a state word's first token: 1 the first time that it occurs, 2 the second...
    depth: NDArray[np.int16]
    value: NDArray[np.float32]  # NaN where the token is no part of a number

    def __getitem__(self, part: slice) -> "Structure":
        return Structure(*(getattr(self, field.name)[part] for field in fields(self)))

    def traits(self) -> NDArray[np.float32]:
        """[token, TRAITS]."""
        traits = np.zeros((len(self.index), TRAITS), np.float32)
        numbers = np.flatnonzero(self.value == self.value)
        sizes = np.abs(self.value[numbers, None])
        stretches = len(_STRETCHES)
        traits[numbers, :stretches] = _STRETCH_WEIGHT * np.clip((sizes - _KNOTS[:-1]) / _STRETCHES, 0, 1)
        traits[numbers, stretches + (self.value[numbers] < 0)] = 1
        words = np.flatnonzero(self.occurrence)
        traits[words, stretches + 1 + np.minimum(self.occurrence[words], _OCCURRENCES)] = 1
        traits[np.arange(len(traits)), TRAITS - _DEPTHS + np.minimum(self.depth, _DEPTHS - 1)] = 1
        return traits

    def relations(self, seen: "Structure") -> NDArray[np.bool_]:
        """[relation, token here, token of `seen`]: what the second token is to the first."""
        index, earlier = self.index[:, None], seen.index < self.index[:, None]
        return np.stack(
            [
                (seen.spelling == self.spelling[:, None]) & (seen.start != self.start[:, None]),
                seen.phrase == self.phrase[:, None],
                seen.container == self.container[:, None],
                earlier & (index < seen.reach),
                ~earlier & (seen.index < self.reach[:, None]),
                seen.value <= self.value[:, None],
                seen.value > self.value[:, None],
                earlier,
            ]
        )


def read_structure(state: Tokens, row: Tokens, spelling_of: Callable[[int], str]) -> Structure:
    """The structure of a state's one block, followed by that of a question row."""
    parts = [state, row]
    tokens = [spelling_of(id_) for part in parts for id_ in part.ids.tolist()]
    roles = [kind % ROLES for part in parts for kind in part.kinds.tolist()]
    reader = _Reader(len(state))
    for role, run in groupby(zip(roles, tokens, strict=True), lambda pair: pair[0]):
        texts = tuple([token for _, token in run])
        if role == MARK:
            for text in texts:
                reader.mark(text)
        else:
            reader.text(texts, role == KEY)
    start, spelling, phrase, container, reach, occurrence, depth = np.array(reader.rows, np.int16).T.copy()
    index, values = np.arange(len(tokens), dtype=np.int16), np.array(reader.values).clip(-1e30, 1e30)
    return Structure(index, start, spelling, phrase, container, reach, occurrence, depth, values.astype(np.float32))


class _Reader:
    _REACH = 4

    def __init__(self, state_tokens: int) -> None:
        self.rows: list[list[int]] = []
        self.values: list[float] = []
        self._state_tokens = state_tokens
        self._containers = [0]
        self._keys: list[list[list[int]]] = [[]]  # at each depth, the rows of the key whose value is being read
        self._spellings: dict[str, int] = {}
        self._seen: Counter[str] = Counter()

    def mark(self, text: str) -> None:
        here = len(self.rows)
        if text in ("{", "["):
            self._containers.append(here)
            self._keys.append([])
        elif text.startswith("[") and len(text) > 1:  # the marker of a block, a stem or an option
            self._containers = [here]
        self.rows.append([here, here, here, self._containers[-1], 0, 0, len(self._containers) - 1])
        self.values.append(np.nan)
        if text in ("}", "]"):
            self._end_key()
            self._containers.pop()
            self._keys.pop()

    def _end_key(self) -> None:
        for row in self._keys[-1]:
            row[self._REACH] = len(self.rows)

    def text(self, tokens: tuple[str, ...], is_key: bool) -> None:
        if is_key:
            self._end_key()
        first = phrase = len(self.rows)
        container, depth = self._containers[-1], len(self._containers) - 1
        for word, size, value in _words(tokens):
            here = len(self.rows)
            spelling = self._spellings.setdefault(word, here) if word[-1].isalnum() else here
            self._seen[word] += here < self._state_tokens
            for piece in range(size):
                occurrence = self._seen[word] if not piece and here < self._state_tokens else 0
                self.rows.append([here, spelling, phrase, container, 0, occurrence, depth])
            self.values += [value] * size
            if word in _PHRASE_ENDS:
                phrase = len(self.rows)
        if is_key:
            self._keys[-1] = self.rows[first:]


@lru_cache(maxsize=4_096)  # keys, short values and questions recur
def _words(tokens: tuple[str, ...]) -> list[tuple[str, int, float]]:
    """Each word, its number of tokens and its value. Only a text that is all one number can be a fraction."""
    if len(tokens) <= _LONGEST_NUMBER and _NUMBER.fullmatch(whole := _joined(tokens)):
        return [(whole, len(tokens), float(whole))]
    words: list[list[str]] = []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        joins = token in _JOINERS and before[-1:].isalnum() and after[:1].isalnum()
        if words and (joins or token.startswith("##") or (before in _JOINERS and len(words[-1]) > 1)):
            words[-1].append(token)
        else:
            words.append([token])
    texts = ("".join(token.removeprefix("##") for token in word) for word in words)
    return [(text, len(word), _value(text)) for text, word in zip(texts, words, strict=True)]


def _joined(tokens: tuple[str, ...]) -> str:
    """The tokens as one text, with a space wherever two words must have stood apart."""
    text = ""
    for token in tokens:
        text += (
            token[2:] if token.startswith("##") else f" {token}" if text[-1:].isalnum() and token.isalnum() else token
        )
    return text


def _value(word: str) -> float:
    if word[0].isdigit():
        return float(number[1]) if (number := _NUMBER_IN_TEXT.fullmatch(word)) else np.nan
    return _NUMBER_WORDS.get(word, np.nan)
