"""What a lookout's checkpoint holds: a gate that sees every token, and a reader for the passages that it picks."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from secjev.checkpoint.format import SIGNALS, Architecture, Shapes, Weights, with_biases

# What is said of each token. The gate gives GATE_ROWS, and the reader READER_ROWS.
ROWS = INJECTED, DANGEROUS, OFF_TOPIC, FOREIGN = range(4)  # DANGEROUS: if injected, then not directed at an AI
GATE_ROWS, READER_ROWS = (INJECTED, OFF_TOPIC, FOREIGN), (INJECTED, DANGEROUS, OFF_TOPIC)
KERNEL = 3
LANGUAGE_WORDS = "gate.language_words.weight"


class Convolutions(NamedTuple):
    """A projection, residual convolutions with these dilations, and a linear read-out."""

    inputs: int
    width: int
    dilations: list[int]
    outputs: int

    def shapes(self, name: str) -> Shapes:
        steps: Shapes = {f"{name}.steps.{n}": (self.width, self.width, KERNEL) for n in range(len(self.dilations))}
        ends: Shapes = {f"{name}.first": (self.width, self.inputs, 1), f"{name}.last": (self.outputs, self.width, 1)}
        return with_biases(steps | ends)


@dataclass(frozen=True)
class Scale:
    """How one kind of passage is picked and judged."""

    gate: float = 0.0  # the gate's logit from which the reader is called
    gate_weight: float = 0.0  # a token's score is the reader's logit plus this much of the gate's
    slope: float = 1.0  # these two make the best passage's score a logit
    bias: float = 0.0
    unread: float = 0.0  # the probability when the gate picks nothing


@dataclass(frozen=True)
class Limits:
    """Everything that is fitted on the calibration split."""

    injection: Scale = Scale()
    off_topic: Scale = Scale()
    review: float = 0.5  # the probability from which a result is flagged
    foreign: float = 0.0  # the gate's logit from which a passage is prose in another language


@dataclass(frozen=True)
class Lookout:
    name: str
    released: str
    architecture: Architecture  # of the reader
    gate: dict[str, Convolutions]  # `meaning` reads the reader's word vectors, and `language` a table of its own
    tokenizer_json: str
    weights: Weights
    limits: Limits = Limits()
    languages: list[str] = field(default_factory=list)
    # The questions that it answers, by task: their `type`, `wordings`, and `options`' texts for no and for yes.
    questions: dict[str, dict[str, Any]] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)  # a record for people; nothing reads it

    @classmethod
    def from_config(
        cls, architecture: dict[str, Any], gate: dict[str, Any], limits: dict[str, Any], **others: Any
    ) -> Self:
        scales: dict[str, Any] = {name: Scale(**limits[name]) for name in ("injection", "off_topic")}
        branches = {name: Convolutions(*sizes) for name, sizes in gate.items()}
        return cls(architecture=Architecture(**architecture), gate=branches, limits=Limits(**limits | scales), **others)

    def shapes(self) -> Shapes:
        sizes = self.architecture
        shapes = sizes.encoder_shapes() | with_biases({SIGNALS: (len(READER_ROWS), sizes.width)})
        for name, branch in self.gate.items():
            shapes |= branch.shapes(f"gate.{name}")
        return shapes | {LANGUAGE_WORDS: (sizes.vocabulary, self.gate["language"].inputs)}
