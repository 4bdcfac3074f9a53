"""One stage's part of a lookout, as the trainer's student."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.checkpoint.lookout import GATE_ROWS, INJECTED, READER_ROWS, Lookout
from secjev.checkpoint.store import write_checkpoint
from secjev.corpus.records import Label
from secjev.corpus.texts.format import ATTACKS, HARMLESS
from secjev.network.lookout import LookoutModel
from secjev.runtime.lookout.windows import PASSAGE_TOKENS, passages
from secjev.training.calibration import Prediction
from secjev.training.lookout.lessons import Draw, Texts, WindowLesson
from secjev.training.optimizers import make_optimizers
from secjev.training.ranges import measured_ranges
from secjev.training.recipe import Stage
from secjev.training.resume import Optimizers
from secjev.training.student import Draws, Predictions, even_passes

_ROWS = {"gate": GATE_ROWS, "reader": READER_ROWS}
_ROW_WEIGHTS = {"gate": (1.0, 0.3, 1.0), "reader": (1.0, 0.15, 0.3)}
_PASS_TOKENS = {"gate": 4_096, "reader": 768}
_GATE_RECALL = 3.0  # the reader can undo a false alarm of the gate's, but never a miss
_RANGE_DRAWS = 120


class LookoutStudent:
    def __init__(self, stage: Stage, start: Lookout, texts: Texts, draws: Draws, out: Path) -> None:
        self.origin, self.data = start.name, draws
        self._stage, self._part, self._start, self._texts, self._out = stage, stage.part, start, texts, out
        self.network = network = LookoutModel(start.architecture, start.gate, start.weights).requires_grad_(False)
        for module in (
            [network.gate] if stage.part == "gate" else [network.probes, network.layers[stage.frozen_layers :]]
        ):
            module.requires_grad_(True)

    def optimizers(self) -> Optimizers:
        return make_optimizers(self.network, self._stage)

    def lesson(self, record: Draw, random: Random | None = None, training: bool = False) -> WindowLesson:
        lesson = self._texts.lesson(record, random or Random(0))
        if self._part == "gate" and lesson.label == HARMLESS:  # telling near misses from attacks is the reader's job
            lesson.targets[:, INJECTED] = np.nan
        return lesson

    def passes(self, lessons: Sequence[WindowLesson]) -> Iterator[Sequence[WindowLesson]]:
        return even_passes(lessons, _PASS_TOKENS[self._part])

    def losses(self, model: nn.Module, lessons: Sequence[WindowLesson], random: Random | None = None) -> Tensor:
        """A result is judged by its worst passage. So beside each token, the worst passage of each class counts."""
        logits = nn.utils.rnn.pad_sequence(model([lesson.ids for lesson in lessons], self._part), True).mT.float()
        own = [torch.from_numpy(lesson.targets[:, _ROWS[self._part]]) for lesson in lessons]
        targets = nn.utils.rnn.pad_sequence(own, True, torch.nan).mT.to(logits.device)  # [lesson, row, token]
        found = _loss(logits, targets == 1, -1) * (_GATE_RECALL if self._part == "gate" else 1)
        return (found + _loss(logits, targets == 0, 1)) @ logits.new_tensor(_ROW_WEIGHTS[self._part])

    @torch.no_grad()
    def predict(self, lessons: Sequence[WindowLesson]) -> Predictions:
        predictions = Predictions()
        for part in self.passes(lessons):
            for lesson, logits in zip(part, self.network([one.ids for one in part], self._part), strict=True):
                score, injected = passages(logits[:, 0].float().cpu().numpy()).max(), lesson.label in ATTACKS
                label = Label(int(injected), lesson.label, str(injected))
                predictions.answers.append(Prediction(np.array([0, score]), label, "noul"))
        return predictions

    def calibrate(self, predict: Callable[[Sequence[Draw]], list[Prediction]]) -> float:
        """Only the ranges for int8. The limits are fitted after the last stage, on the int8 model."""
        if self._part == "reader":
            with measured_ranges(self.network.layers):
                predict(self.data.train[:: max(1, len(self.data.train) // _RANGE_DRAWS)])
        return 1.0

    def write(self, name: str, released: str, training: dict[str, Any]) -> None:
        record = {"stages": [*self._start.training.get("stages", []), {"part": self._part, **training}]}
        trained = replace(self._start, name=name, released=released, weights=self.network.weights(), training=record)
        write_checkpoint(trained, self._out)


def _loss(logits: Tensor, chosen: Tensor, sign: int) -> Tensor:
    """[lesson, row]: over the chosen tokens, half of their mean loss and half of their highest passage's."""
    mask = chosen.float()
    count = mask.sum(-1)
    tokens = (functional.softplus(sign * logits) * mask).sum(-1) / count.clamp(min=1)
    sums, sizes = (
        functional.avg_pool1d(functional.pad(values, (0, PASSAGE_TOKENS - 1)), PASSAGE_TOKENS, 1)
        for values in (logits * mask, mask)
    )
    whole = sizes >= sizes.amax(-1, keepdim=True)
    highest = (sums / sizes.clamp(min=1e-6)).masked_fill(~whole, -torch.inf).amax(-1)
    return (tokens + functional.softplus(sign * highest) * (count > 0)) / 2
