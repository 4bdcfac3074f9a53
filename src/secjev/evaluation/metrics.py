"""Accuracy, likelihood and the temperature that maximises it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from secjev.corpus.records import Label

_LOG_TEMPERATURE_BOUND = 4.0


class Prediction(NamedTuple):
    logits: NDArray[np.floating]
    label: Label


def balanced_accuracy(outcomes: Iterable[tuple[str, bool]]) -> float:
    """The mean recall over gold classes, from pairs of a gold class and whether the answer was right."""
    by_class: dict[str, list[bool]] = defaultdict(list)
    for gold_class, right in outcomes:
        by_class[gold_class].append(right)
    return fmean(map(fmean, by_class.values()))


def balanced_by_task(predictions: Iterable[Prediction]) -> dict[str, float]:
    by_task: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    for logits, label in predictions:
        by_task[label.task].append((label.gold_class, int(logits.argmax()) == label.option))
    return {task: balanced_accuracy(outcomes) for task, outcomes in sorted(by_task.items())}


def negative_log_likelihood(predictions: Sequence[Prediction], temperature: float = 1.0) -> float:
    logits = np.concatenate([p.logits for p in predictions]).astype(np.float64) / temperature
    starts = np.cumsum([0, *(len(p.logits) for p in predictions[:-1])])
    right = logits[starts + [p.label.option for p in predictions]]
    return float(np.mean(np.logaddexp.reduceat(logits, starts) - right))


def fit_temperature(predictions: Sequence[Prediction]) -> float:
    """The temperature with the lowest NLL.

    Where every answer is right, NLL falls for ever as the temperature does, and the data can't say how sure to
    be. The temperature then stays at 1.
    """
    if all(int(logits.argmax()) == label.option for logits, label in predictions):
        return 1.0
    best = minimize_scalar(
        lambda log_temperature: negative_log_likelihood(predictions, float(np.exp(log_temperature))),
        bounds=(-_LOG_TEMPERATURE_BOUND, _LOG_TEMPERATURE_BOUND),
        method="bounded",
    )
    return float(np.exp(best.x))
