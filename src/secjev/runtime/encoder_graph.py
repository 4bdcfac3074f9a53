"""The parts of a BERT layer in an ONNX graph, which nano and lookout put together in their own ways."""

from collections.abc import Sequence

from secjev.checkpoint.format import Architecture, Weights
from secjev.runtime.cpu_weights import LayerWeights, Linear
from secjev.runtime.onnx_graph import CONTRIB, Graph
from secjev.runtime.onnx_products import Activations, Floats, Integer, Products

# GELU never falls below -0.17, so its outputs need few of the 256 steps below zero.
_GELU_FLOOR, _GELU_ZERO_POINT = 0.17, 16


class EncoderGraph:
    def __init__(
        self, architecture: Architecture, weights: Weights, layers: Sequence[LayerWeights], integer: Integer
    ) -> None:
        self._architecture, self._weights, self._layers, self._integer = architecture, weights, layers, integer
        self._graph = Graph()
        self._products = Products(self._graph)

    def _attend(self, queries: str, memory: list[str], bias: str | None) -> str:
        heads, inputs = self._architecture.heads, (queries, *memory, *([bias] if bias else []))
        return self._graph.op("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads)

    def _finish(self, hidden: str, attended: str, layer: int) -> str:
        graph, weights = self._graph, self._layers[layer]
        mixed = self._biased(self._prepare(attended, weights.mix), weights.mix)
        hidden = self._norm(graph.op("Add", hidden, mixed), f"layers.{layer}.attention_norm", weights.down.bias)
        # The tanh form is off by far less than int8's steps.
        gelu = f"{CONTRIB}.{'FastGelu' if self._integer else 'BiasGelu'}"
        inner = self._biased(self._prepare(hidden, weights.up, weights.up_factors), weights.up, gelu)
        output = self._product(self._prepare(inner, weights.down, after_gelu=True), weights.down)
        exact = Activations(self._biased(Activations(hidden), weights.exact_up, gelu))
        output = graph.op("Add", output, self._products.multiply(exact, weights.exact_down))
        return self._norm(graph.op("Add", hidden, output), f"layers.{layer}.output_norm")

    def _norm(self, values: str, name: str, extra_bias: Floats | float = 0.0) -> str:
        gain, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"] + extra_bias
        constants = map(self._graph.constant, (gain, bias))
        return self._graph.op("LayerNormalization", values, *constants, epsilon=self._architecture.norm_epsilon)

    def _prepare(
        self, values: str, linear: Linear, factors: Floats | None = None, after_gelu: bool = False
    ) -> Activations:
        if linear.matrix.scales is None:
            return Activations(values)
        if factors is not None:
            values = self._graph.op("Mul", values, self._graph.constant(factors))
        channels = len(linear.matrix.values)
        if linear.rotated:
            return self._products.quantize_rotated(values, channels)
        return self._products.quantize(values, channels, *((_GELU_FLOOR, _GELU_ZERO_POINT) if after_gelu else ()))

    def _biased(self, inputs: Activations, linear: Linear, operator: str = "Add") -> str:
        return self._graph.op(operator, self._product(inputs, linear), self._graph.constant(linear.bias))

    def _product(self, inputs: Activations, linear: Linear) -> str:
        return self._products.multiply(inputs, linear.matrix)
