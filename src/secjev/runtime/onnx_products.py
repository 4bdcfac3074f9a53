"""Matrix products in an ONNX graph, in int8 or fp32."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import quantize_rows
from secjev.runtime.onnx_graph import CONTRIB, Graph

# The weights' type, or None for fp32. int8 is the fast one; uint8 gives the same results where int8 saturates.
Integer = type[np.int8] | type[np.uint8] | None
Floats = NDArray[np.float32]

GROUP = 32
_ZERO_POINT = np.uint8(128)


class Matrix(NamedTuple):
    values: NDArray[Any]  # [input, output]
    scales: Floats | None = None  # by output, when the values are quantised
    grouped: bool = False  # then `values` is [output, group, GROUP], with a scale for each group


class Activations(NamedTuple):
    values: str
    scales: str = ""  # by token, when the values are quantised
    zero_point: str = ""


def plain_matrix(weights: Floats, integer: Integer) -> Matrix:
    """From [output, input]."""
    if integer is None:
        return Matrix(np.ascontiguousarray(weights.T))
    values, scales = quantize_rows(weights)
    stored = values.view(np.uint8) ^ _ZERO_POINT if integer is np.uint8 else values
    return Matrix(np.ascontiguousarray(stored.T), scales.ravel())


def grouped_matrix(weights: Floats) -> Matrix:
    values, scales = quantize_rows(weights.reshape(-1, GROUP))
    stored = (values.view(np.uint8) ^ _ZERO_POINT).reshape(len(weights), -1, GROUP)
    return Matrix(stored, scales.reshape(len(weights), -1), grouped=True)


class Products:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._zero_points: dict[int, str] = {}

    def tokens_changed(self) -> None:
        """From here on, the inputs to quantise have another number of tokens."""
        self._zero_points.clear()

    def quantize(self, values: str, floor: float | None = None, zero: int = int(_ZERO_POINT)) -> Activations:
        """[1, token, channel] as uint8. Each token gets its own scale, so no answer depends on what runs beside it.

        Values that never fall below `-floor` need only `zero` of the 256 steps under zero.
        """
        graph = self._graph
        last = graph.constant(np.array([-1], np.int64))
        largest = graph.op("ReduceMax", values if floor else graph.op("Abs", values), last)
        scales = graph.op("Mul", largest, graph.constant(np.float32(1 / (255 - zero))))
        if floor:
            scales = graph.op("Max", scales, graph.constant(np.float32(floor / zero)))
        flat, zero_point = graph.op("Reshape", scales, last), graph.constant(np.uint8(zero))
        if zero not in self._zero_points:
            self._zero_points[zero] = graph.op("Expand", zero_point, graph.op("Shape", flat))
        return Activations(
            graph.op("QuantizeLinear", values, flat, self._zero_points[zero], axis=1), scales, zero_point
        )

    def multiply(self, inputs: Activations, matrix: Matrix) -> str:
        """The inputs must be quantised just where the matrix has one scale for each output."""
        graph = self._graph
        values = graph.constant(matrix.values)
        if matrix.scales is None:
            return graph.op("MatMul", inputs.values, values)
        if matrix.grouped:
            outputs, groups = matrix.scales.shape
            sizes = {"K": groups * GROUP, "N": outputs, "bits": 8, "block_size": GROUP, "accuracy_level": 4}
            return graph.op(f"{CONTRIB}.MatMulNBits", inputs.values, values, graph.constant(matrix.scales), **sizes)
        operands = [inputs.values, values, inputs.scales, graph.constant(matrix.scales), inputs.zero_point]
        operands += [graph.constant(_ZERO_POINT)] if matrix.values.dtype == np.uint8 else []
        return graph.op(f"{CONTRIB}.MatMulIntegerToFloat", *operands)
