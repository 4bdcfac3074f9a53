"""A policy's text from its rules. Two drawn with equal seeds differ only where their rules do."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from random import Random

from secjev.corpus.composed.questions import grammar, pick, sentence
from secjev.packs.pack import Policy

_THRESHOLDS = {"burst": "failures", "spread": "destinations"}

_Rule = tuple[Sequence[str], str]  # conditions, of which one must hold, and an action


class PolicyWriter:
    """`names` gives the words for each action, and `values` a logon policy's thresholds."""

    def __init__(self, seed: float, names: Mapping[str, str], values: Mapping[str, int]) -> None:
        self._seed, self._names, self._values = seed, names, values
        self._window_apart = self._chance("window apart", 0.5)

    def text(self, policy: Policy) -> str:
        merged = groupby(policy.rules, lambda rule: rule[1] if self._chance("or", 0.6) else rule)
        groups = [list(rules) for _, rules in merged]
        rules = [([condition for condition, _ in group], group[0][1]) for group in groups]
        shapes = (self._listed, self._chained, self._chained, self._overridden, self._excepted, self._spelled_out)
        parts = Random(f"{self._seed} shape").choice(shapes)(rules, self._names[policy.default])
        if self._values and (self._window_apart or not _THRESHOLDS.keys() & dict(policy.rules)):
            parts.insert(0, self._phrase("window_sentence").format(**self._values))
        return " ".join(sentence(part) + "." * (part[-1] not in ".:") for part in parts)

    def _listed(self, rules: Sequence[_Rule], default: str) -> list[str]:
        """A list that says in so many words that the first match wins."""
        items = [self._rule(rule, "list") for rule in rules]
        if self._chance("numbered", 0.4):
            items = [f"{number}. {sentence(item)}" for number, item in enumerate(items, 1)]
        return self._with_default([self._phrase("in_order"), *items], default)

    def _chained(self, rules: Sequence[_Rule], default: str) -> list[str]:
        """Each rule is for when those before it fail."""
        parts = [self._rule(rule, str(index)) for index, rule in enumerate(rules)]
        conditions, action = rules[-1]
        if together := len(conditions) == 1 and self._chance("either", 0.6):
            clauses = {"condition": self._condition(conditions), "fails": self._condition(conditions, "fails")}
            parts[-1] = self._phrase("either").format(action=self._names[action], default=default, **clauses)
        parts[1:] = [f"{self._phrase('next', str(index))} {part}" for index, part in enumerate(parts[1:])]
        return parts if together else self._with_default(parts, default)

    def _overridden(self, rules: Sequence[_Rule], default: str) -> list[str]:
        """From the weakest rule to the strongest."""
        weakest, *others = rules[::-1]
        overrides = [self._rule(rule, str(index), "override") for index, rule in enumerate(others)]
        return [self._phrase("default_first").format(action=default), self._rule(weakest, ""), *overrides]

    def _excepted(self, rules: Sequence[_Rule], default: str) -> list[str]:
        """The first rule is an exception to the second."""
        if len(rules) != 2:
            return self._chained(rules, default)
        return self._with_default([self._rule(rules[0], "", "exception", rule=self._rule(rules[1], ""))], default)

    def _spelled_out(self, rules: Sequence[_Rule], default: str) -> list[str]:
        """Cases that exclude each other, in either order."""
        if [len(conditions) for conditions, _ in rules] != [1, 1]:
            return self._chained(rules, default)
        (stronger, _), (weaker, action) = rules
        both = f"{self._condition(weaker)} and {self._condition(stronger, 'fails')}"
        cases = [self._rule(rules[0], ""), self._phrase("rule").format(condition=both, action=self._names[action])]
        return self._with_default(cases[::-1] if self._chance("weaker first", 0.5) else cases, default)

    def _with_default(self, parts: list[str], default: str) -> list[str]:
        if self._chance("default first", 0.4):
            return [self._phrase("default_first").format(action=default), *parts]
        return [*parts, self._phrase("default_last").format(action=default)]

    def _rule(self, own: _Rule, slot: str, kind: str = "rule", **more: str) -> str:
        conditions, action = own
        return self._phrase(kind, slot).format(
            condition=self._condition(conditions), action=self._names[action], **more
        )

    def _condition(self, names: Sequence[str], kind: str = "holds") -> str:
        when = "" if self._window_apart or not self._values else self._phrase("window").format(**self._values)
        clauses = []
        for name in names:
            number = self._values.get(_THRESHOLDS.get(name, ""))
            amounts = {
                key: pick(self._seed, name, own).format(n=number) for key, own in grammar()["comparisons"].items()
            }
            clause = pick(self._seed, f"{name} {kind}", grammar()["conditions"][name][kind])
            clauses.append(clause.format(n=number, when=when, **amounts))
        return " or ".join(clauses)

    def _phrase(self, kind: str, slot: str = "") -> str:
        return pick(self._seed, f"{kind} {slot}", grammar()["policies"][kind])

    def _chance(self, slot: str, share: float) -> bool:
        return Random(f"{self._seed} {slot}").random() < share
