"""What a checkpoint holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.layout import KINDS, POSITIONS

Weights = dict[str, NDArray[Any]]

WORDS = "words"  # int8; frozen in training, so nothing is lost by storing it so
WORD_SCALES = "word_scales"
# Of each layer: how large each channel runs in the input of its attention and of its feed-forward part.
RANGES = ATTENTION_RANGE, UP_RANGE = ("attention_range", "up_range")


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

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every tensor of a checkpoint, by name."""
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
        return {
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
    """The questions of one task as training showed them: the basis of `x_familiar`."""

    type: str
    option_counts: list[int]
    wordings: list[str]  # the content words of each distinct instruction, sorted
    option_words: str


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
