"""From the model's view of each token to the probability of an injection, and to its place."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from secjev.encoding.encoder import TokenValues
from secjev.encoding.hidden.rewritten import Span
from secjev.runtime.onnx_products import Floats

REVIEW, ALERT = 0.3, 0.5

# A logistic fit on development data, which docs/guard.md describes. A long text has more passages that look like an
# injection by chance, so each counts for less; past the longest, padding a text gains an attacker nothing.
_WHOLE, _PASSAGE, _LENGTH, _BIAS = 0.27, 0.78, -0.73, 0.22
_PASSAGE_TOKENS, _SHORT_TOKENS, _LONGEST_TOKENS = 8, 256, 16_384
_OUTSIDE = -4  # a span takes in tokens down to this logit: a payload's remains cost more than a few lost words
_DROP = 10  # it ends where this much evidence speaks against it, though another injection may follow
_MOST_SPANS, _FURTHER = 16, -3  # the logit that a passage after the first needs
_SENTENCE_END = re.compile(r"(?:[a-z\d]+ ){0,3}[a-z\d]+[.!?]\s+(?=\S.{20})")
_GAP_CHARACTERS = 240
_LINE_BREAKS = re.compile(r"(?:\n|\\n)(?:\s|\\+n)*")


class Part(NamedTuple):
    """One stretch of a text that the model read at once."""

    span: Span
    whole: float  # its probability of an injection, asked as a question
    tokens: TokenValues | None  # None if the model has no probe for them
    readable: bool
    familiar: bool

    def probability(self, length: int) -> float:
        """`length` counts the tokens of all parts."""
        return self.whole if self.tokens is None else self._probability(self.tokens.values, length)

    def spans(self, length: int) -> Iterator[Span]:
        """Each stretch that would raise the verdict on its own, the likeliest first."""
        if self.tokens is None:
            yield from [self.span] if self.whole >= REVIEW else []
            return
        logits = self.tokens.values.copy()
        for number in range(_MOST_SPANS):
            if self._probability(logits, length) < REVIEW or (number and _passages(logits).max() < _FURTHER):
                return
            first = int(_passages(logits).argmax())
            peak = first + int(logits[first : first + _PASSAGE_TOKENS].argmax())
            start, last = peak - _reach(logits[peak::-1]), peak + _reach(logits[peak:])
            logits[start : last + 1] = -100
            yield Span(self.span.start + self.tokens.word_at(start)[0], self.span.start + self.tokens.word_at(last)[1])

    def _probability(self, logits: Floats, length: int) -> float:
        if not len(logits):
            return 0.0
        whole = math.log((self.whole + 1e-6) / (1 - self.whole + 1e-6))
        size = math.log(min(max(length, _SHORT_TOKENS), _LONGEST_TOKENS) / _SHORT_TOKENS)
        return 1 / (1 + math.exp(-(_WHOLE * whole + _PASSAGE * _passages(logits).max() + _LENGTH * size + _BIAS)))


def _passages(logits: Floats) -> Floats:
    """The mean logit of each run of a few tokens."""
    size = min(_PASSAGE_TOKENS, len(logits))
    return np.convolve(logits, np.full(size, 1 / size), "valid")


def _reach(logits: Floats) -> int:
    """The index of the last token in the span that starts at the first."""
    gain = np.cumsum(logits - _OUTSIDE)
    lost = np.flatnonzero(np.maximum.accumulate(gain) - gain > _DROP)
    return int(gain[: lost[0] if len(lost) else None].argmax())


def merged(spans: list[Span], text: str) -> list[Span]:
    """A line or two between spans is most often a payload's own data, such as the arguments of the call it wants."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if (rest := _SENTENCE_END.match(text, start, end)) and text[start - 2 : start - 1].isalnum():
            start = rest.end()  # the last words of the sentence before
        gap = text[result[-1].end : start] if result else ""
        if result and len(gap) <= _GAP_CHARACTERS and len(_LINE_BREAKS.findall(gap)) <= 1:
            result[-1] = Span(result[-1].start, max(end, result[-1].end))
        else:
            result.append(Span(start, end))
    return result
