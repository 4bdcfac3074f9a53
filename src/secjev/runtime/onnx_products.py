"""Matrix products in an ONNX graph, in int8 or fp32."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.runtime.onnx_graph import CONTRIB, Graph

# How weights are rounded, or None for fp32. x86 without VNNI adds the products of each two neighbouring inputs in 16
# bits, which `int8` can overflow. `paired` keeps such weights' sum within 8 bits too, and so is exact on every CPU,
# with steps that are about 1.3 times as large.
Integer = Literal["int8", "paired"] | None
Floats = NDArray[np.float32]

_ZERO_POINT = 128
_ROTATED_CHANNELS = 64


class Matrix(NamedTuple):
    values: NDArray[Any]  # [input, output]
    scales: Floats | None = None  # by output, when the values are quantised


class Activations(NamedTuple):
    values: str
    scales: str = ""  # by token, when the values are quantised
    zero_point: str = ""


def plain_matrix(weights: Floats, integer: Integer) -> Matrix:
    """From [output, input]."""
    if integer is None:
        return Matrix(np.ascontiguousarray(weights.T))
    largest = np.maximum(weights.max(axis=1), -weights.min(axis=1))
    if integer == "paired":
        sums = weights[:, :-1:2] + weights[:, 1::2]
        largest = np.maximum(largest, np.abs(sums, out=sums).max(axis=1, initial=0))
    scales = np.maximum(largest, np.float32(1e-12)) / np.float32(127)
    steps = weights / scales[:, None]
    return Matrix(np.ascontiguousarray(np.rint(steps, out=steps).astype(np.int8).T), scales)


def _rotation_for(channels: int) -> Floats:
    """An orthogonal Hadamard matrix, for each run of so many channels.

    A few channels of a transformer's activations are far larger than the rest, and would leave those only a few of
    int8's steps. Rotating both sides of a product leaves its result alone, and spreads them over a run.
    """
    size = math.gcd(channels, _ROTATED_CHANNELS)
    signs = np.where(np.bitwise_count(np.arange(size)[:, None] & np.arange(size)) % 2, -1, 1)
    return (signs / math.sqrt(size)).astype(np.float32)


def rotated(rows: Floats) -> Floats:
    rotation = _rotation_for(rows.shape[1])
    return (rows.reshape(-1, len(rotation)) @ rotation).reshape(rows.shape)


class Products:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def quantize_rotated(self, values: str, channels: int) -> Activations:
        """To go with a `rotated` matrix."""
        graph, rotation = self._graph, _rotation_for(channels)
        runs, whole = (graph.constant(np.array(shape, np.int64)) for shape in ((-1, len(rotation)), (1, -1, channels)))
        turned = graph.op("MatMul", graph.op("Reshape", values, runs), graph.constant(rotation))
        return self.quantize(graph.op("Reshape", turned, whole), channels)

    def quantize(self, values: str, channels: int, floor: float | None = None, zero: int = _ZERO_POINT) -> Activations:
        """[1, token, channel] as uint8. Each token gets its own scale, so no answer depends on what runs beside it.

        Values that never fall below `-floor` need only `zero` of the 256 steps under zero.
        """
        graph = self._graph
        last = graph.constant(np.array([-1], np.int64))
        if floor:
            below = graph.constant(np.float32(floor * (255 - zero) / zero))
        else:
            below = graph.op("Neg", graph.op("ReduceMin", values, last))
        largest = graph.op("Max", graph.op("ReduceMax", values, last), below)
        scales = graph.op("Mul", largest, graph.constant(np.float32(1 / (255 - zero))))
        zero_point = graph.constant(np.uint8(zero))
        zero_points = graph.op("Expand", zero_point, graph.op("Shape", scales))
        # A token is one block: ONNX Runtime shares blocks among its threads, but not the entries along an axis.
        steps = graph.op("QuantizeLinear", values, scales, zero_points, axis=2, block_size=channels)
        return Activations(steps, scales, zero_point)

    def multiply(self, inputs: Activations, matrix: Matrix) -> str:
        """The inputs must be quantised just where the matrix is."""
        graph = self._graph
        values = graph.constant(matrix.values)
        if matrix.scales is None:
            return graph.op("MatMul", inputs.values, values)
        operands = [inputs.values, values, inputs.scales, graph.constant(matrix.scales), inputs.zero_point]
        return graph.op(f"{CONTRIB}.MatMulIntegerToFloat", *operands)
