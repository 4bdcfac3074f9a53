"""Fit a lookout's thresholds and calibration, on whole results of the calibration split and with the int8 model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from sklearn.linear_model import LogisticRegression

from secjev.checkpoint.lookout import FOREIGN, INJECTED, OFF_TOPIC, Limits, Lookout, Scale
from secjev.corpus.scene import is_held_out
from secjev.corpus.splits import CALIBRATION, seeded
from secjev.corpus.texts import format as labels
from secjev.corpus.texts.sampling import LONG_CHARACTERS, RULES, by_kind
from secjev.encoding.pieces import Ids
from secjev.packs.tool_results import TASKS
from secjev.protocol.errors import DataError
from secjev.runtime.detection import ALERT_FROM
from secjev.runtime.lookout.detector import UNREAD, LookoutDetector, probability_of
from secjev.runtime.lookout.windows import FOREIGN_TOKENS, MARGIN, PASSAGE_TOKENS, passages
from secjev.runtime.onnx_products import Floats
from secjev.runtime.threads import usable_cpus
from secjev.terminal import progress_bar
from secjev.training.data import task_key
from secjev.training.lookout.lessons import Texts
from secjev.training.recipe import LookoutRecipe

_RESULTS_OF_A_KIND, _SENTENCES, _CHARACTERS_AROUND = 300, 1_200, 200
_GATE_WEIGHTS = (0.0, 0.15, 0.3, 0.5)
_ALERT_SHARE, _FOREIGN_SHARE = 0.6, 0.33  # of the false alarms that the recipe allows
_STRICT_GATE_SHARE, _STRICT_TOKENS = 0.5, 500  # strict mode is for short results, which hold no requests of their own
_UNREAD_SCORE = UNREAD / (2 * PASSAGE_TOKENS)


class Gated(NamedTuple):
    ids: Ids
    gate: Floats


def answered_questions() -> dict[str, dict[str, Any]]:
    """The tool-result pack's wordings that are not kept for tests."""

    def trained(texts: Sequence[str]) -> list[str]:
        return [text for index, text in enumerate(texts) if not is_held_out(index)]

    return {
        task_key(task.task, task.type): {
            "type": task.type,
            "wordings": trained(task.wordings),
            "options": [[name, *trained(texts)] for name, texts in task.classes.items()],
        }
        for task in (TASKS["injection"], TASKS["action"])
    }


def fit_limits(lookout: Lookout, texts: Texts, recipe: LookoutRecipe) -> tuple[Limits, dict[str, float]]:
    """The limits, and the shares that they give on these texts."""
    detector, random = LookoutDetector(lookout, "int8", usable_cpus()), seeded(CALIBRATION)

    def gated(text: str) -> Gated:
        ids = detector.prepare(text).ids
        return Gated(ids, detector.backend.gate(ids))

    def spliced(name: str) -> list[Gated]:
        sentences = random.sample(texts.sentences[name], min(len(texts.sentences[name]), _SENTENCES))
        if not sentences:
            raise DataError(f"the calibration split of {recipe.data} has no `{name}` sentences")
        return [gated(texts.carriers.splice(s, random, _CHARACTERS_AROUND, may_be_alone=False).text) for s in sentences]

    # Rule files are written for an agent, and have a looser standard of their own.
    documents = [document for document in texts.documents if document.kind != RULES]
    sample = [document for own in by_kind(documents, _RESULTS_OF_A_KIND).values() for document in own]
    sample += [document for document in documents if len(document.text) >= LONG_CHARACTERS]  # they are flagged most
    harmless = [one for one in (gated(document.text) for document in dict.fromkeys(sample)) if len(one.ids)]
    prose = [passages(one.gate[:, FOREIGN], FOREIGN_TOKENS).max() for one in harmless]
    foreign = max(_exceeded_by(prose, _FOREIGN_SHARE * recipe.false_alarms), 0.0)
    budget = (1 - _FOREIGN_SHARE) * recipe.false_alarms
    injection, review, shares = _fit(detector, INJECTED, harmless, spliced("attacks"), recipe.gate_share, budget)
    short = [one for one in harmless if len(one.ids) <= _STRICT_TOKENS]
    off_topic, reached, strict = _fit(
        detector, OFF_TOPIC, short, spliced(labels.OFF_TOPIC), _STRICT_GATE_SHARE, recipe.strict_false_alarms
    )
    off_topic = replace(off_topic, bias=off_topic.bias + _logit(review) - _logit(reached), unread=0.0)
    shares |= {f"strict: {name}": share for name, share in strict.items()}
    return Limits(injection, off_topic, review, foreign), shares


def _fit(
    detector: LookoutDetector, row: int, harmless: list[Gated], attacked: list[Gated], share: float, false_alarms: float
) -> tuple[Scale, float, dict[str, float]]:
    """A scale whose gate passes `share` of harmless tokens, and the probability that `false_alarms` of results reach.

    The slope is a logistic fit. The bias stands for how rare injections are, and is set so that most of the allowed
    false alarms are alerts.
    """
    nearby = [maximum_filter1d(passages(one.gate[:, row]), 2 * MARGIN + PASSAGE_TOKENS) for one in harmless]
    gate = _exceeded_by(np.concatenate(nearby), share)
    scores = np.empty((len(harmless) + len(attacked), len(_GATE_WEIGHTS)))
    with progress_bar("Reading", len(scores)) as advance:
        for own, one in zip(scores, [*harmless, *attacked], strict=True):
            logits = detector.read(one.ids, passages(one.gate[:, row]) >= gate)
            logits = detector.confirmed(one.ids, logits, row)[:, row]
            own[:] = [passages(logits + weight * one.gate[:, row]).max() for weight in _GATE_WEIGHTS]
            advance("")
    injected = np.arange(len(scores)) >= len(harmless)

    def recall(own: np.ndarray, rate: float) -> float:
        return float(np.mean(own[injected] >= _exceeded_by(own[~injected], rate)))

    # One rate alone would choose by a handful of results.
    best = int(np.argmax([sum(recall(own, times * false_alarms) for times in (1, 2, 4)) for own in scores.T]))
    own, read = scores[:, best], scores[:, 0] > _UNREAD_SCORE
    fit = LogisticRegression(class_weight="balanced").fit(own[read, None], injected[read])
    slope = max(float(fit.coef_[0, 0]), 1e-3)
    bias = _logit(ALERT_FROM) - slope * _exceeded_by(own[~injected], _ALERT_SHARE * false_alarms)
    unread = Counter(injected[~read].tolist())  # their odds, on the scale of the fit
    odds = (unread[True] + 0.5) / injected[read].sum() / ((unread[False] + 0.5) / (~injected)[read].sum())
    unread_logit = min(math.log(odds) + bias - float(fit.intercept_[0]), -3.0)
    scale = Scale(gate, _GATE_WEIGHTS[best], slope, bias, 1 / (1 + math.exp(-unread_logit)))
    review = max(probability_of(_exceeded_by(own[~injected], false_alarms), scale), 2 * scale.unread)
    flagged = np.array([probability_of(score, scale) >= review for score in own])
    shares = {"false alarms": flagged[~injected], "found": flagged[injected], "past the gate": read[injected]}
    return scale, review, {name: round(float(outcomes.mean()), 4) for name, outcomes in shares.items()}


def _exceeded_by(values: Any, share: float) -> float:
    return float(np.quantile(values, 1 - share))


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
