"""lookout's two networks on ONNX Runtime: tokens in, each token's logits out."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from secjev.checkpoint.lookout import GATE_ROWS, LANGUAGE_WORDS, READER_ROWS, ROWS, Lookout
from secjev.encoding.pieces import START, Ids
from secjev.runtime.lazy import Lazy
from secjev.runtime.lookout.graphs import gate_graph
from secjev.runtime.onnx_products import Floats
from secjev.runtime.onnx_session import open_session
from secjev.runtime.tagger import Tagger, word_vectors
from secjev.runtime.threads import spread

_GATE_TOKENS = 1_024  # at a time, which keeps a pass within the processor's cache
_REMEMBERED = 4_096  # windows, of up to 2 kB: a file that was edited or cleaned keeps most of its own


class Backend:
    """Safe to call from several threads. Logits are [token, row], with all of ROWS; one that a network lacks is 0.

    Every pass runs on one thread, and several passes share out the threads. So no session has a pool of its own,
    which a forked process would wait on for ever.
    """

    def __init__(self, lookout: Lookout, precision: str, threads: int) -> None:
        self._lookout, self._threads = lookout, threads
        self._gate = open_session(gate_graph(lookout), 1)
        # Many results never get past the gate.
        self.reader = Lazy(lambda: Tagger(lookout.architecture, lookout.weights, precision, threads))
        self._reach = max(sum(branch.dilations) for branch in lookout.gate.values())
        self._remembered = lru_cache(_REMEMBERED)(self._read)

    def gate(self, ids: Ids) -> Floats:
        logits = np.zeros((len(ids), len(ROWS)), np.float32)

        def compute(first: int) -> None:
            start = max(first - self._reach, 0)
            seen = ids[start : first + _GATE_TOKENS + self._reach]
            language = self._lookout.weights[LANGUAGE_WORDS][seen].astype(np.float32)
            meaning = word_vectors(self._lookout.weights, seen)
            [[rows]] = self._gate.run(None, {"meaning": meaning, "language": language[None]})
            logits[first : first + _GATE_TOKENS, GATE_ROWS] = rows[first - start :][:_GATE_TOKENS]

        spread(compute, range(0, len(ids), _GATE_TOKENS), self._threads if len(ids) > 4 * _GATE_TOKENS else 1)
        return logits

    def read(self, windows: Sequence[Ids]) -> list[Floats]:
        """Each window is read by itself, so its logits don't depend on the others."""
        return spread(self._remembered, [window.tobytes() for window in windows], self._threads)

    def _read(self, ids: bytes) -> Floats:
        window = np.frombuffer(ids, np.int32)
        logits = np.zeros((len(window), len(ROWS)), np.float32)
        logits[:, READER_ROWS] = self.reader().logits(np.insert(window, 0, START))[1:]
        return logits
