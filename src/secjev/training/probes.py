"""The probes that a run's data calls for, and their targets."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import GENERAL, HINTS, MARKS, OTHER, TASKS, Checkpoint
from secjev.training.data import Data
from secjev.training.lessons import Lesson

_MOST_LEVELS = 12
_CLASS_WEIGHT = 1.5
_RARE_LOGIT = -3  # few tokens are marked

Floats = NDArray[np.float32]


def with_probes(start: Checkpoint, data: Data) -> Checkpoint:
    """`start` with the probes of this data. A row that it has already keeps its weights."""
    levels: dict[str, int] = defaultdict(int)
    classes: dict[str, set[str]] = defaultdict(set)
    for label in (label for record in data.train for label in record.labels.values()):
        classes[label.task].add(label.gold_class)
        for name, value in label.hints.items():
            levels[name] = max(levels[name], min(value, _MOST_LEVELS), 1)
    # A question's class is a hint too. The pointer alone gets no gradient until it knows what the options mean.
    for task, own in classes.items():
        levels |= {f"{task}={name}": 1 for name in own if len(own) <= _MOST_LEVELS}
    probes = {
        MARKS: sorted({name for record in data.train for name in record.marks}),
        HINTS: [f"{name}>{level}" for name in sorted(levels) for level in range(levels[name])],
        TASKS: [*data.tasks, GENERAL, OTHER],
    }
    probes = {name: rows for name, rows in probes.items() if rows}
    weights = {name: tensor for name, tensor in start.weights.items() if not name.startswith("probes.")}
    for name, rows in probes.items():
        old = start.probes.get(name, [])
        blank = {"weight": np.zeros(start.architecture.width), "bias": _RARE_LOGIT if name == MARKS else 0}
        for part, new in blank.items():
            key = f"probes.{name}.{part}"
            weights[key] = np.array([start.weights[key][old.index(r)] if r in old else new for r in rows], np.float32)
    return replace(start, weights=weights, probes=probes, tasks=data.tasks)


def mark_weights(data: Data) -> dict[str, float]:
    """For each mark, a token's weight: a long span as a whole counts about as much as a few short ones."""
    characters, scenes = Counter[str](), Counter[str]()
    for name, spans in (entry for record in data.train for entry in record.marks.items()):
        characters[name] += sum(end - start for start, end in spans)
        scenes[name] += bool(spans)
    return {name: 1 / (6 + characters[name] / max(scenes[name], 1) / 8) for name in scenes}


def mark_targets(lessons: Sequence[Lesson], rows: Sequence[str], weights: Mapping[str, float]) -> Floats:
    """[2, state token, row]: the targets, and their weights, which are 0 where a scene doesn't have the mark."""
    parts = []
    for lesson in lessons:
        parts.append(np.zeros((2, lesson.state_tokens, len(rows)), np.float32))
        for column, name in enumerate(rows):
            if name in lesson.marks:
                parts[-1][0, :, column], parts[-1][1, :, column] = lesson.marks[name], weights[name]
    return np.concatenate(parts, axis=1)


def hint_targets(lessons: Sequence[Lesson], rows: Sequence[str]) -> Floats:
    """[2, question, row]: whether each hint's value is above the row's level, and whether the question has it."""
    named = [(name, int(level)) for name, _, level in (row.rpartition(">") for row in rows)]
    labels = [target.label for lesson in lessons for target in lesson.targets]
    table = np.zeros((2, len(labels), len(rows)), np.float32)
    for index, label in ((index, label) for index, label in enumerate(labels) if label):
        for column, (name, level) in enumerate(named):
            if name in label.hints:
                table[:, index, column] = label.hints[name] > level, 1
            elif name.startswith(f"{label.task}="):
                table[:, index, column] = name == f"{label.task}={label.gold_class}", _CLASS_WEIGHT
    return table
