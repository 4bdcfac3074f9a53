"""A checkpoint's matrices as the CPU graphs multiply by them."""

from typing import Any, NamedTuple

import numpy as np

from secjev.checkpoint.format import ATTENTION_RANGE, UP_RANGE, Weights, unpacked
from secjev.runtime.onnx_products import Floats, Integer, Matrix, grouped_matrix, plain_matrix

_SPARE_CHANNELS = 32


class Linear(NamedTuple):
    matrix: Matrix
    bias: Floats


class LayerWeights:
    """One layer's six products.

    A few channels of BERT's activations run twenty times larger than the rest, and would leave those only a few of
    int8's steps. So each input channel is scaled, and its weights by the inverse, until both have like ranges
    (SmoothQuant; Xiao et al., 2023). `attention_factors` and `up_factors` are what to multiply the inputs by.

    Past the state's layers only the few question tokens move on, and their rounding reaches the logits directly.
    There, weights and activations get a scale for every GROUP channels, which is slower and far more exact.
    """

    def __init__(self, weights: Weights, layer: int, integer: Integer, grouped: bool = False) -> None:
        def stored(name: str) -> Floats:
            return unpacked(weights, f"layers.{layer}.{name}")

        query, key_value, mix, up, down = (stored(f"{n}.weight") for n in ("query", "key_value", "mix", "up", "down"))
        self._integer = integer
        # The graphs add `down`'s bias early, with the norm's, which saves a pass. So `up` must take it out again.
        up_bias = stored("up.bias") - np.einsum("oi,i->o", up, stored("down.bias"))
        grouped &= integer is not None
        linear = self._grouped if grouped else self._linear
        if integer:
            self.attention_factors = _smooth(stored(ATTENTION_RANGE), query, key_value)
            self.up_factors = _smooth(stored(UP_RANGE), up)
        else:
            self.attention_factors = self.up_factors = np.ones(len(query), np.float32)
        self.query = linear(query, stored("query.bias"))
        self.key, self.value = map(self._linear, np.split(key_value, 2), np.split(stored("key_value.bias"), 2))
        # The graphs add no bias to keys or values. The keys' cancels in the softmax. Attention weights sum to 1, so the
        # values' passes through unchanged, and can join the next product's.
        self.mix = linear(mix, stored("mix.bias") + np.einsum("oi,i->o", mix, self.value.bias))
        inner: Any = slice(None)
        if integer and not grouped:
            down, inner = _split_outliers(down)
        self.up = linear(up[inner], up_bias[inner])
        self.down = linear(down, stored("down.bias"))

    def _linear(self, matrix: Floats, bias: Floats) -> Linear:
        return Linear(plain_matrix(matrix, self._integer), bias)

    def _grouped(self, matrix: Floats, bias: Floats) -> Linear:
        return Linear(grouped_matrix(matrix), bias)


def _smooth(ranges: Floats, *matrices: Floats) -> Floats:
    """Scale the matrices' columns in place, and return the factors that undo it."""
    largest = np.max([np.abs(matrix).max(axis=0) for matrix in matrices], axis=0) + 1e-6
    factors: Floats = np.sqrt(largest / (ranges + 0.1 * ranges.mean() + 1e-6))
    for matrix in matrices:
        matrix /= factors
    return factors


def _split_outliers(matrix: Floats) -> tuple[Floats, list[int]]:
    """An equal product with a few more inputs, and which input each of them repeats.

    A handful of BERT's output weights are thirty times the rest, and would set their rows' scales. Their input is
    computed more than once instead, and the copies share the weight (after Zhao et al., 2019).
    """
    sources = list(range(matrix.shape[1]))
    wider = np.pad(matrix, ((0, 0), (0, _SPARE_CHANNELS)))
    largest = np.abs(wider).max(axis=0)
    for spare in range(len(sources), wider.shape[1]):
        column = int(largest.argmax())
        wider[:, spare] = np.where(np.abs(wider[:, column]) > largest[column] / 2, wider[:, column] / 2, 0)
        wider[:, column] -= wider[:, spare]
        largest[column] = largest[spare] = largest[column] / 2
        sources.append(sources[column])
    return wider, sources
