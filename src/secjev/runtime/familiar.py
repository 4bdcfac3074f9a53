"""Logits to probabilities that say no more than the model knows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import GENERAL, TASKS, Checkpoint
from secjev.protocol.answers import Judgement
from secjev.protocol.request import Question
from secjev.runtime.onnx_products import Floats
from secjev.runtime.wordings import KnownWordings

# The probe's belief that a question is of some kind gives that kind's answer no weight, and full weight, at these.
_NO_WEIGHT, _FAMILIAR = 0.003, 0.5
_TIE_BREAK = 1e-6  # too little to show, but a flat choice then doesn't depend on the order of its options
_UNREADABLE_WEIGHT = 0.2  # the readable part may still show something


class Readout(NamedTuple):
    """What the network made of one question."""

    logits: Floats  # by option
    kinds: Floats  # the logits of the tasks probe


def softmax(logits: Floats, temperature: float = 1.0) -> NDArray[np.float64]:
    scaled = logits.astype(np.float64) / temperature
    odds: NDArray[np.float64] = np.exp(scaled - scaled.max())
    odds /= odds.sum()
    return odds


def _weight(belief: float) -> float:
    return min(max((belief - _NO_WEIGHT) / (_FAMILIAR - _NO_WEIGHT), 0), 1)


class Calibration:
    """A trained question gets its task's temperature, a general one that of its type, and any other a flat answer.

    A `temperature` of the caller's replaces all three.
    """

    def __init__(self, checkpoint: Checkpoint, temperature: float | None) -> None:
        self.temperature = temperature or checkpoint.temperature
        self._replaced = temperature is not None
        self._general_temperatures = checkpoint.general_temperatures
        rows = checkpoint.probes.get(TASKS)
        self._wordings = None if rows else KnownWordings(checkpoint.tasks)
        self._tasks, self._rows = (
            checkpoint.tasks,
            {name: rows.index(name) for name in checkpoint.tasks} if rows else {},
        )
        self._general = rows.index(GENERAL) if rows else 0

    def judge(self, question: Question, readout: Readout, readable: bool, is_record: bool) -> Judgement:
        if self._wordings:
            trained = softmax(readout.logits, self.temperature)
            return Judgement(trained.tolist(), readable and self._wordings.knows(question))
        kinds = softmax(readout.kinds).tolist()
        belief, task = self._likeliest(question.type, len(readout.logits), kinds, is_record)
        own = task and self._tasks[task].temperature
        trained = softmax(readout.logits, own if own and not self._replaced else self.temperature)
        familiar = readable and belief >= _FAMILIAR
        if familiar or self._replaced:
            return Judgement(trained.tolist(), familiar)
        flat, weight = 1 / len(trained), max(_weight(belief), _TIE_BREAK)
        above_flat = weight * (trained - flat)
        if temperature := self._general_temperatures.get(question.type):
            general = softmax(readout.logits, temperature)
            above_flat += (1 - weight) * _weight(kinds[self._general]) * (general - flat)
        return Judgement((flat + (1 if readable else _UNREADABLE_WEIGHT) * above_flat).clip(0).tolist(), False)

    def task(self, question: Question, readout: Readout) -> str | None:
        """The trained task that the question is a wording of."""
        if self._wordings:
            return None
        belief, task = self._likeliest(question.type, len(readout.logits), softmax(readout.kinds).tolist(), True)
        return task if belief >= _FAMILIAR else None

    def _likeliest(self, kind: str, options: int, kinds: list[float], is_record: bool) -> tuple[float, str | None]:
        """The probe's belief in all trained tasks that such a question can be of, and the likeliest of them."""
        fitting = {
            name: kinds[self._rows[name]]
            for name, task in self._tasks.items()
            if task.type == kind and options in task.option_counts and (is_record or not task.records_only)
        }
        return sum(fitting.values()), max(fitting, key=fitting.__getitem__, default=None)
