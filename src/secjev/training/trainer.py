"""A recipe to a calibrated checkpoint."""

import gc
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import date
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import gather_object
from torch import nn

from secjev.checkpoint.base import Base, find_base, read_base_config
from secjev.checkpoint.bert import import_bert
from secjev.checkpoint.decoder import HEAD_FILE
from secjev.checkpoint.kev import read_kev
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_checkpoint
from secjev.corpus.splits import DEVELOPMENT, digest, seeded
from secjev.files import require_new
from secjev.protocol.errors import DataError
from secjev.runtime.threads import usable_cpus
from secjev.terminal import progress_bar, say
from secjev.training.calibration import balanced_by_task, negative_log_likelihood
from secjev.training.decoder_student import DecoderStudent, untrained
from secjev.training.encoder_student import EncoderStudent
from secjev.training.optimizers import take_step
from secjev.training.recipe import Recipe, Schedule
from secjev.training.resume import Progress, ResumeFile, trained_tensors
from secjev.training.student import Predictions, Student, hardest

_MAX_GRADIENT_NORM = 1.0
_NOT_IN_FINGERPRINT = {"save_every_steps", "gradient_checkpointing"}  # they change no weight


def train(recipe: Recipe) -> dict[str, Any] | None:
    """Train, or resume, and write `recipe.out`. The main process gets the run's summary."""
    require_new(recipe.out)
    return run_of(recipe).finish(recipe.name)


def run_of(recipe: Recipe) -> "Run":
    return Run(recipe, recipe.out, partial(_student, recipe))


def _student(recipe: Recipe, accelerator: Accelerator) -> Student:
    dtype = torch.bfloat16 if accelerator.mixed_precision == "bf16" else torch.float32
    if recipe.base and not recipe.start:
        if read_base_config(folder := find_base(recipe.base)).get("model_type") == "bert":
            return EncoderStudent(recipe, import_bert(recipe.base, recipe.seed, recipe.state_layers))
        base = Base(folder)
        return DecoderStudent(recipe, untrained(base, recipe.base, recipe.interface), base, dtype, accelerator.device)
    if ((folder := find_checkpoint(recipe.start or "nano")) / HEAD_FILE).exists():
        start = read_kev(folder)
        return DecoderStudent(recipe, start, start.open_base(recipe.base), dtype, accelerator.device)
    if recipe.base:
        raise DataError(f"{recipe.start} is a whole model: give `start` or `base`, not both")
    return EncoderStudent(recipe, read_checkpoint(folder))


def _accelerator(precision: str) -> Accelerator:
    has_gpu = torch.cuda.is_available()
    if precision == "auto":  # without the instructions for it, bf16 is far slower than fp32
        fast = torch.cuda.is_bf16_supported() if has_gpu else torch.cpu._is_avx512_bf16_supported()
        precision = "bf16" if fast else "fp32"
    # Processes take different numbers of passes, so a pass must not wait for the others.
    unsynced = DistributedDataParallelKwargs(broadcast_buffers=False)
    return Accelerator(
        cpu=not has_gpu, mixed_precision="bf16" if precision == "bf16" else "no", kwargs_handlers=[unsynced]
    )


class Run:
    """Step n's scenes, rate and randomness depend on n alone, so a resumed run equals an unbroken one."""

    def __init__(self, recipe: Schedule, out: Path, student: Callable[[Accelerator], Student]) -> None:
        self._recipe, self._out, self._accelerator = recipe, out, _accelerator(recipe.precision)
        torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
        torch.manual_seed(recipe.seed)
        self._student = student(self._accelerator)
        gc.freeze()  # the records stay to the end, and would be searched for garbage again and again
        self._network, self._data = self._student.network, self._student.data
        self._model: nn.Module = self._accelerator.prepare(self._network)
        self._parameters = [p for p in self._network.parameters() if p.requires_grad]
        self._optimizers = self._student.optimizers()
        fingerprint = digest([recipe.model_dump(mode="json", exclude=_NOT_IN_FINGERPRINT), self._data.digest])
        out = out.resolve()
        self._resume = ResumeFile(out.with_name(f"{out.name}.resume.safetensors"), fingerprint)
        self._schedule = self._plan()

    def _plan(self) -> list[list[Any]]:
        steps = []
        size = self._recipe.scenes_per_step
        for epoch in range(self._recipe.epochs):
            order = seeded(self._recipe.seed, epoch).sample(self._data.train, len(self._data.train))
            steps += [order[first : first + size] for first in range(0, len(order), size)]
        return steps

    def finish(self, name: str | None = None) -> dict[str, Any] | None:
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
        temperature = self._student.calibrate(lambda records: self._predict(records).answers)
        summary = self._write(progress, name) | {"temperature": temperature} if main else None
        # A process that exits straight after a gather can abort, while a gloo thread still frees its tensors.
        self._accelerator.wait_for_everyone()
        self._accelerator.end_training()
        return summary

    def _step(self, progress: Progress) -> float:
        loss = self.backward(progress)
        if not nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True).isfinite():
            raise DataError(f"training diverged at step {progress.step}: lower `learning_rate`")
        take_step(self._optimizers, self._recipe, progress.step, len(self._schedule))
        return loss

    def backward(self, progress: Progress) -> float:
        """Give the parameters the gradients of a step's mean loss over scenes, and return this process's part of it."""
        student, accelerator, recipe, step = self._student, self._accelerator, self._recipe, progress.step
        random = seeded(recipe.seed, step, accelerator.process_index)
        torch.manual_seed(random.getrandbits(32))
        scenes = list(enumerate(self._schedule[step]))
        share = scenes[accelerator.process_index :: accelerator.num_processes]
        lessons = [student.lesson(r, seeded(recipe.seed, step, "scene", n), True) for n, r in share or scenes[:1]]
        # Gradients are averaged over processes. One with no scene must still take part, with weight 0.
        weight = accelerator.num_processes * len(share) / len(scenes)
        progress.tokens += round(sum(lesson.tokens for lesson in lessons) / len(lessons) * len(scenes))
        if recipe.hardest_share < 1:
            with accelerator.autocast():
                count = math.ceil(recipe.hardest_share * len(lessons))
                lessons = hardest(student, lessons, count, random)
        parts = list(student.passes(lessons))
        total = 0.0
        for part in parts:
            with nullcontext() if part is parts[-1] else accelerator.no_sync(self._model):
                loss = student.losses(self._model, part, random).sum() * weight / len(lessons)
                accelerator.backward(loss)
            total += loss.item()
        return total

    def _predict(self, records: Sequence[Any], random: Random | None = None) -> Predictions:
        accelerator = self._accelerator
        lessons = [
            self._student.lesson(r, random) for r in records[accelerator.process_index :: accelerator.num_processes]
        ]
        self._network.eval()
        with accelerator.autocast():
            mine = self._student.predict(lessons)
        self._network.train()
        predictions = Predictions()
        for part in gather_object([mine]):
            predictions.add(part)
        return predictions

    def _evaluate(self, progress: Progress) -> None:
        predictions = self._predict(self._data.development, seeded(self._recipe.seed, DEVELOPMENT))
        tasks, probes = balanced_by_task(predictions.answers), predictions.probe_scores()
        balanced, nll = fmean(tasks.values()), negative_log_likelihood(predictions.answers)
        entry = {"step": progress.step, "balanced": balanced, "nll": nll, "tasks": tasks, "probes": probes}
        progress.history.append(entry)
        if _best(progress) is entry:
            progress.best = trained_tensors(self._network)
        if self._accelerator.is_main_process:
            say(f"Step {progress.step}: development balanced accuracy {balanced:.2%}, NLL {nll:.4f}")
            for scores in filter(None, (tasks, probes)):
                say("  " + ", ".join(f"{name} {score:.1%}" for name, score in scores.items()))

    def _write(self, progress: Progress, name: str | None) -> dict[str, Any]:
        record = {
            "from": self._student.origin,
            "data_sha256": self._data.digest,
            "scenes": len(self._data.train),
            "tokens": progress.tokens,
            "steps": progress.step,
            "seconds": round(progress.seconds),
            "development": _best(progress),
        }
        self._student.write(name or self._out.resolve().name, date.today().isoformat(), record)
        self._resume.path.unlink()
        return {"out": str(self._out), **record}


def _best(progress: Progress) -> dict[str, Any]:
    return max(progress.history, key=lambda entry: (entry["balanced"], -entry["nll"]))
