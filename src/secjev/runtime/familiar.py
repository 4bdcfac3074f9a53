"""Logits to probabilities that say no more than the model knows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import GENERAL, TASKS, Checkpoint
from secjev.protocol.answers import Judgement
from secjev.protocol.request import Question
from secjev.runtime.onnx_products import Floats

_FAMILIAR = 0.5  # the probe's belief from which it recognises a task, or gives a general answer its full weight
_NO_WEIGHT = 0.003  # and that up to which a general answer has none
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


def is_blank(value: Any) -> bool:
    """Whether a state holds nothing to judge: no value but null and white space, and no key of several words."""
    if isinstance(value, dict):
        return all(is_blank(item) and len(str(key).split()) < 2 for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(is_blank, value))
    return value is None or (isinstance(value, str) and (not value or value.isspace()))


class Calibration:
    """A trained question gets its task's temperature, a general one that of its type, and any other a flat answer.

    A `temperature` of the caller's replaces all three.
    """

    def __init__(self, checkpoint: Checkpoint, temperature: float | None) -> None:
        self.temperature = temperature or checkpoint.temperature
        self._tasks, self._general_temperatures = checkpoint.tasks, checkpoint.general_temperatures
        self._rows = {name: row for row, name in enumerate(checkpoint.probes.get(TASKS, ()))}
        self._plain = temperature is not None or not self._rows

    def believed(self, question: Question, readout: Readout) -> list[str]:
        """The task that the probe takes the question for, if any. Without a probe, each that it could be of."""
        fitting = [
            name
            for name, task in self._tasks.items()
            if task.type == question.type and len(readout.logits) in task.option_counts
        ]
        if not self._rows:
            return fitting
        kinds = softmax(readout.kinds).tolist()
        beliefs = {name: kinds[self._rows[name]] for name in fitting}
        return [max(beliefs, key=beliefs.__getitem__)] if sum(beliefs.values()) >= _FAMILIAR else []

    def trained(self, readout: Readout, task: str) -> NDArray[np.float64]:
        own = None if self._plain else self._tasks[task].temperature
        return softmax(readout.logits, own or self.temperature)

    def judge(self, kind: str, readout: Readout, trained: NDArray[np.float64] | None, readable: bool) -> Judgement:
        """`trained` are the probabilities of a trained question, on a state like those that it was trained on."""
        is_trained = trained is not None
        own = softmax(readout.logits, self.temperature) if trained is None else trained
        if (readable and is_trained) or self._plain:
            return Judgement(own.tolist(), readable and is_trained)
        flat = 1 / len(own)
        above_flat = (1 if is_trained else _TIE_BREAK) * (own - flat)
        if not is_trained and (temperature := self._general_temperatures.get(kind)):
            belief = softmax(readout.kinds)[self._rows[GENERAL]]
            weight = np.interp(belief, (_NO_WEIGHT, _FAMILIAR), (0, 1 - _TIE_BREAK))
            above_flat += weight * (softmax(readout.logits, temperature) - flat)
        return Judgement((flat + (1 if readable else _UNREADABLE_WEIGHT) * above_flat).clip(0).tolist(), False)

    def flat(self, readout: Readout) -> Judgement:
        return self.judge("", readout, None, readable=False)
