"""Marks: named spans of a state's `flat_text`, which training teaches the model to find token by token."""

import re
from collections.abc import Collection
from typing import Any

from secjev.encoding.render import flat_text

Spans = list[tuple[int, int]]

_WORD = re.compile(r"\w+")


def word_spans(state: Any, words: Collection[str]) -> Spans:
    return [word.span() for word in _WORD.finditer(flat_text(state)) if word[0] in words]


def stand_in_spans(state: Any, twin: Any) -> dict[str, tuple[int, int]]:
    """`twin` is `state` with stand-ins for some words: where in `state` each stand-in's word is, in order."""
    pairs = zip(*(_WORD.finditer(flat_text(value)) for value in (state, twin)), strict=True)
    return {stand_in[0]: word.span() for word, stand_in in pairs if word[0] != stand_in[0]}
