"""The pointer model as ONNX graphs.

A graph computes state blocks, a question row, or both. A block alone gives its memory, which is each layer's keys and
values, and a row alone takes the memory of a whole state. The usual request has a few blocks and one row, and
computing them together reads each weight matrix once.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from secjev.checkpoint.format import INJECTED, MARKS, TASKS, Checkpoint, unpacked
from secjev.encoding.structure import RELATIONS, TRAITS
from secjev.runtime.cpu_weights import LayerWeights
from secjev.runtime.encoder_graph import EncoderGraph
from secjev.runtime.onnx_graph import CONTRIB
from secjev.runtime.onnx_products import Integer
from secjev.runtime.onnx_segments import attend_by_segment, spans_input


class Parts(NamedTuple):
    """What one graph computes. Its tokens are the blocks', then the row's."""

    blocks: int
    row: bool
    structured: bool = False  # whether the state is a record, whose tokens have traits and relations


def memory_names(layer: int) -> tuple[str, str]:
    """A row graph's inputs for one layer's state keys and values."""
    return f"keys.{layer}", f"values.{layer}"


def graph_maker(checkpoint: Checkpoint, integer: Integer) -> Callable[[Parts], bytes]:
    """A function from parts to their graph. The weights are prepared once for all graphs."""
    sizes = checkpoint.architecture
    layers = [LayerWeights(checkpoint.weights, n, integer, n >= sizes.state_layers) for n in range(sizes.layers)]
    return lambda parts: _Builder(checkpoint, layers, integer, parts).build()


class _Builder(EncoderGraph):
    def __init__(self, checkpoint: Checkpoint, layers: Sequence[LayerWeights], integer: Integer, parts: Parts) -> None:
        super().__init__(checkpoint.architecture, checkpoint.weights, layers, integer)
        self._parts, self._marks = parts, checkpoint.probes.get(MARKS, [])

    def build(self) -> bytes:
        """Every tensor of tokens is [1, token, width], as the attention operator wants it."""
        graph, architecture = self._graph, self._architecture
        embedded = graph.input("embedded", "float32", (1, "tokens", architecture.width))
        if self._parts.structured:
            traits = graph.input("traits", "float32", (1, "tokens", TRAITS))
            embedded = graph.op("Add", embedded, graph.op("MatMul", traits, graph.constant(self._weights["traits"])))
            if self._parts.blocks:
                graph.input("block_relations", "float32", (1, len(RELATIONS), "state", "state"))
        hidden = self._norm(embedded, "embedding_norm")
        if self._parts.row:
            graph.input("mask", "float32", (1, 1 + len(RELATIONS) * self._parts.structured, "row", "keys"))
            spans_input(graph, "questions")
            spans_input(graph, "questions_markers")
            graph.input("markers", "int32", ("markers",))
            if self._parts.blocks:
                graph.input("lengths", "int64", (self._parts.blocks + 1,))
        for layer in range(architecture.layers):
            if layer == architecture.layers - 1:
                injected = self._injected(hidden)
            hidden = self._layer(hidden, layer)
        graph.output(injected, (1, 1, "tokens"))
        if self._parts.row:
            graph.output(self._heads(hidden), (1, "markers", "heads"))
        return graph.serialize()

    def _heads(self, markers: str) -> str:
        """Each marker's pointer query, its pointer key, and the logits of the tasks probe, if there is one."""
        graph, weights = self._graph, self._weights
        names = [name for name in ("pointer_query", "pointer_key", f"probes.{TASKS}") if f"{name}.weight" in weights]
        weight, bias = (
            np.concatenate([unpacked(weights, f"{n}.{part}") for n in names]) for part in ("weight", "bias")
        )
        return graph.op("Add", graph.op("MatMul", markers, graph.constant(weight.T)), graph.constant(bias))

    def _injected(self, hidden: str) -> str:
        """Each token's logit of being part of an injection; zeros without that probe."""
        weight, bias = np.zeros(self._architecture.width), 0
        if INJECTED in self._marks:
            row = self._marks.index(INJECTED)
            weight, bias = (self._weights[f"probes.{MARKS}.{part}"][row] for part in ("weight", "bias"))
        graph = self._graph
        product = graph.op(f"{CONTRIB}.FusedMatMul", graph.constant(weight.astype(np.float32)[None]), hidden, transB=1)
        return graph.op("Add", product, graph.constant(np.float32(bias)))

    def _layer(self, hidden: str, layer: int) -> str:
        """The graph's tokens after one more layer; after the last, only the row's markers."""
        graph, weights, (blocks, has_row, structured) = self._graph, self._layers[layer], self._parts
        inputs = self._prepare(hidden, weights.key, weights.attention_factors)
        new = [self._product(inputs, weights.key), self._product(inputs, weights.value)]
        memory, shape = list(map(self._divide, new)), (1, "state", self._architecture.width)
        for name, whole, parts in zip(memory_names(layer), new, memory, strict=True):
            if not has_row:
                graph.output(whole, shape)
            elif not blocks:
                parts.insert(0, graph.input(name, "float32", shape))

        if layer < self._architecture.state_layers:
            queries = self._divide(self._biased(inputs, weights.query))
            attended = [
                self._attend(block, own, self._bias(layer, "block_relations") if structured else None)
                for block, *own in zip(queries[:blocks], *memory, strict=False)
            ]
            attended += [self._attend_row(row, memory, layer, "questions", "mask") for row in queries[blocks:]]
            return self._finish(hidden, self._join(attended), layer)
        if not has_row:
            return hidden
        *state, row = self._divide(hidden)
        spans, mask = "questions", "mask"
        if layer == self._architecture.layers - 1:
            row, mask = graph.op("Gather", row, "markers", axis=1), graph.op("Gather", mask, "markers", axis=2)
            state, spans = [], "questions_markers"
        row_queries = self._biased(self._prepare(row, weights.query, weights.attention_factors), weights.query)
        return self._join([*state, self._finish(row, self._attend_row(row_queries, memory, layer, spans, mask), layer)])

    def _attend_row(self, queries: str, memory: list[list[str]], layer: int, spans: str, mask: str) -> str:
        def attend(own: str, seen: list[str], channels: str) -> str:
            return self._attend(own, seen, self._bias(layer, channels))

        return attend_by_segment(self._graph, spans, self._architecture.width, queries, memory, mask, attend)

    def _divide(self, tokens: str) -> list[str]:
        count = self._parts.blocks + self._parts.row
        return self._graph.ops("Split", count, tokens, "lengths", axis=1) if count > 1 else [tokens]

    def _join(self, parts: list[str]) -> str:
        return self._graph.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]

    def _bias(self, layer: int, channels: str) -> str:
        """Each head's weighted sum of the relations, which is a 1 x 1 convolution. A row's mask is one more channel."""
        if not self._parts.structured:
            return channels
        biases = self._weights[f"layers.{layer}.relations"]
        if channels != "block_relations":
            biases = np.pad(biases, ((0, 0), (0, 1)), constant_values=1)
        return self._graph.op("Conv", channels, self._graph.constant(biases[:, :, None, None]))
