"""A lookout's recipe to its checkpoint. Each finished stage is kept until the end, so a stopped run goes on."""

import json
import shutil
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator

from secjev.checkpoint.cache import sha256
from secjev.checkpoint.format import PACKED_SCALES, SIGNALS, packed, unpacked
from secjev.checkpoint.lookout import Lookout
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_lookout, write_checkpoint
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, TRAIN, digest, seeded
from secjev.corpus.texts.format import Document, Sentence, part_path, read_documents, read_sentences
from secjev.encoding.pieces import Ids, Pieces
from secjev.files import replaced_file, require_new
from secjev.runtime.lookout.backend import Backend
from secjev.runtime.threads import usable_cpus
from secjev.terminal import say
from secjev.training.lookout.lessons import Texts
from secjev.training.lookout.limits import answered_questions, fit_limits
from secjev.training.lookout.mining import mine
from secjev.training.lookout.start import untrained
from secjev.training.lookout.student import LookoutStudent
from secjev.training.recipe import LookoutRecipe, Stage
from secjev.training.student import Draws
from secjev.training.trainer import Run


def train_lookout(recipe: LookoutRecipe) -> dict[str, Any]:
    require_new(recipe.out)
    return Stages(recipe).finish()


class Stages:
    def __init__(self, recipe: LookoutRecipe) -> None:
        out = recipe.out.resolve()
        self._recipe, self._work = recipe, out.with_name(f"{out.name}.stages")
        self._start = self._folder(0) if recipe.base else find_checkpoint(recipe.start)
        if not self._start.exists():
            say("Choosing the vocabulary")
            texts = chain[Document | Sentence](read_documents(recipe.data, TRAIN), read_sentences(recipe.data, TRAIN))
            write_checkpoint(untrained(str(recipe.base), recipe.vocabulary, texts), self._start)
        self._pieces = Pieces(read_lookout(self._start).tokenizer_json)

    def _folder(self, stages: int) -> Path:
        """Named by all that led to it, so that a changed recipe never goes on from another's stage."""
        recipe = self._recipe
        origin = [recipe.base, recipe.vocabulary] if recipe.base else recipe.start
        steps = [stage.model_dump(exclude={"save_every_steps"}) for stage in recipe.stages[:stages]]
        return self._work / f"{stages}-{digest([str(recipe.data), origin, steps])}"

    def learn(self) -> Path:
        """Run the stages that are left, and return the last one's checkpoint."""
        latest = self._start
        for number, stage in enumerate(self._recipe.stages, 1):
            if not (out := self._folder(number)).exists():
                say(f"Stage {number} of {len(self._recipe.stages)}: the {stage.part}")
                Run(stage, out, partial(self._student, stage, read_lookout(latest), out)).finish()
            latest = out
        return latest

    def finish(self) -> dict[str, Any]:
        recipe, lookout = self._recipe, self._averaged(read_lookout(self.learn()))
        say("Fitting the limits")
        limits, shares = fit_limits(lookout, Texts(recipe.data, CALIBRATION, self._pieces), recipe)
        name, training = recipe.name or recipe.out.resolve().name, lookout.training | {"calibration": shares}
        fitted = replace(lookout, limits=limits, questions=answered_questions(), training=training)
        write_checkpoint(replace(fitted, name=name, released=date.today().isoformat()), recipe.out)
        shutil.rmtree(self._work, ignore_errors=True)
        return {"out": str(recipe.out), **training}

    def _averaged(self, last: Lookout) -> Lookout:
        """The mean of several stages' readers errs less on new text than the last one alone."""
        stages, weights = [read_lookout(self._folder(n)).weights for n in self._recipe.averaged], dict(last.weights)
        for name, tensor in last.weights.items() if stages else ():
            if name.startswith(("layers.", SIGNALS)) and not name.endswith(PACKED_SCALES):
                mean = np.mean([unpacked(own, name) for own in stages], axis=0)
                weights |= packed(name, mean) if tensor.dtype == np.int8 else {name: mean}
        return replace(last, weights=weights)

    @cached_property
    def _texts(self) -> Texts:
        return Texts(self._recipe.data, TRAIN, self._pieces)

    def _student(self, stage: Stage, start: Lookout, out: Path, _: Accelerator) -> LookoutStudent:
        counts: dict[str, int] = {str(name): count for name, count in stage.draws.items()}
        mined = self._mined(stage, start, out.with_suffix(".mined.json")) if counts.pop("mined", 0) else []
        held_out = Texts(self._recipe.data, DEVELOPMENT, self._pieces)
        each = {name: stage.held_out_scenes // 2 for name in ("attacks", "harmless") if held_out.sentences[name]}
        files = [sha256(part_path(self._recipe.data, name, TRAIN)) for name in ("documents", "sentences")]
        train = [*self._texts.draws(counts, seeded(out.name), stage.repeats), *mined]
        draws = Draws(train, held_out.draws(each, seeded(DEVELOPMENT)), digest(files))
        return LookoutStudent(stage, start, self._texts, draws, out)

    def _mined(self, stage: Stage, start: Lookout, path: Path) -> list[Ids]:
        if not path.exists():
            backend, documents = Backend(start, "int8", usable_cpus()), self._texts.document_ids
            windows = mine(backend, documents, stage.draws["mined"], stage.mined_from, seeded(path.name))
            with replaced_file(path) as draft:
                draft.write_text(json.dumps([window.tolist() for window in windows]), encoding="utf-8")
        return [np.array(window, np.int32) for window in json.loads(path.read_bytes())]
