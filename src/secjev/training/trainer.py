"""A recipe to a calibrated checkpoint."""

import gc
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import date
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import nn

from secjev.checkpoint.bert import import_bert
from secjev.checkpoint.format import Checkpoint
from secjev.checkpoint.store import find_checkpoint, read_checkpoint, write_checkpoint
from secjev.corpus.records import Record
from secjev.corpus.splits import DEVELOPMENT, digest, seeded
from secjev.encoding.encoder import Encoder
from secjev.files import require_new
from secjev.network.pointer import PointerModel
from secjev.protocol.errors import DataError
from secjev.runtime.threads import usable_cpus
from secjev.terminal import progress_bar, say
from secjev.training.calibration import (
    balanced_by_task,
    fit_general_temperatures,
    fit_temperature,
    negative_log_likelihood,
    with_temperatures,
)
from secjev.training.data import Data, load_data
from secjev.training.lessons import Lesson, Teacher
from secjev.training.objective import Objective, Predictions, companions, passes
from secjev.training.optimizers import make_optimizers, take_step
from secjev.training.probes import mark_weights, with_probes
from secjev.training.ranges import measured_ranges
from secjev.training.recipe import Lora, Recipe
from secjev.training.resume import Progress, ResumeFile, trained_tensors

_MAX_GRADIENT_NORM = 1.0
_LORA_TARGETS = ["query", "key_value", "mix", "up", "down"]


def train(recipe: Recipe) -> dict[str, Any] | None:
    """Train, or resume, and write `recipe.out`. The main process gets the run's summary."""
    require_new(recipe.out)
    if recipe.base:
        start = import_bert(recipe.base, recipe.seed, recipe.state_layers)
    else:
        start = read_checkpoint(find_checkpoint(recipe.start or "nano"))
    encoder = Encoder(start.tokenizer_json, start.architecture.structured)
    data = load_data(recipe, encoder)
    gc.freeze()  # the records stay to the end, and would be searched for garbage again and again
    return Run(recipe, with_probes(start, data), data, encoder).finish()


def _accelerator(precision: str) -> Accelerator:
    has_gpu = torch.cuda.is_available()
    if precision == "auto":  # without the instructions for it, bf16 is far slower than fp32
        fast = torch.cuda.is_bf16_supported() if has_gpu else torch.cpu._is_avx512_bf16_supported()
        precision = "bf16" if fast else "fp32"
    return Accelerator(cpu=not has_gpu, mixed_precision="bf16" if precision == "bf16" else "no")


def _with_lora(model: PointerModel, lora: Lora) -> Any:
    from peft import LoraConfig, LoraModel

    config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules=_LORA_TARGETS)
    wrapped = LoraModel(model, config, "default")
    for head in (model.pointer_query, model.pointer_key, model.probes):
        head.requires_grad_(True)
    return wrapped


class Run:
    """Step n's scenes, rate and randomness depend on n alone, so a resumed run equals an unbroken one."""

    def __init__(self, recipe: Recipe, start: Checkpoint, data: Data, encoder: Encoder) -> None:
        self._recipe, self._start, self._data = recipe, start, data
        self._teacher = Teacher(encoder, data.tasks, len(data.train) * recipe.epochs, recipe.questions_per_scene)
        self._objective = Objective(start.probes, mark_weights(data))
        self._accelerator = _accelerator(recipe.precision)
        torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
        torch.manual_seed(recipe.seed)
        self._network = PointerModel(start)
        self._adapter = _with_lora(self._network, recipe.lora) if recipe.lora else None  # changes the network
        self._model: nn.Module = self._accelerator.prepare(self._network)
        self._parameters = [p for p in self._network.parameters() if p.requires_grad]
        self._optimizers = make_optimizers(self._network, recipe)
        fingerprint = digest([recipe.model_dump(mode="json", exclude={"save_every_steps"}), data.digest])
        out = recipe.out.resolve()
        self._resume = ResumeFile(out.with_name(f"{out.name}.resume.safetensors"), fingerprint)
        self._schedule = self._plan()

    def _plan(self) -> list[list[Record]]:
        steps = []
        size = self._recipe.scenes_per_step
        for epoch in range(self._recipe.epochs):
            order = seeded(self._recipe.seed, epoch).sample(self._data.train, len(self._data.train))
            steps += [order[first : first + size] for first in range(0, len(order), size)]
        return steps

    def finish(self) -> dict[str, Any] | None:
        progress = self._resume.restore(self._network, self._optimizers)
        steps, main = len(self._schedule), self._accelerator.is_main_process
        evaluations = self._recipe.evaluations
        evaluate_at = {math.ceil(steps * n / evaluations) for n in range(1, evaluations + 1)}
        if main and progress.step:
            say(f"Resuming at step {progress.step} of {steps}")
        began = time.monotonic() - progress.seconds
        loss = None
        with progress_bar("Training", steps, progress.step, shown=main) as advance:
            while progress.step < steps:
                latest = self._step(progress)
                loss = latest if loss is None else 0.98 * loss + 0.02 * latest
                progress.step += 1
                advance(f"loss {loss:.3f}, {progress.tokens / (time.monotonic() - began):,.0f} tokens/s")
                if progress.step in evaluate_at:
                    self._evaluate(progress)
                progress.seconds = time.monotonic() - began
                if main and (progress.step % self._recipe.save_every_steps == 0 or progress.step in evaluate_at):
                    self._resume.save(progress, self._network, self._optimizers)
        self._network.load_state_dict(progress.best, strict=False)
        with measured_ranges(self._network):
            familiar = self._predict(self._data.calibration, self._teacher.plain).answers
        general = self._predict(self._data.general_calibration, self._teacher.plain).answers
        calibrated = replace(
            self._start,
            temperature=fit_temperature(familiar),
            tasks=with_temperatures(self._start.tasks, familiar),
            general_temperatures=fit_general_temperatures(general),
        )
        summary = self._write(calibrated, progress) if main else None
        self._accelerator.end_training()
        return summary

    def _step(self, progress: Progress) -> float:
        accelerator, recipe, step = self._accelerator, self._recipe, progress.step
        random = seeded(recipe.seed, step, accelerator.process_index)
        torch.manual_seed(random.getrandbits(32))
        scenes = list(enumerate(self._schedule[step]))
        share = scenes[accelerator.process_index :: accelerator.num_processes]
        lessons = [self._teacher.varied(r, seeded(recipe.seed, step, "scene", n)) for n, r in share or scenes[:1]]
        # Gradients are averaged over processes. One with no scene must still take part, with weight 0.
        weight = accelerator.num_processes * len(share) / len(scenes)
        progress.tokens += round(sum(lesson.encoded.tokens for lesson in lessons) / len(lessons) * len(scenes))
        if recipe.hardest_share < 1:
            with accelerator.autocast():
                count = math.ceil(recipe.hardest_share * len(lessons))
                lessons = self._objective.hardest(self._network, lessons, count, random)
        parts = list(passes(lessons))
        total = 0.0
        for part in parts:
            with nullcontext() if part is parts[-1] else accelerator.no_sync(self._model):
                seen = companions(part, random, recipe.lengthened)
                loss = self._objective.losses(self._model, part, seen).sum() * weight / len(lessons)
                accelerator.backward(loss)
            total += loss.item()
        if not nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True).isfinite():
            raise DataError(f"training diverged at step {step}: lower `learning_rate`")
        take_step(self._optimizers, recipe, step, len(self._schedule))
        return total

    def _predict(self, records: Sequence[Record], lesson: Callable[[Record], Lesson]) -> Predictions:
        accelerator = self._accelerator
        lessons = [lesson(record) for record in records[accelerator.process_index :: accelerator.num_processes]]
        self._network.eval()
        with accelerator.autocast():
            mine = self._objective.predict(self._network, lessons)
        self._network.train()
        predictions = Predictions()
        for part in gather_object([mine]):
            predictions.add(part)
        return predictions

    def _evaluate(self, progress: Progress) -> None:
        teacher = replace(self._teacher, most_questions=None)
        random = seeded(self._recipe.seed, DEVELOPMENT)
        predictions = self._predict(self._data.development, lambda record: teacher.varied(record, random, False))
        tasks, probes = balanced_by_task(predictions.answers), predictions.probe_scores()
        balanced, nll = fmean(tasks.values()), negative_log_likelihood(predictions.answers)
        entry = {"step": progress.step, "balanced": balanced, "nll": nll, "tasks": tasks, "probes": probes}
        progress.history.append(entry)
        if _best(progress) is entry:
            progress.best = trained_tensors(self._network)
        if self._accelerator.is_main_process:
            say(f"Step {progress.step}: development balanced accuracy {balanced:.2%}, NLL {nll:.4f}")
            for scores in (tasks, probes):
                say("  " + ", ".join(f"{name} {score:.1%}" for name, score in scores.items()))

    def _write(self, calibrated: Checkpoint, progress: Progress) -> dict[str, Any]:
        recipe = self._recipe
        if self._adapter:
            self._adapter.merge_and_unload()
        record = {
            "from": recipe.base or self._start.name,
            "data_sha256": self._data.digest,
            "scenes": len(self._data.train),
            "tokens": progress.tokens,
            "steps": progress.step,
            "seconds": round(progress.seconds),
            "development": _best(progress),
        }
        checkpoint = replace(
            calibrated,
            name=recipe.name or recipe.out.resolve().name,
            released=date.today().isoformat(),
            weights=self._network.weights(),
            training=record,
        )
        write_checkpoint(checkpoint, recipe.out)
        self._resume.path.unlink()
        return {"out": str(recipe.out), "temperature": calibrated.temperature, **record}


def _best(progress: Progress) -> dict[str, Any]:
    return max(progress.history, key=lambda entry: (entry["balanced"], -entry["nll"]))
