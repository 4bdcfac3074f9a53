"""The pointer model as ONNX graphs.

A graph computes state blocks, a question row, or both. A block alone gives its memory, which is each layer's keys and
values, and a row alone takes the memory of a whole state. The usual request has a block or two and one row, and
computing them together reads each weight matrix once.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import Checkpoint, quantize_rows
from secjev.runtime.onnx_graph import CONTRIB, Graph

# The weights' type, or None for fp32. int8 is the fast one; uint8 gives the same results where int8 saturates.
Integer = type[np.int8] | type[np.uint8] | None

_ZERO_POINT = np.uint8(128)
_GELU_FLOOR = np.float32(0.17)  # GELU never falls further below 0


class Parts(NamedTuple):
    """What one graph computes. Its tokens are the blocks', then the row's."""

    blocks: int
    row: bool


class _Linear(NamedTuple):
    matrix: NDArray[Any]  # [input, output]
    scales: NDArray[np.float32] | None  # by output, when the matrix is quantised
    bias: NDArray[np.float32]


class _Activations(NamedTuple):
    values: str
    scales: str = ""  # by token, when the values are quantised


def memory_names(layer: int) -> tuple[str, str]:
    """A row graph's inputs for one layer's state keys and values."""
    return f"keys.{layer}", f"values.{layer}"


def graph_maker(checkpoint: Checkpoint, integer: Integer) -> Callable[[Parts], bytes]:
    """A function from parts to their graph. The weights are prepared once for all graphs."""
    weights, width = checkpoint.weights, checkpoint.architecture.width

    @cache
    def linear(name: str) -> _Linear:
        layer, _, part = name.rpartition(".")
        rows = {"key": slice(width), "value": slice(width, None)}.get(part, slice(None))
        stored_name = f"{layer}.key_value" if part in ("key", "value") else name
        matrix, bias = weights[f"{stored_name}.weight"][rows], weights[f"{stored_name}.bias"][rows]
        if part == "mix":  # attention weights sum to 1, so the values' bias passes through unchanged
            bias = bias + np.einsum("oi,i->o", matrix.astype(np.float32), linear(f"{layer}.value").bias)
        if integer is None:
            return _Linear(np.ascontiguousarray(matrix.T, np.float32), None, bias)
        values, scales = quantize_rows(matrix)
        stored = values.view(np.uint8) ^ _ZERO_POINT if integer is np.uint8 else values
        return _Linear(np.ascontiguousarray(stored.T), scales.ravel(), bias)

    return lambda parts: _Builder(checkpoint, integer, linear, parts).build()


class _Builder:
    def __init__(
        self, checkpoint: Checkpoint, integer: Integer, linear: Callable[[str], _Linear], parts: Parts
    ) -> None:
        self._weights, self._architecture = checkpoint.weights, checkpoint.architecture
        self._integer, self._linear, self._parts = integer, linear, parts
        self._graph = Graph()

    def build(self) -> bytes:
        """Every tensor of tokens is [1, token, width], as the attention operator wants it."""
        graph, architecture = self._graph, self._architecture
        hidden = self._norm(graph.input("embedded", "float32", (1, "tokens", architecture.width)), "embedding_norm")
        if self._parts.row:
            graph.input("mask", "float32", (1, 1, "row", "state and row"))
            graph.input("markers", "int32", ("markers",))
            if self._parts.blocks:
                graph.input("lengths", "int64", (self._parts.blocks + 1,))
        for layer in range(architecture.layers):
            hidden = self._layer(hidden, layer)
        if self._parts.row:
            graph.output(hidden, (1, "markers", architecture.width))
        return graph.serialize()

    def _layer(self, hidden: str, layer: int) -> str:
        """The graph's tokens after one more layer; after the last, only the row's markers."""
        graph, name, (blocks, has_row) = self._graph, f"layers.{layer}", self._parts
        inputs = self._prepare(hidden)
        # Keys and values need no bias here: the keys' cancels in the softmax, and the values' has moved into `mix`.
        memory = [self._product(inputs, f"{name}.{part}") for part in ("key", "value")]
        shape = (1, "state", self._architecture.width)
        for index, state_name in enumerate(memory_names(layer)):
            if not has_row:
                graph.output(memory[index], shape)
            elif not blocks:
                memory[index] = self._join([graph.input(state_name, "float32", shape), memory[index]])

        if layer < self._architecture.state_layers:
            queries = self._divide(self._biased(inputs, f"{name}.query"))
            in_blocks = zip(queries[:blocks], *map(self._divide, memory), strict=False)
            attended = [self._attend(block, own) for block, *own in in_blocks]
            attended += [self._attend(row, memory, "mask") for row in queries[blocks:]]
            return self._finish(hidden, self._join(attended), name)
        if not has_row:
            return hidden
        *state, row = self._divide(hidden)
        mask = "mask"
        if layer == self._architecture.layers - 1:
            state, row, mask = (
                [],
                graph.op("Gather", row, "markers", axis=1),
                graph.op("Gather", mask, "markers", axis=2),
            )
        row_attended = self._attend(self._biased(self._prepare(row), f"{name}.query"), memory, mask)
        return self._join([*state, self._finish(row, row_attended, name)])

    def _divide(self, tokens: str) -> list[str]:
        count = sum(self._parts)
        return self._graph.ops("Split", count, tokens, "lengths", axis=1) if count > 1 else [tokens]

    def _join(self, parts: list[str]) -> str:
        return self._graph.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]

    def _attend(self, queries: str, memory: list[str], mask: str | None = None) -> str:
        inputs = (queries, *memory, *(("", "", mask) if mask else ()))
        return self._graph.op(f"{CONTRIB}.MultiHeadAttention", *inputs, num_heads=self._architecture.heads)

    def _finish(self, hidden: str, attended: str, name: str) -> str:
        graph = self._graph
        mixed = self._biased(self._prepare(attended), f"{name}.mix")
        hidden = self._norm(graph.op("Add", hidden, mixed), f"{name}.attention_norm")
        inner = self._biased(self._prepare(hidden), f"{name}.up", f"{CONTRIB}.BiasGelu")
        output = self._biased(self._prepare(inner, after_gelu=True), f"{name}.down")
        return self._norm(graph.op("Add", hidden, output), f"{name}.output_norm")

    def _norm(self, values: str, name: str) -> str:
        gain, bias = (self._graph.constant(self._weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        return self._graph.op("LayerNormalization", values, gain, bias, epsilon=self._architecture.norm_epsilon)

    def _prepare(self, values: str, after_gelu: bool = False) -> _Activations:
        """Each token gets its own scale, so that no answer depends on what else is computed with it."""
        if self._integer is None:
            return _Activations(values)
        graph, last = self._graph, self._integers(-1)
        if after_gelu:
            largest = graph.op("Max", graph.op("ReduceMax", values, last), graph.constant(_GELU_FLOOR))
        else:
            largest = graph.op("ReduceMax", graph.op("Abs", values), last)
        scales = graph.op("Mul", largest, graph.constant(np.float32(1 / 127)))
        flat = graph.op("Reshape", scales, last)
        zero_points = graph.op("Expand", graph.constant(_ZERO_POINT), graph.op("Shape", flat))
        return _Activations(graph.op("QuantizeLinear", values, flat, zero_points, axis=1), scales)

    def _biased(self, inputs: _Activations, name: str, operator: str = "Add") -> str:
        return self._graph.op(operator, self._product(inputs, name), self._graph.constant(self._linear(name).bias))

    def _product(self, inputs: _Activations, name: str) -> str:
        graph = self._graph
        matrix, scales, _ = self._linear(name)
        if scales is None:
            return graph.op("MatMul", inputs.values, graph.constant(matrix))
        zero_points = [graph.constant(_ZERO_POINT) for _ in range(1 + (self._integer is np.uint8))]
        operands = inputs.values, graph.constant(matrix), inputs.scales, graph.constant(scales), *zero_points
        return graph.op(f"{CONTRIB}.MatMulIntegerToFloat", *operands)

    def _integers(self, *values: int) -> str:
        return self._graph.constant(np.array(values, np.int64))
