"""The loss, and predictions, over lessons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.checkpoint.format import HINTS, MARKS, OTHER, TASKS
from secjev.network.batch import collate
from secjev.network.pointer import Outputs
from secjev.protocol.limits import MAX_STATE_TOKENS
from secjev.training.calibration import Prediction
from secjev.training.lessons import Lesson
from secjev.training.probes import Floats, hint_targets, mark_targets

_TOKENS_PER_PASS = 4_000  # bounds memory; a longer scene gets a pass of its own
_TASK_WEIGHT, _HINT_WEIGHT = 0.3, 0.3
_NO_LABEL = -100
# Above the first, a loss may come from a doubtful label. The second keeps some easy scenes in the draw.
_HARD_ENOUGH, _LEAST_CHANCE = 0.7, 0.01


def passes(lessons: Sequence[Lesson]) -> Iterator[Sequence[Lesson]]:
    """Runs of lessons that fit one forward pass, about equal in size. Tool results stay together."""
    lessons = sorted(lessons, key=lambda lesson: not lesson.is_tool_result)
    total = sum(lesson.encoded.tokens for lesson in lessons)
    size, start, tokens = total / (total // _TOKENS_PER_PASS + 1), 0, 0
    for index, lesson in enumerate(lessons, 1):
        tokens += lesson.encoded.tokens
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
            room, chosen[index] = random.uniform(0.1, 1.1) * MAX_STATE_TOKENS - lesson.encoded.tokens, []
            while room > 0:
                chosen[index].append(random.choice(harmless))
                room -= lessons[chosen[index][-1]].encoded.tokens
    return chosen


@dataclass
class Predictions:
    answers: list[Prediction] = field(default_factory=list)
    # Outcomes of the probes, by what they measure: each is the share of its list that is true.
    probes: dict[str, list[bool]] = field(default_factory=dict)

    def add(self, other: "Predictions") -> None:
        self.answers += other.answers
        for name, outcomes in other.probes.items():
            self.probes.setdefault(name, []).extend(outcomes)

    def probe_scores(self) -> dict[str, float]:
        return {name: fmean(outcomes) for name, outcomes in sorted(self.probes.items()) if outcomes}


@dataclass(frozen=True)
class Objective:
    rows: Mapping[str, list[str]]  # of each probe
    mark_weights: Mapping[str, float]

    def losses(self, model: nn.Module, lessons: Sequence[Lesson], seen: Mapping[int, Sequence[int]]) -> Tensor:
        """For each lesson, its marks' loss and the mean of its questions', so that many questions count once."""
        logits, probes = _run(model, lessons, seen)
        targets = [target for lesson in lessons for target in lesson.targets]
        right = [target.label.option if target.label else _NO_LABEL for target in targets]
        kinds = [self.rows[TASKS].index(target.kind) for target in targets]
        padded = nn.utils.rnn.pad_sequence(list(_by_question(logits, lessons)), True, -torch.inf)
        losses = _cross_entropy(padded, right) + _TASK_WEIGHT * _cross_entropy(probes[TASKS], kinds)
        if HINTS in probes:
            losses = losses + _HINT_WEIGHT * _binary(probes[HINTS], hint_targets(lessons, self.rows[HINTS])).sum(1)
        by_lesson = torch.stack([own.mean() for own in losses.split([len(lesson.targets) for lesson in lessons])])
        if MARKS not in probes:
            return by_lesson
        by_token = _binary(probes[MARKS], mark_targets(lessons, self.rows[MARKS], self.mark_weights))
        return by_lesson + torch.stack([own.sum() for own in by_token.split([x.state_tokens for x in lessons])])

    @torch.no_grad()
    def hardest(self, model: nn.Module, lessons: Sequence[Lesson], count: int, random: Random) -> list[Lesson]:
        """A draw that favours the lessons with most to teach. Scoring one takes a third as long as learning it."""
        ranked = []
        for part in passes(lessons):
            for lesson, loss in zip(part, self.losses(model, part, {}).tolist(), strict=True):
                ranked.append((random.expovariate(1) / (min(loss, _HARD_ENOUGH) + _LEAST_CHANCE), lesson))
        return [lesson for _, lesson in sorted(ranked, key=lambda pair: pair[0])[:count]]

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


def _run(model: nn.Module, lessons: Sequence[Lesson], seen: Mapping[int, Sequence[int]]) -> Outputs:
    outputs: Outputs = model(collate([lesson.encoded for lesson in lessons], next(model.parameters()).device, seen))
    return outputs


def _by_question(logits: Tensor, lessons: Sequence[Lesson]) -> Sequence[Tensor]:
    parts: Sequence[Tensor] = logits.split([count for lesson in lessons for count in lesson.encoded.option_counts])
    return parts


def _cross_entropy(logits: Tensor, right: list[int]) -> Tensor:
    targets = torch.tensor(right, device=logits.device)
    return functional.cross_entropy(logits, targets, reduction="none", ignore_index=_NO_LABEL)


def _binary(logits: Tensor, targets_and_weights: Floats) -> Tensor:
    targets, weights = torch.from_numpy(targets_and_weights).to(logits.device)
    return functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")
