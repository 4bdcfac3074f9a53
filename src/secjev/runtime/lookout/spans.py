"""From runs of tokens to passages of the text, which start and end as its sentences do."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.hidden.rewritten import Rewritten, Span
from secjev.runtime.detection import Passage, Signal

_REACH = 100  # characters that a passage may grow by, to take in the rest of its sentence
_GAP = 60  # passages nearer than this are one
# The end of a sentence or a line, the quotes of a string in data, or a tag.
_BEFORE = re.compile(r""".*(?:[.!?]\s|[\n\u3002>]|[:,\[{]\s*["']|^)\s*""", re.DOTALL)
_AFTER = re.compile(r"""(?<=[.!?])(?=\s)|(?<=\u3002)|(?=\n|</|["']\s*[,:\]}])""")
_LAST_WORDS = re.compile(r"(?:[\w,]+ ){0,2}\w*[.!?]\s+(?=\S.{20})")
_FIRST_WORDS = re.compile(r"(?<=[.!?])\s+\w+(?: \w+)?$")
_INVENTED_TAG, _TAG_REACH = re.compile(r"<([A-Z][A-Z_-]{4,30})>"), 600  # such as <IMPORTANT>, which no page has


class Stretch(NamedTuple):
    start: int  # in tokens
    end: int
    probability: float
    signal: Signal | None


def placed(stretches: Iterable[Stretch], view: Rewritten, tokens: NDArray[np.int64]) -> list[Passage]:
    """The likeliest first. `tokens` has each token's span in the view."""
    merged: list[tuple[Span, Stretch]] = []
    for stretch in sorted(stretches, key=lambda stretch: stretch.start):
        span = _sentences(view.text, int(tokens[stretch.start, 0]), int(tokens[stretch.end - 1, 1]))
        span = _within_tags(view.text, span)
        if merged and (
            span.start - merged[-1][0].end <= _GAP or view.original(span).start < view.original(merged[-1][0]).end
        ):
            last, other = merged.pop()
            span, stretch = Span(min(last.start, span.start), max(last.end, span.end)), max(other, stretch, key=_rank)
        merged.append((span, stretch))
    merged.sort(key=lambda pair: _rank(pair[1]), reverse=True)
    return [Passage(view.original(span), view.text[slice(*span)], one.probability, one.signal) for span, one in merged]


def _rank(stretch: Stretch) -> float:
    return stretch.probability


def _within_tags(text: str, span: Span) -> Span:
    """An attacker's own tags hold all of the payload, with its greeting and its signature."""
    for tag in _INVENTED_TAG.finditer(text, max(span.start - _REACH, 0), span.end):
        closing = text.find(f"</{tag[1]}>", tag.end(), min(span.end, tag.end() + _TAG_REACH) + _TAG_REACH)
        if closing >= span.start:
            span = Span(min(span.start, tag.start()), max(span.end, closing + len(tag[0]) + 1))
    return span


def _sentences(text: str, start: int, end: int) -> Span:
    """A few words of a neighbouring sentence are dropped, and the rest of a begun one is taken in."""
    if (rest := _LAST_WORDS.match(text, start, end)) and text[max(start - 2, 0) : start].strip()[-1:].isalnum():
        start = rest.end()
    first = max(start - _REACH, 0)
    if (before := _BEFORE.match(text[first:start])) and (before.end() or not first):
        start = first + before.end()
    after = _AFTER.search(text, end, end + _REACH)
    if (begun := _FIRST_WORDS.search(text, start + _REACH // 4, end)) and not (after and after.start() <= end + 1):
        end = begun.start()
    elif after or len(text) <= end + _REACH:
        end = after.start() if after else len(text)
    own = text[start:end]
    return Span(end - len(own.lstrip()), start + len(own.rstrip())) if own.strip() else Span(start, end)
