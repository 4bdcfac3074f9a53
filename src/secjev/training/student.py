"""What the trainer needs from one kind of model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.training.calibration import Prediction
from secjev.training.recipe import Lora
from secjev.training.resume import Optimizers

NO_LABEL = -100
# Above the first, a loss may come from a doubtful label. The second keeps some easy scenes in the draw.
_HARD_ENOUGH, _LEAST_CHANCE = 0.7, 0.01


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


class Scenes(Protocol):
    @property
    def train(self) -> Sequence[Any]: ...

    @property
    def development(self) -> Sequence[Any]: ...

    @property
    def digest(self) -> str: ...


class Draws(NamedTuple):
    """Scenes that are drawn for one run."""

    train: Sequence[Any]
    development: Sequence[Any]
    digest: str


class Student(Protocol):
    """A lesson is one showing of a scene, and has a count of `tokens`."""

    origin: str  # the name of what it starts from

    @property
    def data(self) -> Scenes: ...

    @property
    def network(self) -> nn.Module: ...

    def optimizers(self) -> Optimizers: ...

    def lesson(self, record: Any, random: Random | None = None, training: bool = False) -> Any:
        """Without `random`, the record as it is."""

    def passes(self, lessons: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """The lessons in runs that fit one forward pass."""

    def losses(self, model: nn.Module, lessons: Sequence[Any], random: Random | None = None) -> Tensor:
        """By lesson, for one pass. `model` is the network, perhaps wrapped to share gradients among processes."""

    def predict(self, lessons: Sequence[Any]) -> Predictions: ...

    def calibrate(self, predict: Callable[[Sequence[Any]], list[Prediction]]) -> float:
        """Fit the temperatures that `write` saves, and return the overall one."""

    def write(self, name: str, released: str, training: dict[str, Any]) -> None: ...


@torch.no_grad()
def hardest(student: Student, lessons: Sequence[Any], count: int, random: Random) -> list[Any]:
    """A draw that favours the lessons with most to teach. Scoring one takes a third as long as learning it."""
    ranked = []
    for part in student.passes(lessons):
        for lesson, loss in zip(part, student.losses(student.network, part).tolist(), strict=True):
            ranked.append((random.expovariate(1) / (min(loss, _HARD_ENOUGH) + _LEAST_CHANCE), lesson))
    return [lesson for _, lesson in sorted(ranked, key=lambda pair: pair[0])[:count]]


def even_passes(lessons: Sequence[Any], tokens: int) -> Iterator[Sequence[Any]]:
    """Runs of about so many tokens, for lessons that are all short."""
    count = -(-sum(lesson.tokens for lesson in lessons) // tokens)
    return (lessons[first::count] for first in range(min(count, len(lessons))))


def cross_entropy(logits: Tensor | Sequence[Tensor], right: list[int]) -> Tensor:
    """By question. Questions may differ in their number of options."""
    padded = logits if isinstance(logits, Tensor) else nn.utils.rnn.pad_sequence(list(logits), True, -torch.inf)
    targets = torch.tensor(right, device=padded.device)
    return functional.cross_entropy(padded, targets, reduction="none", ignore_index=NO_LABEL)


def scene_means(losses: Tensor, counts: list[int]) -> Tensor:
    """The mean of each scene's questions, so that a scene with many counts once."""
    return torch.stack([own.mean() for own in losses.split(counts)])


def with_lora(network: nn.Module, lora: Lora, targets: Sequence[str]) -> Any:
    """Put adapters into `network`'s modules of these names, and freeze the rest."""
    from peft import LoraConfig, LoraModel
    from peft.tuners.lora import LoraLayer

    config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules=list(targets))
    adapted = LoraModel(network, config, "default")
    for module in network.modules():
        if isinstance(module, LoraLayer):
            module.cast_input_dtype_enabled = False  # autocast would cast it straight back
    return adapted
