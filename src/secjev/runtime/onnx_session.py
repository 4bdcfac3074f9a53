"""ONNX Runtime, as this project runs it."""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakSet

import numpy as np

from secjev.runtime.onnx_graph import Graph
from secjev.runtime.onnx_products import Integer

# ONNX Runtime's own builds report usage over the network unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime


def open_session(graph: bytes | Path, threads: int) -> Any:
    onnxruntime.disable_telemetry_events()  # for a process that had loaded ONNX Runtime already
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it keeps a plan for every shape it has seen
    # The graphs are already as they should run; the optimiser would only add start-up time and slower fusions.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Idle workers of one session must not spin while another session, or the caller, needs the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if isinstance(graph, bytes) and _shared_arena():  # nano has a dozen sessions, which would each keep their peak
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    session._model_bytes = None  # a second copy of the weights, which only a fallback to other hardware would need
    return session


class Session:
    """A session that may have threads of its own, in a process that may fork.

    The child has none of those threads, and freeing the session would wait for them for ever. So the child keeps it
    unused, and opens another.
    """

    def __init__(self, graph: Callable[[], bytes | Path], threads: int) -> None:
        self._graph, self._threads, self._lock = graph, threads, Lock()
        self._session = open_session(graph(), threads)
        if threads > 1:
            _POOLED.add(self)

    def run(self, names: list[str] | None, inputs: dict[str, Any]) -> Any:
        with self._lock:
            if self._session is None:
                self._session = open_session(self._graph(), self._threads)
        return self._session.run(names, inputs)

    def abandon(self) -> None:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))  # not even the interpreter's end may free it
        self._session, self._lock = None, Lock()


def _abandon_pools() -> None:
    for session in _POOLED:
        session.abandon()


_POOLED = WeakSet[Session]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_pools)


@cache
def _shared_arena() -> bool:
    kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", kind, 0, onnxruntime.OrtMemType.DEFAULT)
    try:
        onnxruntime.create_and_register_allocator(memory, None)
    except RuntimeError:  # the program has registered one of its own
        return False
    return True


def int8_saturates() -> bool:
    """Whether this CPU's uint8-by-int8 product overflows 16 bits on the way, as x86 without VNNI does."""
    size = 64
    graph = Graph()
    product = graph.op(
        "MatMulInteger", graph.input("x", "uint8", (size, size)), graph.constant(np.full((size, size), 127, np.int8))
    )
    graph.output(graph.op("Cast", product, to=1), (size, size))
    [result] = open_session(graph.serialize(), 1).run(None, {"x": np.full((size, size), 255, np.uint8)})
    return bool((result != 255 * 127 * size).any())


def integer_for(precision: str) -> Integer:
    """For nano and lookout, whose weights are thus the same on every CPU."""
    return None if precision == "fp32" else "paired"
