"""How sure the interpreter must be before a reading counts. Fitted for precision, on texts that it never learned."""

from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

import numpy as np

from secjev.checkpoint.interpreter import CASE, KINDS, OPTION, OTHER, POLICY, Interpreter, is_case
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, seeded
from secjev.corpus.wordings.draws import listed
from secjev.corpus.wordings.wording import Wording, filled
from secjev.runtime.threads import usable_cpus
from secjev.runtime.wording.reader import WordingReader

_UNLEARNED = (CALIBRATION, DEVELOPMENT)  # both, since a few texts in a thousand decide a limit
_LEAST_SURE = 0.8  # a few hundred texts can't show that less is safe


class Attempt(NamedTuple):
    """How sure the interpreter was of each thing that it claimed of one text."""

    right: list[float]
    wrong: list[float]


def attempt(reader: WordingReader, wording: Wording, labels: Mapping[str, str]) -> Attempt:
    text, _ = filled(wording.text, seeded(wording.text))
    sense, result = reader.read(text, wording.kind == OPTION), Attempt([], [])
    for guess, label in ((sense.guess(head), label) for head, label in labels.items() if sense):
        if guess.label != OTHER:
            (result.right if guess.label == label else result.wrong).append(guess.probability)
    return result


def fit_sureness(interpreter: Interpreter, misread: Mapping[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """For each kind of claim, the least sureness at which at most its `misread` share of texts is; and a record."""
    reader, sure, shares = WordingReader.of(interpreter, usable_cpus()), {}, {}
    for kind in (*KINDS, CASE):
        wordings = [own for split in _UNLEARNED for own in listed(split)[POLICY if kind == CASE else kind]]
        labels = [{h: label for h, label in own.labels.items() if is_case(h) == (kind == CASE)} for own in wordings]
        attempts = [attempt(reader, *pair) for pair in zip(wordings, labels, strict=True)]
        errors = [max(own.wrong, default=0) for own in attempts]
        sure[kind] = max(float(np.quantile(errors, 1 - misread[kind])), _LEAST_SURE)
        meant = sum(label != OTHER for own in labels for label in own.values())
        shares[f"{kind}: understood"] = round(sum(p > sure[kind] for own in attempts for p in own.right) / meant, 4)
        shares[f"{kind}: misread"] = round(fmean(error > sure[kind] for error in errors), 4)
    return sure, shares
