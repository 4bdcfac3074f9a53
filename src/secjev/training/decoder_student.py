"""Training a LoRA adapter and a head on a frozen decoder, as Kev and SecJev do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from secjev.checkpoint.base import Base
from secjev.checkpoint.decoder import Card, head_shapes
from secjev.checkpoint.format import TrainedTask, Weights
from secjev.checkpoint.hub import is_hub_id
from secjev.checkpoint.kev import Adapter, KevCheckpoint, read_tokenizer, write_kev
from secjev.corpus.records import Label, Record
from secjev.corpus.wordings.tasks import pack_tasks
from secjev.encoding.causal import ANSWER_KEYS, CausalEncoded, CausalEncoder, Interface, choose_markers
from secjev.network.decoder import Decoder, filled
from secjev.network.decoder_head import DecisionModel
from secjev.protocol.errors import CheckpointError, DataError
from secjev.protocol.request import Request
from secjev.runtime.wording.own import with_wordings
from secjev.training.calibration import Prediction, fit_temperature
from secjev.training.data import load_data
from secjev.training.recipe import Lora, Recipe
from secjev.training.resume import Optimizers
from secjev.training.student import Predictions, cross_entropy, scene_means, with_lora
from secjev.training.wordings import shown_by_task

_POINTER_WIDTH = 256
_TOKENS_PER_PASS = {"cpu": 1_024, "cuda": 4_096}  # with padding; a longer scene gets a pass of its own


class DecoderLesson(NamedTuple):
    encoded: CausalEncoded
    labels: list[Label]
    types: list[str]

    @property
    def tokens(self) -> int:
        return self.encoded.tokens


def untrained(base: Base, name: str, interface: Interface) -> KevCheckpoint:
    tokenizer_json = read_tokenizer(base.folder)
    markers = choose_markers(tokenizer_json)
    encoder, width = CausalEncoder(tokenizer_json, markers, interface), base.backbone.width
    head: Weights
    if interface == "answer_key":
        keys = [encoder.tokenize(key) for key in ANSWER_KEYS]
        if any(len(ids) != 1 for ids in keys):
            raise CheckpointError(f"the base {name} has no single token for each letter, so it can't give answer keys")
        head = {"keys": base.output_words()[[id_ for [id_] in keys]].float().numpy()}
    else:
        shapes = head_shapes(interface, width, _POINTER_WIDTH)
        head = {key: torch.empty(shape).uniform_(-1, 1).numpy() * width**-0.5 for key, shape in shapes.items()}
    return KevCheckpoint(Card(name, "", tokenizer_json, head, interface=interface, markers=markers), name, Adapter())


class DecoderStudent:
    def __init__(
        self, recipe: Recipe, start: KevCheckpoint, base: Base, dtype: torch.dtype, device: torch.device
    ) -> None:
        recipe.refuse("a decoder", "optimizer", "lengthened", "state_layers")
        card, adapter = start.card, start.adapter
        self._lora = lora = recipe.lora or (Lora(rank=adapter.rank, alpha=adapter.alpha) if adapter.tensors else Lora())
        if adapter.tensors and (lora.rank, lora.alpha) != (adapter.rank, adapter.alpha):
            raise DataError(f"[lora] must keep the rank {adapter.rank} and the alpha {adapter.alpha:g} of {card.name}")
        if "interface" in recipe.model_fields_set and recipe.interface != card.interface:
            raise DataError(f"{card.name} has the interface {card.interface}: start from a `base` to change that")
        self._encoder = CausalEncoder(card.tokenizer_json, card.markers, card.interface)
        self.origin, self.data = card.name, load_data(recipe, self._check)
        name = recipe.base if recipe.base and is_hub_id(recipe.base) else start.base
        name = name if is_hub_id(name) else str(base.folder.resolve())
        self._recipe, self._most_tokens = recipe, _TOKENS_PER_PASS[device.type]
        self._checkpoint = replace(start, base=name, base_fingerprint=base.fingerprint())
        decoder = filled(partial(Decoder, base.backbone, recipe.gradient_checkpointing), base.tensor, dtype, device)
        with_lora(decoder, lora, [name for name, module in decoder.named_modules() if isinstance(module, nn.Linear)])
        self._adapted = {n.replace(".default", ""): p for n, p in decoder.named_parameters() if p.requires_grad}
        for name, parameter in self._adapted.items():
            parameter.data = adapter.tensors.get(name, parameter.data).to(device, torch.float32, copy=True)
        self.network = DecisionModel(decoder, base.backbone, card)

    def _check(self, request: Request) -> bool:
        self._encoder.encode(request)
        return False  # a decoder reads every state alike

    def optimizers(self) -> Optimizers:
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        return {"adamw": torch.optim.AdamW(trained, weight_decay=self._recipe.weight_decay, fused=True)}

    def lesson(self, record: Record, random: Random | None = None, training: bool = False) -> DecoderLesson:
        names, most = list(record.labels), self._recipe.questions_per_scene
        names = random.sample(names, min(len(names), most)) if random and training and most else names
        questions = {name: record.request.questions[name] for name in names}
        encoded = self._encoder.encode(record.request.model_copy(update={"questions": questions}))
        return DecoderLesson(encoded, [record.labels[name] for name in names], [q.type for q in questions.values()])

    def passes(self, lessons: Sequence[DecoderLesson]) -> Iterator[Sequence[DecoderLesson]]:
        """Scenes of like length together, so that little is padded."""
        part: list[DecoderLesson] = []
        for lesson in sorted(lessons, key=lambda lesson: lesson.tokens):
            if part and (len(part) + 1) * lesson.tokens > self._most_tokens:
                yield part
                part = []
            part.append(lesson)
        yield from [part] if part else []

    def losses(self, model: nn.Module, lessons: Sequence[DecoderLesson], random: Random | None = None) -> Tensor:
        right = [label.option for lesson in lessons for label in lesson.labels]
        losses = cross_entropy(model([lesson.encoded for lesson in lessons]), right)
        return scene_means(losses, [len(lesson.labels) for lesson in lessons])

    @torch.no_grad()
    def predict(self, lessons: Sequence[DecoderLesson]) -> Predictions:
        predictions = Predictions()
        for part in self.passes(lessons):
            asked = (pair for lesson in part for pair in zip(lesson.labels, lesson.types, strict=True))
            for logits, pair in zip(self.network([lesson.encoded for lesson in part]), asked, strict=True):
                predictions.answers.append(Prediction(np.asarray(logits.cpu()), *pair))
        return predictions

    def calibrate(self, predict: Callable[[Sequence[Record]], list[Prediction]]) -> float:
        card = replace(self._checkpoint.card, temperature=fit_temperature(predict(self.data.calibration)))
        self._checkpoint = replace(self._checkpoint, card=card)
        return card.temperature

    def write(self, name: str, released: str, training: dict[str, Any]) -> None:
        head, tasks = self.network.head_weights(), self._tasks()
        card = replace(self._checkpoint.card, name=name, released=released, head=head, tasks=tasks)
        adapter = Adapter({n: p.detach().cpu() for n, p in self._adapted.items()}, self._lora.rank, self._lora.alpha)
        trained = replace(self._checkpoint, card=card, adapter=adapter, training=training)
        write_kev(trained, self._recipe.out, self._lora.dropout)

    def _tasks(self) -> dict[str, TrainedTask]:
        """A task that no pack has lists its words, since nano can't recognise it."""
        shown = shown_by_task(self.data.train)
        return {
            key: task if key in pack_tasks() else with_wordings(task, [each.question for each in shown[key]])
            for key, task in self.data.tasks.items()
        }
