"""The CPU back end, on ONNX Runtime. Blocks and rows run at their own length, so nothing is padded."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from threading import Lock
from typing import Any, Literal, TypeVar

import numpy as np

from secjev.checkpoint.format import WORD_SCALES, WORDS, Checkpoint
from secjev.encoding.encoder import Encoded
from secjev.encoding.layout import Row, Tokens
from secjev.runtime.cpu_graphs import Parts, graph_maker, memory_names
from secjev.runtime.cpu_weights import Floats
from secjev.runtime.onnx_graph import Graph

# ONNX Runtime's own builds report usage over the network unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Precision = Literal["int8", "fp32"]

_Result = TypeVar("_Result")

_HIDDEN = np.float32(-1e30)
_MAX_BLOCKS_WITH_ROW = 3
_MAX_PASS_THREADS = 8  # a pass has a few hundred tokens: too little work to share among more


def _session(graph: bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it keeps a plan for every shape it has seen
    # The graphs are already as they should run; the optimiser would only add start-up time and slower fusions.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Idle workers of one session must not spin while the other session, or the caller, needs the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def int8_saturates() -> bool:
    """Whether this CPU's uint8-by-int8 product overflows 16 bits on the way, as x86 without VNNI does."""
    size = 64
    graph = Graph()
    product = graph.op(
        "MatMulInteger", graph.input("x", "uint8", (size, size)), graph.constant(np.full((size, size), 127, np.int8))
    )
    graph.output(graph.op("Cast", product, to=1), (size, size))
    [result] = _session(graph.serialize(), 1).run(None, {"x": np.full((size, size), 255, np.uint8)})
    return bool((result != 255 * 127 * size).any())


class CpuBackend:
    """Safe to call from several threads.

    One pass spreads over the threads. Several passes, of a long state or of many requests, take a thread each,
    which wastes less. Each kind of session is made when it is first needed.
    """

    def __init__(self, checkpoint: Checkpoint, precision: Precision, threads: int) -> None:
        onnxruntime.disable_telemetry_events()  # for a process that had loaded ONNX Runtime already
        integer = None if precision == "fp32" else np.uint8 if int8_saturates() else np.int8
        self._graph = graph_maker(checkpoint, integer)
        self._threads, self._pass_threads = threads, min(threads, _MAX_PASS_THREADS)
        self._sessions: dict[tuple[Parts, int], Any] = {}
        self._lock = Lock()
        self._memory_names = [name for layer in range(checkpoint.architecture.layers) for name in memory_names(layer)]
        weights = checkpoint.weights
        self._words, self._word_scales = weights[WORDS], weights[WORD_SCALES]
        self._positions, self._kinds = (weights[f"{n}.weight"].astype(np.float32) for n in ("positions", "kinds"))
        self._pointer = [
            (weights[f"{name}.weight"].astype(np.float32), weights[f"{name}.bias"])
            for name in ("pointer_query", "pointer_key")
        ]

    def logits(self, requests: Sequence[Encoded]) -> list[Floats]:
        """For each request, the logits of all options of all its questions, end to end."""
        if len(requests) < self._threads:
            return [self._logits(request, self._threads) for request in requests]
        return _spread(lambda request: self._logits(request, 1), requests, self._threads)

    def _logits(self, request: Encoded, threads: int) -> Floats:
        blocks, rows, pass_threads = request.blocks, request.rows, min(threads, self._pass_threads)
        state_length = sum(map(len, blocks))
        if len(blocks) <= _MAX_BLOCKS_WITH_ROW and len(rows) == 1:
            parts = [*blocks, *rows]
            inputs = {"embedded": self._embed(parts), "lengths": np.array(list(map(len, parts)), np.int64)}
            return self._row_logits(
                self._session(Parts(len(blocks), True), pass_threads), rows[0], state_length, inputs
            )
        memory, session = self._memory(blocks, threads), self._session(Parts(0, True), pass_threads)
        return np.concatenate(
            [self._row_logits(session, row, state_length, memory | {"embedded": self._embed([row])}) for row in rows]
        )

    def _memory(self, blocks: list[Tokens], threads: int) -> dict[str, Floats]:
        """Each layer's keys and values for the whole state."""
        session = self._session(Parts(1, False), 1)
        starts = list(accumulate(map(len, blocks), initial=0))
        memory = np.empty((len(self._memory_names), 1, starts[-1], self._words.shape[1]), np.float32)

        def compute(index: int) -> None:
            parts = session.run(None, {"embedded": self._embed([blocks[index]])})
            np.stack(parts, out=memory[:, :, starts[index] : starts[index + 1]])

        _spread(compute, range(len(blocks)), threads)
        return dict(zip(self._memory_names, memory, strict=True))

    def _session(self, parts: Parts, threads: int) -> Any:
        with self._lock:
            if (parts, threads) not in self._sessions:
                self._sessions[parts, threads] = _session(self._graph(parts), threads)
            return self._sessions[parts, threads]

    def _embed(self, parts: Sequence[Tokens]) -> Floats:
        ids, kinds, positions = np.concatenate([(part.ids, part.kinds, part.positions) for part in parts], axis=1)
        embedded: Floats = self._words[ids].astype(np.float32)
        embedded *= self._word_scales[ids]
        embedded += self._positions[positions]
        embedded += self._kinds[kinds]
        return embedded[None]

    def _row_logits(self, session: Any, row: Row, state_length: int, inputs: Mapping[str, Any]) -> Floats:
        markers, deciders, options = row.readouts()
        mask = np.zeros((1, 1, len(row), state_length + len(row)), np.float32)
        mask[0, 0, :, state_length:][~row.visible()] = _HIDDEN
        [[hidden]] = session.run(None, {"mask": mask, "markers": markers, **inputs})
        # einsum, not `@`: BLAS would start threads of its own beside ONNX Runtime's.
        queries, keys = (np.einsum("mw,pw->mp", hidden, matrix) + bias for matrix, bias in self._pointer)
        logits: Floats = (queries[deciders] * keys[options]).sum(axis=1) * np.float32(keys.shape[1] ** -0.5)
        return logits


def _spread(function: Callable[[Any], _Result], items: Sequence[Any], threads: int) -> list[_Result]:
    if min(threads, len(items)) <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
