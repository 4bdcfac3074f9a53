"""The loss, and predictions, over lessons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.checkpoint.format import HINTS, MARKS, OTHER, TASKS
from secjev.network.batch import collate
from secjev.network.pointer import Logits
from secjev.protocol.limits import MAX_STATE_TOKENS
from secjev.training.calibration import Prediction
from secjev.training.lessons import Lesson
from secjev.training.probes import Floats, hint_targets, mark_targets
from secjev.training.student import NO_LABEL, Predictions, cross_entropy, scene_means

_TOKENS_PER_PASS = 4_000  # bounds memory; a longer scene gets a pass of its own
_TASK_WEIGHT, _HINT_WEIGHT = 0.3, 0.3


def passes(lessons: Sequence[Lesson]) -> Iterator[Sequence[Lesson]]:
    """Runs of lessons that fit one forward pass, about equal in size. Tool results stay together."""
    lessons = sorted(lessons, key=lambda lesson: not lesson.is_tool_result)
    total = sum(lesson.tokens for lesson in lessons)
    size, start, tokens = total / (total // _TOKENS_PER_PASS + 1), 0, 0
    for index, lesson in enumerate(lessons, 1):
        tokens += lesson.tokens
        if tokens >= size or index == len(lessons):
            yield lessons[start:index]
            start, tokens = index, 0


def companions(lessons: Sequence[Lesson], random: Random, share: float) -> dict[int, list[int]]:
    """Long tool results at almost no cost: some lessons' questions also read the pass's harmless ones.

    Blocks don't see each other, so those are computed once, and harmless text changes no label.
    """
    harmless = [index for index, lesson in enumerate(lessons) if lesson.is_harmless_tool_result]
    chosen: dict[int, list[int]] = {}
    for index, lesson in enumerate(lessons):
        if harmless and lesson.is_tool_result and random.random() < share:
            room, chosen[index] = random.uniform(0.1, 1.1) * MAX_STATE_TOKENS - lesson.tokens, []
            while room > 0:
                chosen[index].append(random.choice(harmless))
                room -= lessons[chosen[index][-1]].tokens
    return chosen


@dataclass(frozen=True)
class Objective:
    rows: Mapping[str, list[str]]  # of each probe
    mark_weights: Mapping[str, float]

    def losses(self, model: nn.Module, lessons: Sequence[Lesson], seen: Mapping[int, Sequence[int]]) -> Tensor:
        """For each lesson, its marks' loss and the mean of its questions'."""
        logits, probes = _run(model, lessons, seen)
        targets = [target for lesson in lessons for target in lesson.targets]
        right = [target.label.option if target.label else NO_LABEL for target in targets]
        kinds = [self.rows[TASKS].index(target.kind) for target in targets]
        losses = cross_entropy(_by_question(logits, lessons), right) + _TASK_WEIGHT * cross_entropy(
            probes[TASKS], kinds
        )
        if HINTS in probes:
            losses = losses + _HINT_WEIGHT * _binary(probes[HINTS], hint_targets(lessons, self.rows[HINTS])).sum(1)
        by_lesson = scene_means(losses, [len(lesson.targets) for lesson in lessons])
        if MARKS not in probes:
            return by_lesson
        by_token = _binary(probes[MARKS], mark_targets(lessons, self.rows[MARKS], self.mark_weights))
        return by_lesson + torch.stack([own.sum() for own in by_token.split([x.state_tokens for x in lessons])])

    @torch.no_grad()
    def predict(self, model: nn.Module, lessons: Sequence[Lesson]) -> Predictions:
        predictions = Predictions()
        for part in passes(lessons):
            logits, probes = _run(model, part, {})
            targets = [target for lesson in part for target in lesson.targets]
            found = Predictions(probes={"familiar": [], "unfamiliar": []})
            kinds = probes[TASKS].argmax(1).tolist()
            for own, (kind, question_type, label), guess in zip(
                _by_question(logits, part), targets, kinds, strict=True
            ):
                if label:
                    found.answers.append(Prediction(own.cpu().numpy(), label, question_type))
                found.probes["familiar" if label else "unfamiliar"].append(
                    (self.rows[TASKS][guess] == OTHER) == (kind == OTHER)
                )
            if MARKS in probes:
                marked, known = mark_targets(part, self.rows[MARKS], self.mark_weights) > 0
                raised = probes[MARKS].cpu().numpy() > 0
                for column, name in enumerate(self.rows[MARKS]):
                    found.probes[f"{name} recall"] = raised[marked[:, column], column].tolist()
                    found.probes[f"{name} precision"] = marked[(raised & known)[:, column], column].tolist()
            predictions.add(found)
        return predictions


def _run(model: nn.Module, lessons: Sequence[Lesson], seen: Mapping[int, Sequence[int]]) -> Logits:
    outputs: Logits = model(collate([lesson.encoded for lesson in lessons], next(model.parameters()).device, seen))
    return outputs


def _by_question(logits: Tensor, lessons: Sequence[Lesson]) -> Sequence[Tensor]:
    parts: Sequence[Tensor] = logits.split([count for lesson in lessons for count in lesson.encoded.option_counts])
    return parts


def _binary(logits: Tensor, targets_and_weights: Floats) -> Tensor:
    targets, weights = torch.from_numpy(targets_and_weights).to(logits.device)
    return functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")
