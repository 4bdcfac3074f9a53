"""A BERT encoder with a read-out at every token, on ONNX Runtime: lookout's reader, and the interpreter."""

from functools import partial

import numpy as np

from secjev.checkpoint.format import SIGNALS, WORD_SCALES, WORDS, Architecture, Weights, unpacked
from secjev.encoding.pieces import Ids
from secjev.runtime.cpu_weights import LayerWeights
from secjev.runtime.encoder_graph import EncoderGraph
from secjev.runtime.onnx_products import Floats, Integer
from secjev.runtime.onnx_session import integer_for, open_session
from secjev.runtime.threads import spread


class Tagger:
    """Safe to call from several threads. Each pass runs on one, so a forked process has no pool to wait on."""

    def __init__(self, architecture: Architecture, weights: Weights, precision: str, threads: int) -> None:
        self._session = open_session(_graph(architecture, weights, integer_for(precision), threads), 1)
        self._words = {name: weights[name] for name in (WORDS, WORD_SCALES)}
        self._positions = unpacked(weights, "positions.weight")

    def logits(self, ids: Ids) -> Floats:
        """[token, row]."""
        embedded = word_vectors(self._words, ids) + self._positions[: len(ids)]
        rows: Floats = self._session.run(None, {"embedded": embedded})[0][0]
        return rows


def _graph(architecture: Architecture, weights: Weights, integer: Integer, threads: int) -> bytes:
    """The prepared layers are freed before the session copies them, which lowers the peak of memory."""
    layers = spread(partial(LayerWeights, weights, integer=integer), range(architecture.layers), threads)
    return _TaggerGraph(architecture, weights, layers, integer).build()


def word_vectors(weights: Weights, ids: Ids) -> Floats:
    """[1, token, channel]."""
    vectors: Floats = weights[WORDS][ids].astype(np.float32)
    vectors *= weights[WORD_SCALES][ids]
    return vectors[None]


class _TaggerGraph(EncoderGraph):
    def build(self) -> bytes:
        graph = self._graph
        hidden = self._norm(
            graph.input("embedded", "float32", (1, "tokens", self._architecture.width)), "embedding_norm"
        )
        for layer, weights in enumerate(self._layers):
            inputs = self._prepare(hidden, weights.key, weights.attention_factors)
            memory = [self._product(inputs, weights.key), self._product(inputs, weights.value)]
            hidden = self._finish(hidden, self._attend(self._biased(inputs, weights.query), memory, None), layer)
        weight, bias = (unpacked(self._weights, f"{SIGNALS}.{part}") for part in ("weight", "bias"))
        logits = graph.op("Add", graph.op("MatMul", hidden, graph.constant(weight.T)), graph.constant(bias))
        graph.output(logits, (1, "tokens", len(bias)))
        return graph.serialize()
