"""The metrics of `secjev eval`. docs/evaluation.md defines each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from secjev.evaluation.outcomes import Outcome

BINS = 15
CONFIDENT = 0.9
ERROR_BUDGETS = {"decidable_at_1": 0.01, "decidable_at_5": 0.05}
_PROBABILITY_FLOOR = 1e-30

_Item = TypeVar("_Item")
Floats = NDArray[np.float64]
Metrics = dict[str, float | None]  # None where the questions don't define a metric


class Scores(NamedTuple):
    """Arrays by question."""

    right: Floats
    confidence: Floats
    nll: Floats
    brier: Floats

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Scores":
        gold = np.array([o.probabilities[o.label] for o in outcomes])
        squares = np.array([sum(p * p for p in o.probabilities) for o in outcomes])
        right, confidence = np.array([(o.right, o.confidence) for o in outcomes], np.float64).T
        return cls(right, confidence, -np.log(np.maximum(gold, _PROBABILITY_FLOOR)), squares - 2 * gold + 1)

    @property
    def bins(self) -> NDArray[np.intp]:
        return np.minimum((self.confidence * BINS).astype(np.intp), BINS - 1)

    def reliability(self) -> Floats:
        """[3, bin]: how many questions, the sum of their confidence, and how many were right."""
        return np.array([np.bincount(self.bins, weights, BINS) for weights in (None, self.confidence, self.right)])

    def risk_coverage(self) -> tuple[Floats, Floats]:
        """For each threshold on confidence: the share of questions that reach it, and the error rate among them."""
        _, rank = np.unique(-self.confidence, return_inverse=True)
        taken = np.bincount(rank).cumsum()
        return taken / len(rank), np.bincount(rank, 1 - self.right).cumsum() / taken


def grouped(items: Iterable[_Item], key: Callable[[_Item], str]) -> dict[str, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def balanced_accuracy(outcomes: Iterable[tuple[str, bool]]) -> float:
    """The mean recall over gold classes, from pairs of a gold class and whether the answer was right."""
    return fmean(fmean(right for _, right in pairs) for pairs in grouped(outcomes, lambda pair: pair[0]).values())


def auroc(positives: Sequence[float], negatives: Sequence[float]) -> float:
    """The chance that a positive scores above a negative, ties counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.mean() / 2 / len(ordered))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _pooled(outcomes: Sequence[Outcome]) -> Metrics:
    scores = Scores.of(outcomes)
    _, confidence, right = scores.reliability()
    coverage, risk = scores.risk_coverage()
    return {
        "questions": len(outcomes),
        "accuracy": float(scores.right.mean()),
        "nll": float(scores.nll.mean()),
        "brier": float(scores.brier.mean()),
        "ece": float(np.abs(confidence - right).sum() / len(outcomes)),
        "confident_errors": float(((scores.confidence >= CONFIDENT) & (scores.right == 0)).mean()),
        **{name: float(coverage[risk <= budget].max(initial=0)) for name, budget in ERROR_BUDGETS.items()},
        "familiar": _mean(o.familiar for o in outcomes),
        "paraphrase_agreement": _mean(o.same_when_paraphrased for o in outcomes),
        "order_agreement": _mean(o.same_when_reordered for o in outcomes),
    }


def _within_task(outcomes: Sequence[Outcome]) -> Metrics:
    """The metrics that make no sense across tasks. Those of a detector are for yes/no questions."""
    no, yes = ([o for o in outcomes if o.type == "noul" and o.label == label] for label in (0, 1))
    return {
        "accuracy": fmean(o.right for o in outcomes),
        "balanced": balanced_accuracy((o.gold_class, o.right) for o in outcomes),
        "recall": _mean(o.right for o in yes),
        "false_positive_rate": _mean(not o.right for o in no),
        "auroc": auroc(*([o.probabilities[1] for o in side] for side in (yes, no))) if yes and no else None,
    }


def measure(outcomes: Sequence[Outcome]) -> Metrics:
    """Questions weigh equally, except in the metrics of `_within_task`, where tasks do."""
    tasks = [_within_task(own) for own in grouped(outcomes, lambda o: o.task).values()]
    macro = {name: _mean(task[name] for task in tasks) for name in tasks[0]}
    return {"task_macro": macro.pop("accuracy"), **macro, **_pooled(outcomes)}


def summarize(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Overall, by task, and by each slice that leaves some questions out."""
    slices = grouped(((name, o) for o in outcomes for name in o.slices), lambda pair: pair[0])
    parts = {name: [o for _, o in pairs] for name, pairs in slices.items() if len(pairs) < len(outcomes)}
    return {
        "overall": measure(outcomes),
        "tasks": {task: measure(own) for task, own in grouped(outcomes, lambda o: o.task).items()},
        "slices": {name: measure(own) for name, own in parts.items()},
    }
