"""How sure the interpreter must be before a reading counts. Fitted for precision, on texts that it never learned."""

from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

import numpy as np

from secjev.checkpoint.interpreter import KINDS, OPTION, OTHER, POLICY, Interpreter, task_of
from secjev.corpus.splits import CALIBRATION, seeded
from secjev.corpus.wordings.draws import listed
from secjev.corpus.wordings.wording import Wording, filled
from secjev.runtime.threads import usable_cpus
from secjev.runtime.wording.reader import WordingReader

_LEAST_SURE = 0.8  # a few hundred texts can't show that less is safe


class Attempt(NamedTuple):
    """How sure the interpreter was of each thing that it claimed of one text."""

    right: list[float]
    wrong: list[float]


def attempt(reader: WordingReader, wording: Wording) -> Attempt:
    """A policy's action in one case is claimed no more surely than that it is the pack's policy at all."""
    text, _ = filled(wording.text, seeded(wording.text))
    sense, result = reader.read(text, wording.kind == OPTION), Attempt([], [])
    if sense is None:
        return result
    for head, label in wording.labels.items():
        guess, whole = sense.guess(head), sense.guess(task_of(head) if wording.kind == POLICY else head)
        if whole.label != OTHER:
            (result.right if guess.label == label else result.wrong).append(min(guess.probability, whole.probability))
    return result


def fit_sureness(interpreter: Interpreter, misread: Mapping[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """For each kind of text, the least sureness at which at most its `misread` share is read wrongly; and a record."""
    reader, sure, shares = WordingReader.of(interpreter, usable_cpus()), {}, {}
    for kind in KINDS:
        wordings = listed(CALIBRATION)[kind]
        attempts = [attempt(reader, wording) for wording in wordings]
        errors = [max(own.wrong, default=0) for own in attempts]
        sure[kind] = max(float(np.quantile(errors, 1 - misread[kind])), _LEAST_SURE)
        meant = sum(label != OTHER for wording in wordings for label in wording.labels.values())
        shares[f"{kind}: understood"] = round(sum(p > sure[kind] for own in attempts for p in own.right) / meant, 4)
        shares[f"{kind}: misread"] = round(fmean(error > sure[kind] for error in errors), 4)
    return sure, shares
