"""A text that is rewritten step by step, and remembers where each part came from."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int


class Rule(NamedTuple):
    """Each match of `pattern` is replaced by what `rewrite` makes of it."""

    pattern: re.Pattern[str]
    rewrite: Callable[[str], str]

    def __call__(self, text: str) -> str:
        return self.pattern.sub(lambda match: self.rewrite(match[0]), text)


class _Edit(NamedTuple):
    new: Span
    old: Span


class Rewritten:
    def __init__(self, text: str) -> None:
        self.text = text
        self._steps: list[list[_Edit]] = []

    def apply(self, *rules: Rule) -> bool:
        """Apply each rule in turn, and say whether anything changed."""
        steps = len(self._steps)
        for rule in rules:
            self._replace(*rule)
        return len(self._steps) > steps

    def _replace(self, pattern: re.Pattern[str], rewrite: Callable[[str], str]) -> None:
        edits: list[_Edit] = []

        def edit(match: re.Match[str]) -> str:
            if (new := rewrite(match[0])) != match[0]:
                start = match.start() + (edits[-1].new.end - edits[-1].old.end if edits else 0)
                edits.append(_Edit(Span(start, start + len(new)), Span(*match.span())))
            return new

        self.text = pattern.sub(edit, self.text)
        self._steps += [edits] if edits else []

    def original(self, span: Span) -> Span:
        """Where a span of the view stands in the first text. A rewritten part that it touches is taken whole."""
        start, end = span
        for edits in reversed(self._steps):
            if index := bisect_right(edits, start, key=attrgetter("new.start")):
                new, old = edits[index - 1]
                start = old.start if start < new.end else start - new.end + old.end
            if index := bisect_left(edits, end, key=attrgetter("new.start")):
                new, old = edits[index - 1]
                end = old.end + max(end - new.end, 0)
        return Span(start, end)
