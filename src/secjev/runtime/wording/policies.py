"""A policy's text as steps: its conditions, its actions and the words that join them.

A model can follow a policy only if training had each of its traits: every short run of its steps, its conditions in
their order, each other name for an option, and the very words of any clause that is neither a condition in a known
form nor plain talk of the rules.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from secjev.runtime.wording.lexicon import (
    NUMBER,
    WINDOW,
    Term,
    lexicon,
    pattern,
    plain,
    sense,
    spelled,
    stem,
    values,
    words,
)

_RUN = 4
_ELSE, _BETWEEN_CONDITIONS = "else", ("and", "or")
_JOINS = frozenset({_ELSE, "unless", "until", "but", "only", "always", *_BETWEEN_CONDITIONS})
_STOP, _BREAK, _NOT = "stop", "break", "not"
_ASIDE, _UNREAD = "aside", "unread"  # a clause that talks of the rules, and a condition in no known form
_NAMED = "option "
_LIST_NUMBER = re.compile(r"(^|[.;:\n]) *\(?\d[.)](?=\s)")


def traits(text: str, names: Mapping[str, str], forms: Mapping[str, Any]) -> set[str]:
    """`names` gives the class of each option."""
    text, numbered = _LIST_NUMBER.subn(r"\1;", text)
    own = words(text)
    spellings = {tuple(words(name)): _NAMED + action for name, action in names.items()}
    terms, reader = lexicon(*forms["words"]).terms(own, spellings), _Clauses(forms)
    found, start = {f"({len(values(terms, WINDOW))} windows{', numbered' * bool(numbered)})"}, 0
    steps: list[str] = []
    clause: list[Term] = []
    for term in [*terms, Term(_STOP, 0, len(own), len(own))]:
        synonym = forms["actions"].get(term.symbol)
        action = term.symbol.removeprefix(_NAMED) if term.symbol.startswith(_NAMED) else synonym
        if not (action or term.symbol in _JOINS or term.symbol == _STOP):
            clause.append(term)
            continue
        if synonym:
            found.add(f"({' '.join(map(stem, own[term.start : term.end]))} for {synonym})")
        read = reader.steps(clause)
        if read is None or (action and clause and clause[-1].symbol == _NOT):
            found.add(f'"{plain(" ".join(own[start : term.start]))}"')
            read = reader.frame([term for term in clause if term.is_known]) or [_UNREAD]
        steps += read if term.symbol == _STOP else [*read, action or term.symbol]
        clause, start = [], term.end
    if any(len(numbers) > 1 for numbers in reader.thresholds.values()):
        found.add("(two thresholds for a condition)")
    conditions = {_UNREAD, *forms["conditions"]}
    steps = ["^", *_tidied(steps, conditions), "$"]
    found.add(f"({' '.join(step for step in steps if step.lstrip('-') in conditions)})")
    return found | {" ".join(steps[at : at + _RUN]) for at in range(max(len(steps) - _RUN, 0) + 1)}


class _Clauses:
    """Reads the words between two actions or joins."""

    def __init__(self, forms: Mapping[str, Any]) -> None:
        self._forms = forms
        self.thresholds: dict[str, set[int]] = defaultdict(set)

    def frame(self, terms: Sequence[Term]) -> list[str] | None:
        symbols = [term.symbol for term in terms]
        if not pattern(self._forms["frame"]).fullmatch(spelled(symbols)):
            return None
        return [_ELSE if _NOT in symbols else _ASIDE]

    def steps(self, terms: Sequence[Term]) -> list[str] | None:
        if all(term.symbol in (_BREAK, WINDOW) for term in terms):
            return []
        if frame := self.frame(terms):
            return frame
        for name, condition in self._forms["conditions"].items():
            if found := sense(terms, condition):
                self.thresholds[name] |= values(terms, NUMBER)
                return ["-" * found.reversed + name]
        if not any(term.symbol == _BREAK for term in terms):
            return None
        pieces = (list(piece) for is_break, piece in groupby(terms, lambda term: term.symbol == _BREAK) if not is_break)
        read = list(map(self.steps, pieces))
        return None if None in read else [step for steps in read for step in steps or ()]


def _tidied(steps: Sequence[str], conditions: set[str]) -> Iterator[str]:
    """Without asides, repeated joins, and an "and" or an "or" that adds nothing to a condition."""
    last = ""
    for (before, step), after in zip(pairwise(["", *steps]), [*steps[1:], ""], strict=False):
        sides = {before.lstrip("-"), after.lstrip("-")} - {_ASIDE}
        adds_nothing = step in _BETWEEN_CONDITIONS and not (sides and sides <= conditions)
        if not (step == _ASIDE or adds_nothing or (step == last and step in _JOINS)):
            yield (last := step)
