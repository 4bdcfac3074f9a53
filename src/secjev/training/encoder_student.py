"""Training nano, or another model on a BERT encoder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from torch import Tensor, nn

from secjev.checkpoint.format import Checkpoint
from secjev.checkpoint.store import write_checkpoint
from secjev.corpus.records import Record
from secjev.encoding.encoder import Encoder
from secjev.encoding.layout import is_record
from secjev.network.pointer import PointerModel
from secjev.training.calibration import Prediction, fit_general_temperatures, fit_temperature, with_temperatures
from secjev.training.data import load_data
from secjev.training.lessons import Lesson, Teacher
from secjev.training.objective import Objective, companions, passes
from secjev.training.optimizers import make_optimizers
from secjev.training.probes import mark_weights, with_probes
from secjev.training.ranges import measured_ranges
from secjev.training.recipe import Recipe
from secjev.training.resume import Optimizers
from secjev.training.student import Predictions, with_lora
from secjev.training.wordings import shown_by_task, with_words

_LORA_TARGETS = ("query", "key_value", "mix", "up", "down")


class EncoderStudent:
    def __init__(self, recipe: Recipe, start: Checkpoint) -> None:
        recipe.refuse("nano", "interface", "gradient_checkpointing")
        encoder = Encoder(start.tokenizer_json)
        self.origin = start.name
        self.data = data = load_data(recipe, lambda request: is_record(encoder.render(request)[0]))
        self._recipe, self._checkpoint = recipe, with_probes(start, data)
        self._teacher = Teacher(encoder, data.tasks, len(data.train) * recipe.epochs)
        self._objective = Objective(self._checkpoint.probes, mark_weights(data))
        self.network = network = PointerModel(self._checkpoint)
        self._adapter = with_lora(network, recipe.lora, _LORA_TARGETS) if recipe.lora else None
        for head in (network.pointer_query, network.pointer_key, network.probes):
            head.requires_grad_(True)

    def optimizers(self) -> Optimizers:
        return make_optimizers(self.network, self._recipe)

    def lesson(self, record: Record, random: Random | None = None, training: bool = False) -> Lesson:
        if random is None:
            return self._teacher.plain(record)
        return self._teacher.varied(record, random, training, self._recipe.questions_per_scene if training else None)

    def passes(self, lessons: Sequence[Lesson]) -> Iterator[Sequence[Lesson]]:
        return passes(lessons)

    def losses(self, model: nn.Module, lessons: Sequence[Lesson], random: Random | None = None) -> Tensor:
        seen = companions(lessons, random, self._recipe.lengthened) if random else {}
        return self._objective.losses(model, lessons, seen)

    def predict(self, lessons: Sequence[Lesson]) -> Predictions:
        return self._objective.predict(self.network, lessons)

    def calibrate(self, predict: Callable[[Sequence[Record]], list[Prediction]]) -> float:
        with measured_ranges(self.network.layers):
            familiar = predict(self.data.calibration)
        self._checkpoint = replace(
            self._checkpoint,
            temperature=fit_temperature(familiar),
            tasks=with_temperatures(self.data.tasks, familiar),
            general_temperatures=fit_general_temperatures(predict(self.data.general_calibration)),
        )
        return self._checkpoint.temperature

    def write(self, name: str, released: str, training: dict[str, Any]) -> None:
        if self._adapter:
            self._adapter.merge_and_unload()
        shown = shown_by_task(self.data.train)
        tasks = {key: with_words(key, task, shown[key]) for key, task in self._checkpoint.tasks.items()}
        trained = replace(self._checkpoint, name=name, released=released, weights=self.network.weights(), tasks=tasks)
        write_checkpoint(replace(trained, training=training), self._recipe.out)
