"""A decoder as one ONNX graph, which runs a `Packed` from a memory. Tensors of tokens are [1, token, channel]."""

from collections.abc import Callable, Collection
from functools import partial, reduce

import numpy as np

from secjev.checkpoint.decoder import Backbone
from secjev.runtime.onnx_graph import CONTRIB, Graph
from secjev.runtime.onnx_products import Activations, Floats, Integer, Products, plain_matrix, rotated
from secjev.runtime.onnx_segments import attend_by_segment, by_segment, sliced, spans_input

_UNIT_EPSILON = 1e-6  # under the root, where DeltaNet scales a query or key to length 1
ALWAYS_EXACT = ("in_proj_a", "in_proj_b")  # a few outputs, which set how the state decays


def memory_name(index: int) -> str:
    return f"memory.{index}"


def tap_name(tap: int) -> str:
    return f"tap.{tap}"


class GraphWriter:
    """`tensor` gives a weight by its published name. The products in `exact`, or all without `integer`, are in fp32."""

    def __init__(
        self,
        graph: Graph,
        backbone: Backbone,
        tensor: Callable[[str], Floats],
        integer: Integer,
        exact: Collection[str],
    ) -> None:
        self._graph, self._backbone, self._tensor = graph, backbone, tensor
        self._integer, self._exact = integer, exact
        self._products = Products(graph)
        self._quantized: dict[str, Activations] = {}

    def write(self, after_layer: Callable[[], object]) -> None:
        """The outputs are what the pass adds to each part of the memory, and last the read tokens' final values."""
        graph, backbone = self._graph, self._backbone
        hidden = graph.input("embedded", "float32", (1, "tokens", backbone.width))
        for name in ("cosines", "sines"):
            graph.input(name, "float32", (1, "tokens", len(backbone.frequencies)))
        graph.input("mask", "float32", ("tokens", "keys"))
        graph.input("read", "int64", ("read",))
        graph.input("state", "int64", (1,))  # how many of the tokens are the state's
        spans_input(graph, "segments")  # those, if there are any, and each row
        spans_input(graph, "read_segments")  # the same, with queries counted among the read tokens
        if any(backbone.recurrent):
            spans_input(graph, "rows")
            for tap in range(backbone.delta.taps - 1):  # the last tap reads the token itself
                graph.input(tap_name(tap), "int64", (1, "tokens"))
            graph.input("latest", "int64", (backbone.delta.taps - 1,))  # of what the taps read: the state's last
        for layer, recurrent in enumerate(backbone.recurrent):
            prefix, last = f"layers.{layer}.", layer == len(backbone.recurrent) - 1
            normed = self._norm(hidden, f"{prefix}input_layernorm")
            if recurrent:
                mixed, output = self._delta_net(normed, f"{prefix}linear_attn.", layer, last), "linear_attn.out_proj"
            else:
                mixed, output = self._attention(normed, f"{prefix}self_attn.", layer, last), "self_attn.o_proj"
            hidden = graph.op("Add", self._wanted(hidden, last), self._product(mixed, prefix + output))
            normed = self._norm(hidden, f"{prefix}post_attention_layernorm")
            gates = self._silu(self._product(normed, f"{prefix}mlp.gate_proj"))
            inner = graph.op("Mul", gates, self._product(normed, f"{prefix}mlp.up_proj"))
            hidden = graph.op("Add", hidden, self._product(inner, f"{prefix}mlp.down_proj"))
            after_layer()
        graph.output(self._norm(hidden, "norm"), (1, "read", backbone.width))

    def _attention(self, hidden: str, prefix: str, layer: int, last: bool) -> str:
        graph, backbone = self._graph, self._backbone
        head, width = backbone.head_width, backbone.key_heads * backbone.head_width
        by_head = self._tensor(f"{prefix}q_proj.weight").reshape(backbone.heads, -1, head, backbone.width)
        asking, turns = self._wanted(hidden, last), ["cosines", "sines"]
        queries, *gates = (
            self._product(asking, f"{prefix}q_proj", part.reshape(-1, backbone.width))
            for part in by_head.swapaxes(0, 1)
        )
        queries = self._placed(queries, f"{prefix}q_norm", backbone.heads, [self._wanted(t, last) for t in turns])
        keys = self._placed(self._product(hidden, f"{prefix}k_proj"), f"{prefix}k_norm", backbone.key_heads, turns)
        memory = []
        for index, new in enumerate((keys, self._product(hidden, f"{prefix}v_proj")), 2 * layer):
            graph.output(new, (1, "tokens", width))
            memory.append([graph.input(memory_name(index), "float32", (1, "past", width)), self._of_state(new), new])

        def attend(own: str, seen: list[str], mask: str) -> str:
            return graph.op("Attention", own, *seen, mask, q_num_heads=backbone.heads, kv_num_heads=backbone.key_heads)

        spans, mask = ("read_segments", graph.op("Gather", "mask", "read", axis=0)) if last else ("segments", "mask")
        attended = attend_by_segment(graph, spans, backbone.heads * head, queries, memory, mask, attend)
        return graph.op("Mul", attended, graph.op("Sigmoid", gates[0])) if gates else attended

    def _placed(self, values: str, norm: str, heads: int, turns: list[str]) -> str:
        """Queries or keys, turned by their tokens' positions."""
        backbone = self._backbone
        if backbone.head_norms:
            gains = self._graph.constant(self._tensor(f"{norm}.weight"))
            values = self._by_head(values, gains, backbone.head_width, backbone.norm_epsilon)
        sizes = {"num_heads": heads, "rotary_embedding_dim": 2 * len(backbone.frequencies)}
        return self._graph.op("RotaryEmbedding", values, *turns, **sizes)

    def _delta_net(self, hidden: str, prefix: str, layer: int, last: bool) -> str:
        """Of ONNX Runtime's fused operators for this, only LinearAttention is fast on a CPU."""
        graph, backbone, delta = self._graph, self._backbone, self._backbone.delta
        queries, keys, values = self._convolved(hidden, prefix, layer)
        unit = graph.constant(np.full(delta.key_width, delta.key_width**-0.5, np.float32))
        queries, keys = (
            self._by_head(part, unit, delta.key_width, _UNIT_EPSILON / delta.key_width) for part in (queries, keys)
        )
        decay, rate = (self._product(hidden, f"{prefix}in_proj_{name}") for name in "ab")
        constants = map(graph.constant, (self._tensor(f"{prefix}dt_bias"), -np.exp(self._tensor(f"{prefix}A_log"))))
        gates = graph.ops(f"{CONTRIB}.LinearAttentionGate", 2, decay, *constants, rate)
        shape = delta.value_heads, delta.key_width, delta.value_width
        past = graph.input(memory_name(2 * layer + 1), "float32", (1, *shape))
        operands = queries, keys, values, *gates
        first, state = self._delta_rule(past, *map(self._of_state, operands))
        graph.output(state, (1, *shape))

        def from_the_state(start: str, end: str, *_: str) -> str:
            return self._delta_rule(state, *(sliced(graph, part, start, end) for part in operands))[0]

        rows = by_segment(graph, "rows", delta.value_heads * delta.value_width, from_the_state)
        output = self._wanted(graph.op("Concat", first, rows, axis=1), last)
        gains = graph.constant(self._tensor(f"{prefix}norm.weight"))
        output = self._by_head(output, gains, delta.value_width, backbone.norm_epsilon)
        return graph.op("Mul", output, self._silu(self._product(self._wanted(hidden, last), f"{prefix}in_proj_z")))

    def _delta_rule(self, state: str, queries: str, keys: str, values: str, *gates: str) -> list[str]:
        heads = {"q_num_heads": self._backbone.delta.key_heads, "kv_num_heads": self._backbone.delta.value_heads}
        operands = (queries, keys, values, state, *gates)
        return self._graph.ops(f"{CONTRIB}.LinearAttention", 2, *operands, update_rule="gated_delta", **heads)

    def _of_state(self, tokens: str) -> str:
        return sliced(self._graph, tokens, self._graph.constant(np.zeros(1, np.int64)), "state")

    def _convolved(self, hidden: str, prefix: str, layer: int) -> list[str]:
        """Queries, keys and values."""
        graph, delta = self._graph, self._backbone.delta
        cuts, shape = [n * delta.key_heads * delta.key_width for n in (1, 2)], (1, delta.taps - 1, delta.channels)
        matrices = np.split(self._tensor(f"{prefix}in_proj_qkv.weight"), cuts)
        sizes = graph.constant(np.array(list(map(len, matrices)), np.int64))
        pasts = graph.ops("Split", 3, graph.input(memory_name(2 * layer), "float32", shape), sizes, axis=2)
        parts, tails = [], []
        for matrix, past, taps in zip(
            matrices, pasts, np.split(self._tensor(f"{prefix}conv1d.weight"), cuts), strict=True
        ):
            own = self._product(hidden, f"{prefix}in_proj_qkv", matrix)
            inputs = graph.op("Concat", past, own, axis=1)
            tails.append(graph.op("Gather", inputs, "latest", axis=1))
            flat = graph.op("Flatten", inputs, axis=2)
            read = [*(graph.op("Gather", flat, tap_name(tap)) for tap in range(delta.taps - 1)), own]
            terms = map(partial(graph.op, "Mul"), read, map(graph.constant, taps[:, 0].T))
            parts.append(self._silu(reduce(partial(graph.op, "Add"), terms)))
        graph.output(graph.op("Concat", *tails, axis=2), shape)
        return parts

    def _by_head(self, values: str, gains: str, width: int, epsilon: float) -> str:
        """Each head of `width` channels, normed."""
        normed = self._graph.op("RMSNormalization", self._reshape(values, -1, width), gains, epsilon=epsilon)
        return self._graph.op("Reshape", normed, self._graph.op("Shape", values))

    def _silu(self, values: str) -> str:
        return self._graph.op(f"{CONTRIB}.QuickGelu", values, alpha=1.0)

    def _product(self, values: str, name: str, weights: Floats | None = None) -> str:
        weights = self._tensor(f"{name}.weight") if weights is None else weights
        if self._integer is None or name in self._exact or name.endswith(ALWAYS_EXACT):
            return self._products.multiply(Activations(values), plain_matrix(weights, None))
        if values not in self._quantized:
            self._quantized[values] = self._products.quantize_rotated(values, weights.shape[1])
        return self._products.multiply(self._quantized[values], plain_matrix(rotated(weights), self._integer))

    def _wanted(self, values: str, last: bool) -> str:
        """In the last layer, only the read tokens go on."""
        return self._graph.op("Gather", values, "read", axis=1) if last else values

    def _norm(self, values: str, name: str) -> str:
        gains = self._graph.constant(self._tensor(f"{name}.weight"))
        return self._graph.op("RMSNormalization", values, gains, epsilon=self._backbone.norm_epsilon)

    def _reshape(self, values: str, *shape: int) -> str:
        return self._graph.op("Reshape", values, self._graph.constant(np.array(shape, np.int64)))
