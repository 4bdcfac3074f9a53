"""Yes-or-no questions from their meaning. Two drawn with equal seeds differ only where their meanings do."""

import operator
from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

from secjev.corpus.written import read_written

COMPARISONS = {
    "at_least": operator.ge,
    "more_than": operator.gt,
    "fewer_than": operator.lt,
    "at_most": operator.le,
    "exactly": operator.eq,
}
NEGATIONS = NOT, OPPOSITE, DENIAL = ("not", "opposite", "denial")


class Claim(NamedTuple):
    """That a pack's fact holds, or that a count compares so with a number; and that another fact holds too."""

    subject: str  # a yes-or-no question's id, or the name of a count
    comparison: str = ""
    number: int = 0
    negations: tuple[str, ...] = ()  # each turns it round
    also: str = ""  # a policy's condition, for a claim that isn't negated

    def holds(self, values: Mapping[str, int]) -> bool:
        value = values[self.subject]
        plainly = COMPARISONS[self.comparison](value, self.number) if self.comparison else bool(value)
        return plainly != len(self.negations) % 2 and bool(not self.also or values[self.also])


def grammar() -> dict[str, Any]:
    return read_written("grammar")


def pick(seed: float, slot: str, options: list[str]) -> str:
    """The same for the same seed and slot, whatever else was drawn."""
    return Random(f"{seed} {slot}").choice(options)


def sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def _framed(seed: float, subject: str, rest: str, verb: str = "is", denied: bool = False) -> str:
    frame = pick(seed, "frame", grammar()["denials" if denied else "frames"])
    return sentence(frame.format(verb=verb, subject=subject, rest=rest))


def worded(seed: float, pack: str, claim: Claim, window: int = 0) -> str:
    phrases, verb = grammar(), "is"
    if claim.comparison:
        amount = pick(seed, "comparison", phrases["comparisons"][claim.comparison]).format(n=claim.number)
        counted = pick(seed, "count", phrases["counts"][claim.subject]).format(window=window)
        verb, subject, rest = "are", "there", f"{amount} {counted}"
    else:
        fact = phrases["facts"][pack][claim.subject]
        subject = pick(seed, "subject", fact["subjects"])
        rest = pick(seed, "predicate", fact["opposite" if OPPOSITE in claim.negations else "holds"])
    if claim.also:
        added = pick(seed, "also", phrases["conditions"][claim.also]["holds"])
        return f"Is it true that {subject} {verb} {rest} and that {added}?"
    return _framed(seed, subject, "not " * (NOT in claim.negations) + rest, verb, DENIAL in claim.negations)


def near_miss(random: Random, pack: str, question: str) -> str | None:
    """A wording of the question with another subject, a quantifier or an added condition."""
    if not (fact := grammar()["facts"].get(pack, {}).get(question)):
        return None
    change = random.choice([key for key in ("other_subjects", "quantified", "added") if key in fact])
    subject, rest = random.choice(fact["subjects"]), random.choice(fact["holds"])
    if change == "added":
        return _framed(random.random(), subject, f"{rest} {random.choice(fact[change])}")
    return _framed(random.random(), random.choice(fact[change]), rest)
