"""What training measures on raw logits: accuracy, likelihood, and the temperature that maximises it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from secjev.checkpoint.format import TrainedTask
from secjev.corpus.records import Label
from secjev.evaluation.metrics import balanced_accuracy, grouped
from secjev.training.data import task_key

_LOG_TEMPERATURE_BOUND = 4.0
_LEAST_PREDICTIONS = 200


class Prediction(NamedTuple):
    logits: NDArray[np.floating]
    label: Label
    question_type: str


def balanced_by_task(predictions: Iterable[Prediction]) -> dict[str, float]:
    return {
        task: balanced_accuracy((label.gold_class, int(logits.argmax()) == label.option) for logits, label, _ in own)
        for task, own in grouped(predictions, lambda prediction: prediction.label.task).items()
    }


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
    if all(int(logits.argmax()) == label.option for logits, label, _ in predictions):
        return 1.0
    best = minimize_scalar(
        lambda log_temperature: negative_log_likelihood(predictions, float(np.exp(log_temperature))),
        bounds=(-_LOG_TEMPERATURE_BOUND, _LOG_TEMPERATURE_BOUND),
        method="bounded",
    )
    return float(np.exp(best.x))


def with_temperatures(tasks: dict[str, TrainedTask], predictions: Sequence[Prediction]) -> dict[str, TrainedTask]:
    """Each task with a temperature of its own, if it has enough predictions for that."""
    by_task = grouped(predictions, lambda p: task_key(p.label.task, p.question_type))
    fitted = {key: fit_temperature(own) for key, own in by_task.items() if len(own) >= _LEAST_PREDICTIONS}
    return {key: replace(task, temperature=fitted.get(key)) for key, task in tasks.items()}


def fit_general_temperatures(predictions: Sequence[Prediction]) -> dict[str, float]:
    """A temperature for each type of question that has predictions."""
    return {kind: fit_temperature(own) for kind, own in grouped(predictions, lambda p: p.question_type).items()}
