"""What describes a model on a causal decoder, such as Kev's and SecJev's. None of this needs PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import TrainedTask, Weights
from secjev.encoding.causal import KEV_MARKERS, Interface, Readouts

HEAD_FILE = "head.pt"  # of a checkpoint in Kev's layout
DESCRIPTION = "converted.json"  # of one that is converted for the CPU


def is_decoder(folder: Path) -> bool:
    return (folder / HEAD_FILE).exists() or (folder / DESCRIPTION).exists()


def is_secjev_release(folder: Path) -> bool:
    """Kev's checkpoints have a `provenance.json` too. Only SecJev's name its corpus."""
    path = folder / "provenance.json"
    return path.is_file() and b"SecJev-Corpus" in path.read_bytes()


class Delta(NamedTuple):
    """The sizes of a Gated DeltaNet layer."""

    key_heads: int
    value_heads: int
    key_width: int
    value_width: int
    taps: int  # of its convolution

    @property
    def channels(self) -> int:
        return 2 * self.key_heads * self.key_width + self.value_heads * self.value_width


@dataclass(frozen=True)
class Backbone:
    """The sizes of a Llama, Qwen3 or Qwen3.5 decoder."""

    vocabulary: int
    width: int
    inner_width: int
    recurrent: list[bool]  # by layer: Gated DeltaNet, or attention
    heads: int
    key_heads: int
    head_width: int
    head_norms: bool  # on queries and keys
    gated: bool  # whether a query's projection also gives a gate for the head's output
    norm_epsilon: float
    frequencies: list[float]  # of the rotary positions, which turn twice as many of a head's channels
    rotary_scale: float = 1.0
    delta: Delta = Delta(0, 0, 0, 0, 0)  # noqa: RUF009

    def layer_shapes(self, layer: int) -> dict[str, tuple[int, ...]]:
        """A layer's tensors, by their published names."""
        width, inner, delta = self.width, self.inner_width, self.delta
        shapes: dict[str, tuple[int, ...]]
        if self.recurrent[layer]:
            values = delta.value_heads * delta.value_width
            mixer, unnamed = "linear_attn", dict.fromkeys(("A_log", "dt_bias"), (delta.value_heads,))
            shapes = {"in_proj_qkv": (delta.channels, width), "in_proj_z": (values, width), "out_proj": (width, values)}
            shapes |= dict.fromkeys(("in_proj_a", "in_proj_b"), (delta.value_heads, width))
            shapes |= {"conv1d": (delta.channels, 1, delta.taps), "norm": (delta.value_width,)}
        else:
            mixer, unnamed, queries = "self_attn", {}, self.heads * self.head_width
            shapes = {"q_proj": (queries * (1 + self.gated), width), "o_proj": (width, queries)}
            shapes |= dict.fromkeys(("k_proj", "v_proj"), (self.key_heads * self.head_width, width))
            shapes |= dict.fromkeys(("q_norm", "k_norm") * self.head_norms, (self.head_width,))
        return {
            **{f"{mixer}.{name}.weight": shape for name, shape in shapes.items()},
            **{f"{mixer}.{name}": shape for name, shape in unnamed.items()},
            **dict.fromkeys(("input_layernorm.weight", "post_attention_layernorm.weight"), (width,)),
            **dict.fromkeys(("mlp.gate_proj.weight", "mlp.up_proj.weight"), (inner, width)),
            "mlp.down_proj.weight": (width, inner),
        }

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {"embed_tokens.weight": (self.vocabulary, self.width), "norm.weight": (self.width,)}
        layers = range(len(self.recurrent))
        return shapes | {f"layers.{n}.{name}": shape for n in layers for name, shape in self.layer_shapes(n).items()}

    def blank_memory(self) -> list[NDArray[np.float32]]:
        """Two arrays a layer, before any token: a convolution's last inputs and a state, or keys and values."""
        delta, no_tokens = self.delta, (0, self.key_heads * self.head_width)
        states = (delta.taps - 1, delta.channels), (delta.value_heads, delta.key_width, delta.value_width)
        return [
            np.zeros(shape, np.float32) for kind in self.recurrent for shape in (states if kind else [no_tokens] * 2)
        ]

    def rotation(self, positions: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The cosines and sines for these positions, with one more axis."""
        angles = positions[..., None].astype(np.float32) * np.array(self.frequencies, np.float32)
        return np.cos(angles) * np.float32(self.rotary_scale), np.sin(angles) * np.float32(self.rotary_scale)


@dataclass(frozen=True)
class Card:
    """All of such a model but its backbone."""

    name: str
    released: str  # YYYY-MM-DD
    tokenizer_json: str
    head: Weights
    temperature: float = 1.0
    interface: Interface = "pointer"
    markers: list[str] = field(default_factory=lambda: list(KEV_MARKERS))
    tasks: dict[str, TrainedTask] = field(default_factory=dict)
    all_packs: bool = False  # a SecJev release, which was trained on the task of every pack's question


def head_shapes(interface: Interface, width: int, size: int) -> dict[str, tuple[int, ...]]:
    """`size` is the pointer's width, or the number of answer keys."""
    if interface == "pointer":
        return {"q.weight": (size, width), "q.bias": (size,), "k.weight": (size, width), "k.bias": (size,)}
    return {"keys": (size, width)} if interface == "answer_key" else {"score": (width,)}


def option_logits(
    interface: Interface, head: Mapping[str, Any], hidden: Any, readouts: Readouts, einsum: Callable[..., Any]
) -> Any:
    """A logit for each option, from the final values of the read tokens. For NumPy's arrays or PyTorch's."""
    if interface == "answer_key":
        return einsum("ow,ow->o", hidden[readouts.deciders], head["keys"][readouts.places])
    if interface == "classifier":
        return einsum("ow,w->o", hidden[readouts.deciders], head["score"])
    queries, keys = (einsum("tw,pw->tp", hidden, head[f"{side}.weight"]) + head[f"{side}.bias"] for side in "qk")
    return einsum("op,op->o", queries[readouts.deciders], keys[readouts.options]) * keys.shape[1] ** -0.5
