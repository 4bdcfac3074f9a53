"""What a checkpoint holds."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.layout import KINDS, POSITIONS
from secjev.encoding.structure import RELATIONS, TRAITS

Weights = dict[str, NDArray[Any]]
Shapes = dict[str, tuple[int, ...]]

WORDS = "words"  # int8; frozen in training, so nothing is lost by storing it so
WORD_SCALES = "word_scales"
PACKED_SCALES, _PACKED_RUN = ".scales", 32
# Of each layer: how large each channel runs in the input of its attention and of its feed-forward part.
RANGES = ATTENTION_RANGE, UP_RANGE = ("attention_range", "up_range")
# Linear read-outs beside the pointer, each with named rows: of state tokens, and two of a question's decide marker.
PROBES = MARKS, HINTS, TASKS = ("marks", "hints", "tasks")
SIGNALS = "probes.signals"  # the read-out of a model that tags every token
INJECTED = "injected"  # the row of the MARKS probe that finds an injection's tokens
# Rows of the TASKS probe that are no task: a question like those of general training, and any other one.
GENERAL, OTHER = "(general)", "(other)"


@dataclass(frozen=True)
class Architecture:
    """The sizes of a BERT-style encoder and its pointer head."""

    vocabulary: int
    width: int
    layers: int
    state_layers: int  # a state passes this many; in the later ones only questions move on, still reading it
    heads: int
    inner_width: int
    pointer_width: int = 256
    norm_epsilon: float = 1e-12

    def encoder_shapes(self) -> Shapes:
        """The tensors that every model on such an encoder has, by name."""
        width = self.width
        modules: Shapes = {"embedding_norm": (width,)}
        for index in range(self.layers):
            modules |= {
                f"layers.{index}.query": (width, width),
                f"layers.{index}.key_value": (2 * width, width),
                f"layers.{index}.mix": (width, width),
                f"layers.{index}.attention_norm": (width,),
                f"layers.{index}.up": (self.inner_width, width),
                f"layers.{index}.down": (width, self.inner_width),
                f"layers.{index}.output_norm": (width,),
            }
        return {
            WORDS: (self.vocabulary, width),
            WORD_SCALES: (self.vocabulary, 1),
            "positions.weight": (POSITIONS, width),
            **{f"layers.{index}.{name}": (width,) for index in range(self.layers) for name in RANGES},
            **with_biases(modules),
        }

    def structure_shapes(self) -> Shapes:
        """What a pointer model makes of the traits and relations of a record's tokens."""
        relations = {f"layers.{index}.relations": (self.heads, len(RELATIONS)) for index in range(self.layers)}
        return {"traits": (TRAITS, self.width), **relations}

    def shapes(self) -> Shapes:
        """Every tensor of a pointer model but its probes."""
        return {
            **self.structure_shapes(),
            "kinds.weight": (KINDS, self.width),
            **self.encoder_shapes(),
            **with_biases(dict.fromkeys(("pointer_query", "pointer_key"), (self.pointer_width, self.width))),
        }


def with_biases(modules: Shapes) -> Shapes:
    """From the shape of each module's weight to its two tensors."""
    biases: Shapes = {f"{name}.bias": shape[:1] for name, shape in modules.items()}
    return {f"{name}.weight": shape for name, shape in modules.items()} | biases


@dataclass(frozen=True)
class TrainedTask:
    """The questions of one task as training showed them: the bounds of `x_familiar`."""

    type: str
    option_counts: list[int]
    records_only: bool = False  # no state of it was too long for one block
    temperature: float | None = None  # where calibration had enough of its questions to fit one
    # Of a task that no pack has (runtime/wording/own.py): each distinct instruction's content words, sorted.
    wordings: list[str] = field(default_factory=list)
    option_words: str = ""
    numbers: list[str] | None = None  # those in its instructions, if they were few
    verbatim: list[str] = field(default_factory=list)  # of a pack's task: a digest of each of its questions' words


@dataclass(frozen=True)
class Checkpoint:
    name: str
    released: str  # YYYY-MM-DD
    architecture: Architecture
    tokenizer_json: str
    weights: Weights
    temperature: float = 1.0
    tasks: dict[str, TrainedTask] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)  # a record for people; nothing reads it
    probes: dict[str, list[str]] = field(default_factory=dict)  # each probe's row names
    general_temperatures: dict[str, float] = field(default_factory=dict)  # by type; a type without one is flat

    @classmethod
    def from_config(cls, architecture: dict[str, Any], tasks: dict[str, Any], **others: Any) -> Self:
        trained = {name: TrainedTask(**task) for name, task in tasks.items()}
        return cls(architecture=Architecture(**architecture), tasks=trained, **others)

    def shapes(self) -> Shapes:
        probes: Shapes = {f"probes.{name}": (len(rows), self.architecture.width) for name, rows in self.probes.items()}
        return self.architecture.shapes() | with_biases(probes)


def quantize_rows(matrix: NDArray[Any], steps: int = 127) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Symmetric int8 values, and a column with each row's scale."""
    values = matrix.astype(np.float32)
    largest = np.maximum(values.max(axis=1, keepdims=True), -values.min(axis=1, keepdims=True))
    scales = np.maximum(largest, np.float32(1e-12)) / np.float32(steps)
    values /= scales
    return np.rint(values, out=values).astype(np.int8), scales


def stored_precision(weights: Weights) -> Weights:
    """Matrices as fp16, which keeps nano's wheel small; the rest as it is."""
    halved = {n: w.astype(np.float16) for n, w in weights.items() if n.endswith(".weight") and _is_float_matrix(w)}
    return weights | halved


def _is_float_matrix(tensor: NDArray[Any]) -> bool:
    return tensor.ndim == 2 and tensor.dtype.kind == "f"


def packed(name: str, matrix: NDArray[Any], steps: int = 127) -> Weights:
    """A matrix in half of fp16's room: int8, with a scale for each run of a few weights. Fewer `steps` zip better."""
    values, scales = quantize_rows(matrix.reshape(-1, _PACKED_RUN), steps)
    return {name: values.reshape(matrix.shape), name + PACKED_SCALES: scales.astype(np.float16)}


def unpacked(weights: Weights, name: str) -> NDArray[np.float32]:
    """A new fp32 copy of a tensor, however it is stored."""
    tensor = weights[name].astype(np.float32)
    if (scales := weights.get(name + PACKED_SCALES)) is not None:
        tensor.reshape(-1, _PACKED_RUN)[:] *= scales.astype(np.float32)
    return tensor
