"""The interpreter's network: one text in, and what each head makes of it out."""

from collections.abc import Callable, Collection, Mapping, Sequence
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
from secjev.encoding.wording import MOST_TOKENS, Speller, stems
from secjev.runtime.onnx_products import Floats
from secjev.runtime.tagger import Tagger

_REMEMBERED = 1_024
_NEW_WORD = 1.6  # added to the logit of OTHER for each word that no trained wording of a task has


class Guess(NamedTuple):
    label: str
    probability: float


class Sense(NamedTuple):
    """What a text says."""

    chances: Mapping[str, Mapping[str, float]]  # by head and label
    thresholds: Mapping[str, set[int | None]]  # the values given for each; None for a number that is not plain
    sureness: float  # of the least sure of its numbers' roles

    def guess(self, head: str, taken: Collection[str] = ()) -> Guess:
        return _likeliest({label: chance for label, chance in self.chances[head].items() if label not in taken})


def _likeliest(chances: Mapping[str, float]) -> Guess:
    label = max(chances, key=chances.__getitem__)
    return Guess(label, chances[label] / sum(chances.values()))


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
        self._words = {key: frozenset(words.split()) for key, words in interpreter.words.items()}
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
        words = stems(text)
        for key, known in self._words.items():
            pooled[self._rows[key].start] += _NEW_WORD * len(words - known)
        chances = self._chances(pooled)
        del chances[NUMBERS]
        thresholds: dict[str, set[int | None]] = {}
        roles = [(_likeliest(self._chances(logits[token])[NUMBERS]), value) for token, value in tokens.numbers]
        for role, value in roles:
            if role.label != OTHER:
                name, factor, addend = BLANKS[role.label]
                thresholds.setdefault(name, set()).add(None if value is None else value * factor + addend)
        return Sense(chances, thresholds, min((role.probability for role, _ in roles), default=1))

    def _chances(self, logits: Floats) -> dict[str, dict[str, float]]:
        """A softmax within each head."""
        sums = np.logaddexp.reduceat(logits.astype(np.float64), [rows.start for rows in self._rows.values()])
        chances = np.exp(logits - np.repeat(sums, list(map(len, self._heads.values())))).tolist()
        return {head: dict(zip(self._heads[head], chances[rows], strict=True)) for head, rows in self._rows.items()}
