"""The interpreter as the trainer's student."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from secjev.checkpoint.bert import read_bert
from secjev.checkpoint.format import SIGNALS, WORD_SCALES, WORDS
from secjev.checkpoint.interpreter import (
    NUMBERS,
    OPTION,
    OTHER,
    QUESTION,
    SAME,
    Interpreter,
    heads_of,
    is_case,
    task_of,
)
from secjev.checkpoint.sources import INTERPRETER
from secjev.checkpoint.store import read_interpreter, write_checkpoint
from secjev.corpus.records import Label
from secjev.corpus.splits import DEVELOPMENT, TRAIN, digest, seeded
from secjev.corpus.wordings.draws import drawn, listed
from secjev.corpus.wordings.tasks import THRESHOLDS, pack_tasks
from secjev.corpus.wordings.wording import Wording, filled, mistyped
from secjev.encoding.pieces import Ids
from secjev.encoding.wording import MOST_TOKENS, Speller, stems
from secjev.files import require_new
from secjev.network.tagger import TaggerModel
from secjev.protocol.errors import CheckpointError
from secjev.runtime.wording.reader import head_rows, shared_words
from secjev.training.calibration import Prediction
from secjev.training.interpreter.sureness import fit_sureness
from secjev.training.optimizers import make_optimizers
from secjev.training.ranges import measured_ranges
from secjev.training.recipe import InterpreterRecipe
from secjev.training.resume import Optimizers
from secjev.training.student import NO_LABEL, Draws, Predictions, cross_entropy, even_passes
from secjev.training.trainer import Run

_PASS_TOKENS = 768
_STORED_STEPS = 31  # six bits a weight, which changes no answer and keeps the wheel within its limit
_CASE_WEIGHT = 4.0  # of all of a policy's cases together


class WordingLesson(NamedTuple):
    ids: Ids
    wording: Wording
    numbers: list[tuple[int, str]]  # each number's token and its role

    @property
    def tokens(self) -> int:
        return len(self.ids)


def train_interpreter(recipe: InterpreterRecipe) -> dict[str, Any] | None:
    require_new(recipe.out)
    return Run(recipe, recipe.out, lambda _: InterpreterStudent(recipe)).finish("interpreter")


def _untrained(base: str) -> Interpreter:
    bert, words = read_bert(base), shared_words()
    if not np.array_equal(bert.weights[WORDS], words[WORDS]):
        raise CheckpointError(f"the base {base} lacks nano's word vectors, which the interpreter shares")
    weights = bert.weights | {"positions.weight": bert.weights["positions.weight"] + bert.segments[0]}
    rows = sum(map(len, heads_of(pack_tasks()).values()))
    weights |= {f"{SIGNALS}.weight": np.zeros((rows, bert.architecture.width)), f"{SIGNALS}.bias": np.zeros(rows)}
    return Interpreter(base, "", bert.architecture, bert.tokenizer_json, weights, pack_tasks(), THRESHOLDS)


class InterpreterStudent:
    def __init__(self, recipe: InterpreterRecipe) -> None:
        start = _untrained(recipe.base) if recipe.base else read_interpreter(Path(recipe.start or INTERPRETER))
        self._recipe, self._start, self.origin = recipe, start, start.name
        self._speller, self._heads = Speller(start.tokenizer_json), heads_of(start.tasks)
        self._rows = head_rows(self._heads)
        draws = (islice(drawn(name, seeded(recipe.seed, name)), count) for name, count in recipe.draws.items())
        train = list(chain.from_iterable(draws))
        held_out = [own for kind in listed(DEVELOPMENT).values() for own in kind[: recipe.held_out_scenes]]
        self.data = Draws(train, held_out, digest([wording.text for wording in train]))
        self.network = TaggerModel(start.architecture, sum(map(len, self._heads.values())))
        self.network.load(start.weights | shared_words())

    def optimizers(self) -> Optimizers:
        return make_optimizers(self.network, self._recipe)

    def lesson(self, record: Wording, random: Random | None = None, training: bool = False) -> WordingLesson:
        random = random or Random(0)
        text, roles = filled(mistyped(record.text, random) if training else record.text, random)
        tokens = self._speller.tokens(text, record.kind == OPTION)
        numbers = [
            (token, role) for (token, _), role in zip(tokens.numbers, roles, strict=False) if token < MOST_TOKENS
        ]
        # A near miss may have a threshold's blank in any place.
        is_read = len(tokens.numbers) == len(roles) and set(record.labels.values()) != {OTHER}
        return WordingLesson(tokens.ids[:MOST_TOKENS], record, numbers if is_read else [])

    def passes(self, lessons: Sequence[WordingLesson]) -> Iterator[Sequence[WordingLesson]]:
        return even_passes(lessons, _PASS_TOKENS)

    def losses(self, model: nn.Module, lessons: Sequence[WordingLesson], random: Random | None = None) -> Tensor:
        logits = model([lesson.ids for lesson in lessons])
        pooled = torch.stack([own.logsumexp(0) for own in logits])
        total = pooled.new_zeros(len(lessons))
        for head, rows in self._rows.items():
            said = [lesson.wording.labels.get(head) for lesson in lessons]
            if any(said):
                right = [self._heads[head].index(label) if label else NO_LABEL for label in said]
                weight = _CASE_WEIGHT / len(self._start.tasks[task_of(head)].cases) if is_case(head) else 1
                total = total + weight * cross_entropy(pooled[:, rows], right)
        roles, none = self._heads[NUMBERS], pooled.new_zeros(())
        of_numbers = [
            cross_entropy(
                own[[token for token, _ in lesson.numbers], self._rows[NUMBERS]],
                [roles.index(role) for _, role in lesson.numbers],
            ).mean()
            if lesson.numbers
            else none
            for own, lesson in zip(logits, lessons, strict=True)
        ]
        return total + torch.stack(of_numbers)

    @torch.no_grad()
    def predict(self, lessons: Sequence[WordingLesson]) -> Predictions:
        """A text counts by the head that reads it worst."""
        predictions = Predictions()
        for part in self.passes(lessons):
            for lesson, logits in zip(part, self.network([one.ids for one in part]), strict=True):
                pooled, labels = logits.logsumexp(0).cpu(), lesson.wording.labels
                heads = [(pooled[self._rows[head]], self._heads[head].index(own)) for head, own in labels.items()]
                worst, right = min(heads, key=lambda pair: float(pair[0].softmax(0)[pair[1]]))
                group = OTHER if set(labels.values()) == {OTHER} else SAME
                label = Label(right, f"{lesson.wording.kind}: {group}", group)
                predictions.answers.append(Prediction(worst.numpy(), label, "choice"))
        return predictions

    def calibrate(self, predict: Callable[[Sequence[Wording]], list[Prediction]]) -> float:
        with measured_ranges(self.network.layers):
            predict(self.data.train[:: max(1, len(self.data.train) // 200)])
        return 1.0

    def _words(self) -> dict[str, str]:
        keys = [key for key, task in self._start.tasks.items() if not task.conditions]
        found = {key: set(self._start.words.get(key, "").split()) for key in keys}
        for wording in chain(self.data.train, listed(TRAIN)[QUESTION]):
            for key in (key for key in keys if wording.labels.get(key, OTHER) != OTHER):
                found[key] |= stems(wording.text)
        return {key: " ".join(sorted(own)) for key, own in found.items()}

    def write(self, name: str, released: str, training: dict[str, Any]) -> None:
        weights = {n: w for n, w in self.network.weights(_STORED_STEPS).items() if n not in (WORDS, WORD_SCALES)}
        trained = replace(self._start, name=name, released=released, weights=weights, thresholds=THRESHOLDS)
        trained = replace(trained, words=self._words())
        sure, shares = fit_sureness(trained, self._recipe.misread)
        record = {"runs": [*self._start.training.get("runs", []), training], "calibration": shares}
        write_checkpoint(replace(trained, sure=sure, training=record), self._recipe.out)
