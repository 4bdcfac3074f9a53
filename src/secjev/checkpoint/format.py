"""What a checkpoint holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.layout import KINDS, POSITIONS
from secjev.encoding.structure import RELATIONS, TRAITS

Weights = dict[str, NDArray[Any]]

WORDS = "words"  # int8; frozen in training, so nothing is lost by storing it so
WORD_SCALES = "word_scales"
# Of each layer: how large each channel runs in the input of its attention and of its feed-forward part.
RANGES = ATTENTION_RANGE, UP_RANGE = ("attention_range", "up_range")
# Linear read-outs beside the pointer, each with named rows: of state tokens, and two of a question's decide marker.
PROBES = MARKS, HINTS, TASKS = ("marks", "hints", "tasks")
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
    structured: bool = False  # whether it is given the traits and relations of a record's tokens

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every tensor of a checkpoint but its probes, by name."""
        width = self.width
        linear = {"pointer_query": (self.pointer_width, width), "pointer_key": (self.pointer_width, width)}
        modules: dict[str, tuple[int, ...]] = {**linear, "embedding_norm": (width,)}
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
        relations = {f"layers.{index}.relations": (self.heads, len(RELATIONS)) for index in range(self.layers)}
        return {
            **({"traits": (TRAITS, width), **relations} if self.structured else {}),
            WORDS: (self.vocabulary, width),
            WORD_SCALES: (self.vocabulary, 1),
            "positions.weight": (POSITIONS, width),
            "kinds.weight": (KINDS, width),
            **{f"layers.{index}.{name}": (width,) for index in range(self.layers) for name in RANGES},
            **{f"{name}.weight": shape for name, shape in modules.items()},
            **{f"{name}.bias": shape[:1] for name, shape in modules.items()},
        }


@dataclass(frozen=True)
class TrainedTask:
    """The questions of one task as training showed them: the bounds of `x_familiar`."""

    type: str
    option_counts: list[int]
    records_only: bool = False  # no state of it was too long for one block
    temperature: float | None = None  # where calibration had enough of its questions to fit one
    # Only where no probe tells tasks apart (runtime/wordings.py): each distinct instruction's content words, sorted.
    wordings: list[str] = field(default_factory=list)
    option_words: str = ""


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

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = self.architecture.shapes()
        for name, rows in self.probes.items():
            shapes |= {
                f"probes.{name}.weight": (len(rows), self.architecture.width),
                f"probes.{name}.bias": (len(rows),),
            }
        return shapes


def quantize_rows(matrix: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Symmetric int8 values, and a column with each row's scale."""
    values = matrix.astype(np.float32)
    largest = np.maximum(values.max(axis=1, keepdims=True), -values.min(axis=1, keepdims=True))
    scales = np.maximum(largest, np.float32(1e-12)) / np.float32(127)
    values /= scales
    return np.rint(values, out=values).astype(np.int8), scales


def stored_precision(weights: Weights) -> Weights:
    """Matrices as fp16, which keeps nano's wheel small; the rest as it is."""
    halved = {n: w.astype(np.float16) for n, w in weights.items() if n.endswith(".weight") and w.ndim == 2}
    return weights | halved
