"""lookout's gate as an ONNX graph. It takes its tokens' word vectors, and gives [1, token, row]."""

from secjev.checkpoint.format import unpacked
from secjev.checkpoint.lookout import GATE_ROWS, Lookout
from secjev.runtime.onnx_graph import Graph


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
