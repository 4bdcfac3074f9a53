"""Two models on the same questions: paired intervals from resamples of whole groups, stratified by source."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secjev.evaluation.metrics import BINS, Floats, Scores, grouped
from secjev.evaluation.outcomes import Outcome
from secjev.protocol.errors import DataError

RESAMPLES = 2_000
_CELLS_AT_ONCE = 4_000_000


def compare(first: Sequence[Outcome], second: Sequence[Outcome], seed: int = 0) -> dict[str, Any]:
    """Each metric of both, and the second's lead with its 95% interval."""
    first, second = _paired(first, second)
    groups, group_of = _numbered([(o.source, o.group) for o in first])
    classes, class_of = _numbered([(o.task, o.gold_class) for o in first])
    sums = np.hstack([_sums(outcomes, group_of, class_of) for outcomes in (first, second)])
    random, resampled = np.random.default_rng(seed), np.zeros((RESAMPLES, sums.shape[1]))
    for members in grouped(range(len(groups)), lambda index: groups[index][0]).values():
        size = len(members)
        for part in np.array_split(resampled, min(size * RESAMPLES // _CELLS_AT_ONCE + 1, RESAMPLES)):
            part += random.multinomial(size, np.full(size, 1 / size), len(part)) @ sums[members]
    tasks = grouped(range(len(classes)), lambda index: classes[index][0])
    ones, others = (_metrics(half, tasks) for half in np.hsplit(np.vstack([sums.sum(0), resampled]), 2))
    result: dict[str, Any] = {"questions": len(first), "groups": len(groups), "overall": {}, "tasks": {}}
    for (task, metric), one in ones.items():
        lead = others[task, metric] - one
        row = {"first": one[0], "second": one[0] + lead[0], "difference": lead[0]}
        row |= zip(("low", "high"), np.nanpercentile(lead[1:], (2.5, 97.5)), strict=True)
        place = result["overall"] if task is None else result["tasks"].setdefault(task, {})
        place[metric] = {name: float(value) for name, value in row.items()}
    return result


def _paired(*both: Sequence[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    first, second = (sorted(outcomes, key=lambda o: (o.id, o.line)) for outcomes in both)
    if [o.id for o in first] != [o.id for o in second]:
        shared = len({o.id for o in first} & {o.id for o in second})
        raise DataError(
            f"the two evaluations have {len(first):,} and {len(second):,} questions, and share {shared:,} distinct "
            "ones: evaluate both models on the same data"
        )
    return first, second


def _numbered(keys: list[tuple[str, str]]) -> tuple[list[tuple[str, str]], NDArray[np.intp]]:
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    return list(numbers), np.array([numbers[key] for key in keys])


def _sums(outcomes: Sequence[Outcome], group_of: NDArray[np.intp], class_of: NDArray[np.intp]) -> Floats:
    """[group, column]: questions by class, right ones by class, overconfidence by bin, NLL and Brier score."""
    scores, classes = Scores.of(outcomes), class_of.max() + 1
    sums = np.zeros((group_of.max() + 1, 2 * classes + BINS + 2))
    np.add.at(sums, (group_of, class_of), 1)
    np.add.at(sums, (group_of, classes + class_of), scores.right)
    np.add.at(sums, (group_of, 2 * classes + scores.bins), scores.confidence - scores.right)
    np.add.at(sums[:, -2:], group_of, np.column_stack([scores.nll, scores.brier]))
    return sums


def _metrics(sums: Floats, tasks: dict[str, list[int]]) -> dict[tuple[str | None, str], Floats]:
    """By task, or None for all, and metric: a value for each row. A class that a resample lacks is left out of it."""
    counts, right = np.hsplit(sums[:, : -BINS - 2], 2)
    by_task: dict[tuple[str | None, str], Floats] = {}
    with np.errstate(invalid="ignore"):
        for task, own in tasks.items():
            by_task[task, "accuracy"] = right[:, own].sum(1) / counts[:, own].sum(1)
            by_task[task, "balanced"] = _mean_of_known((right[:, own] / counts[:, own]).T)
    total = counts.sum(1)
    overall = {
        "task_macro": _mean_of_known(np.array([by_task[task, "accuracy"] for task in tasks])),
        "balanced": _mean_of_known(np.array([by_task[task, "balanced"] for task in tasks])),
        "accuracy": right.sum(1) / total,
        "nll": sums[:, -2] / total,
        "brier": sums[:, -1] / total,
        "ece": np.abs(sums[:, -BINS - 2 : -2]).sum(1) / total,
    }
    return {**{(None, name): values for name, values in overall.items()}, **by_task}


def _mean_of_known(rows: Floats) -> Floats:
    mean: Floats = np.nansum(rows, 0) / np.isfinite(rows).sum(0)
    return mean
