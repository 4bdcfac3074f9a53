"""lookout's gate and reader as ONNX graphs. Each takes its tokens' word vectors, and gives [1, token, row]."""

from functools import partial

from secjev.checkpoint.format import unpacked
from secjev.checkpoint.lookout import GATE_ROWS, READER_ROWS, Lookout
from secjev.runtime.cpu_weights import LayerWeights
from secjev.runtime.encoder_graph import EncoderGraph
from secjev.runtime.onnx_graph import Graph
from secjev.runtime.onnx_products import Integer
from secjev.runtime.threads import spread


def gate_graph(lookout: Lookout) -> bytes:
    """Its inputs are named as its branches."""
    graph = Graph()

    def tensors(name: str) -> list[str]:
        return [graph.constant(unpacked(lookout.weights, f"gate.{name}.{part}")) for part in ("weight", "bias")]

    outputs = []
    for name, sizes in lookout.gate.items():
        weight, bias = (unpacked(lookout.weights, f"gate.{name}.first.{part}") for part in ("weight", "bias"))
        vectors = graph.input(name, "float32", (1, "tokens", sizes.inputs))
        first = graph.op("Add", graph.op("MatMul", vectors, graph.constant(weight[..., 0].T)), graph.constant(bias))
        hidden = graph.op("Transpose", first, perm=(0, 2, 1))  # [1, channel, token]
        for index, gap in enumerate(sizes.dilations):
            step = graph.op("Conv", hidden, *tensors(f"{name}.steps.{index}"), dilations=(gap,), pads=(gap, gap))
            hidden = graph.op("Add", hidden, graph.op("Relu", step))
        outputs.append(graph.op("Conv", hidden, *tensors(f"{name}.last")))
    rows = graph.op("Transpose", graph.op("Concat", *outputs, axis=1), perm=(0, 2, 1))
    graph.output(rows, (1, "tokens", len(GATE_ROWS)))
    return graph.serialize()


class ReaderGraph(EncoderGraph):
    def __init__(self, lookout: Lookout, integer: Integer, threads: int) -> None:
        prepare = partial(LayerWeights, lookout.weights, integer=integer)
        layers = spread(prepare, range(lookout.architecture.layers), threads)
        super().__init__(lookout.architecture, lookout.weights, layers, integer)

    def build(self) -> bytes:
        graph = self._graph
        hidden = self._norm(
            graph.input("embedded", "float32", (1, "tokens", self._architecture.width)), "embedding_norm"
        )
        for layer, weights in enumerate(self._layers):
            inputs = self._prepare(hidden, weights.key, weights.attention_factors)
            memory = [self._product(inputs, weights.key), self._product(inputs, weights.value)]
            hidden = self._finish(hidden, self._attend(self._biased(inputs, weights.query), memory, None), layer)
        weight, bias = (unpacked(self._weights, f"probes.signals.{part}") for part in ("weight", "bias"))
        logits = graph.op("Add", graph.op("MatMul", hidden, graph.constant(weight.T)), graph.constant(bias))
        graph.output(logits, (1, "tokens", len(READER_ROWS)))
        return graph.serialize()
