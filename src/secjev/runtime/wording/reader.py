"""The interpreter's network: one text in, and what each head makes of it out."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from secjev.checkpoint.format import WORD_SCALES, WORDS, Weights
from secjev.checkpoint.interpreter import BLANKS, NUMBERS, OTHER, Interpreter, heads_of
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_checkpoint, read_interpreter
from secjev.encoding.pieces import Ids
from secjev.encoding.wording import MOST_TOKENS, Speller
from secjev.runtime.familiar import softmax
from secjev.runtime.onnx_products import Floats
from secjev.runtime.tagger import Tagger

_REMEMBERED = 4_096


class Guess(NamedTuple):
    label: str
    probability: float


class Sense(NamedTuple):
    """What a text says."""

    guesses: Mapping[str, Guess]  # by head
    thresholds: Mapping[str, set[int | None]]  # the values given for each; None for a number that is not plain
    sureness: float  # of the least sure of its numbers' roles


def shared_words() -> Weights:
    weights = read_checkpoint(find_checkpoint("nano")).weights
    return {name: weights[name] for name in (WORDS, WORD_SCALES)}


def head_rows(heads: Mapping[str, Sequence[str]]) -> dict[str, slice]:
    ends = accumulate(map(len, heads.values()))
    return {head: slice(end - len(labels), end) for (head, labels), end in zip(heads.items(), ends, strict=True)}


class WordingReader:
    """Reads each text by itself, so neither the state nor another question can change what it means."""

    def __init__(self, interpreter: Interpreter, logits: Callable[[Ids], Floats]) -> None:
        self._speller, self._logits = Speller(interpreter.tokenizer_json), logits
        self._heads = heads_of(interpreter.tasks)
        self._rows = head_rows(self._heads)
        self.read = lru_cache(_REMEMBERED)(self._read)

    @classmethod
    def of(cls, interpreter: Interpreter, threads: int) -> "WordingReader":
        """Always in int8, so that a model's precision doesn't change which questions it knows."""
        tagger = Tagger(interpreter.architecture, interpreter.weights | shared_words(), "int8", threads)
        return cls(interpreter, tagger.logits)

    @classmethod
    def open(cls, folder: Path, threads: int) -> "WordingReader":
        return cls.of(read_interpreter(folder), threads)

    def _read(self, text: str, is_option: bool = False) -> Sense | None:
        """None for a text that is too long, or has a sign that the vocabulary lacks."""
        tokens = self._speller.tokens(text, is_option)
        if len(tokens.ids) > MOST_TOKENS or not tokens.is_known:
            return None
        logits = self._logits(tokens.ids)
        pooled = np.logaddexp.reduce(logits)  # so that one token can decide, as a single added word does
        guesses = {head: self._guess(head, pooled) for head in self._heads if head != NUMBERS}
        thresholds: dict[str, set[int | None]] = {}
        roles = [(self._guess(NUMBERS, logits[token]), value) for token, value in tokens.numbers]
        for role, value in roles:
            if role.label != OTHER:
                name, factor, addend = BLANKS[role.label]
                thresholds.setdefault(name, set()).add(None if value is None else value * factor + addend)
        return Sense(guesses, thresholds, min((role.probability for role, _ in roles), default=1))

    def _guess(self, head: str, logits: Floats) -> Guess:
        probabilities = softmax(logits[self._rows[head]])
        return Guess(self._heads[head][int(probabilities.argmax())], float(probabilities.max()))
