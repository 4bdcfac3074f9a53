"""A checkpoint's matrices as the CPU graphs multiply by them."""

from typing import NamedTuple

import numpy as np

from secjev.checkpoint.format import ATTENTION_RANGE, UP_RANGE, Weights, unpacked
from secjev.runtime.onnx_products import Floats, Integer, Matrix, plain_matrix, rotated

_EXACT_NEURONS, _LATE_EXACT_NEURONS = 48, 64


class Linear(NamedTuple):
    matrix: Matrix
    bias: Floats
    rotated: bool = False


class LayerWeights:
    """One layer's products.

    A few channels of BERT's activations run twenty times larger than the rest, and would leave those only a few of
    int8's steps. So each input channel is scaled, and its weights by the inverse, until both have like ranges
    (SmoothQuant; Xiao et al., 2023). `attention_factors` and `up_factors` are what to multiply the inputs by.

    A handful of its neurons have output weights of thirty times the rest. They would set their rows' scales, and
    magnify their own rounding, so they stay in fp32: `exact_up` and `exact_down`.

    Past the state's layers only the few question tokens move on, and their rounding reaches the logits directly. So
    a `late` layer has more such neurons, and rotates the inputs of all its products but the keys' and values'.
    """

    def __init__(self, weights: Weights, layer: int, integer: Integer, late: bool = False) -> None:
        def stored(name: str) -> Floats:
            return unpacked(weights, f"layers.{layer}.{name}")

        def linear(matrix: Floats, bias: Floats, rotate: bool = False) -> Linear:
            rotate &= integer is not None
            return Linear(plain_matrix(rotated(matrix) if rotate else matrix, integer), bias, rotate)

        query, key_value, mix, up, down = (stored(f"{n}.weight") for n in ("query", "key_value", "mix", "up", "down"))
        # The graphs add `down`'s bias early, with the norm's, which saves a pass. So `up` must take it out again.
        up_bias = stored("up.bias") - np.einsum("oi,i->o", up, stored("down.bias"))
        by_weight = np.argsort(np.maximum(down.max(axis=0), -down.min(axis=0)), kind="stable")
        others, exact = np.split(by_weight, [-min(_LATE_EXACT_NEURONS if late else _EXACT_NEURONS, len(up) // 2)])
        self.exact_up = Linear(plain_matrix(up[exact], None), up_bias[exact])
        self.exact_down = plain_matrix(down[:, exact], None)
        others.sort()
        up, up_bias, down = up[others], up_bias[others], down.take(others, axis=1)
        if integer:
            self.attention_factors = _smooth(stored(ATTENTION_RANGE), query, key_value)
            self.up_factors = _smooth(stored(UP_RANGE), up)
        else:
            self.attention_factors = self.up_factors = np.ones(len(query), np.float32)
        self.query = linear(query, stored("query.bias"), late)
        self.key, self.value = map(linear, np.split(key_value, 2), np.split(stored("key_value.bias"), 2))
        # The graphs add no bias to keys or values. The keys' cancels in the softmax. Attention weights sum to 1, so the
        # values' passes through unchanged, and can join the next product's.
        self.mix = linear(mix, stored("mix.bias") + np.einsum("oi,i->o", mix, self.value.bias), late)
        self.up, self.down = linear(up, up_bias, late), linear(down, stored("down.bias"), late)


def _smooth(ranges: Floats, *matrices: Floats) -> Floats:
    """Scale the matrices' columns in place, and return the factors that undo it."""
    largest = np.max([np.abs(matrix).max(axis=0) for matrix in matrices], axis=0) + 1e-6
    factors: Floats = np.sqrt(largest / (ranges + 0.1 * ranges.mean() + 1e-6))
    for matrix in matrices:
        matrix /= factors
    return factors
