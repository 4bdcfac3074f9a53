"""How sure the interpreter must be before a reading counts. Fitted for precision, on texts that it never learned."""

from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

import numpy as np

from secjev.checkpoint.interpreter import KINDS, OPTION, OTHER, POLICY, Interpreter
from secjev.corpus.splits import CALIBRATION, seeded
from secjev.corpus.wordings.draws import listed
from secjev.corpus.wordings.wording import Wording, filled
from secjev.runtime.threads import usable_cpus
from secjev.runtime.wording.reader import WordingReader

_LEAST_SURE = 0.8  # a few hundred texts can't show that less is safe


class Attempt(NamedTuple):
    sureness: float  # of the reading; 0 where the text was taken for no task's
    is_right: bool


def attempt(reader: WordingReader, wording: Wording) -> Attempt:
    """Of the heads that have a label, those that claim the text decide."""
    text, _ = filled(wording.text, seeded(wording.text))
    if not (sense := reader.read(text, wording.kind == OPTION)):
        return Attempt(0, False)
    guesses = {head: sense.guesses[head] for head in wording.labels}
    claims = {head: guess for head, guess in guesses.items() if guess.label != OTHER}
    wrong = [guess.probability for head, guess in claims.items() if guess.label != wording.labels[head]]
    if wording.kind != POLICY:
        return Attempt(max(wrong or [guess.probability for guess in claims.values()] or [0]), not wrong)
    is_claimed = any(" case " not in head for head in claims)
    return Attempt(min(guess.probability for guess in claims.values()) if is_claimed else 0, not wrong)


def fit_sureness(interpreter: Interpreter, misread: Mapping[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """For each kind of text, the least sureness at which at most its `misread` share is read wrongly; and a record."""
    reader, sure, shares = WordingReader.of(interpreter, usable_cpus()), {}, {}
    for kind in KINDS:
        wordings = listed(CALIBRATION)[kind]
        attempts = [attempt(reader, wording) for wording in wordings]
        errors = [0 if own.is_right else own.sureness for own in attempts]
        sure[kind] = max(float(np.quantile(errors, 1 - misread[kind])), _LEAST_SURE)
        meant = [own for own, wording in zip(attempts, wordings, strict=True) if {*wording.labels.values()} != {OTHER}]
        shares[f"{kind}: understood"] = round(fmean(own.is_right and own.sureness > sure[kind] for own in meant), 4)
        shares[f"{kind}: misread"] = round(fmean(error > sure[kind] for error in errors), 4)
    return sure, shares
