"""The CPU back end, on ONNX Runtime. Blocks and rows run at their own length, so nothing is padded."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise, zip_longest
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import WORD_SCALES, WORDS, Checkpoint
from secjev.encoding.encoder import Encoded
from secjev.encoding.layout import Indexes, Row, Tokens
from secjev.encoding.structure import RELATIONS, Structure
from secjev.runtime.cpu_graphs import Parts, graph_maker, memory_names
from secjev.runtime.familiar import Readout
from secjev.runtime.onnx_products import Floats
from secjev.runtime.onnx_segments import Spans, segment_mask, spans_of
from secjev.runtime.onnx_session import Session, integer_for
from secjev.runtime.threads import spread

_MAX_BLOCKS_WITH_ROW = 3
_MAX_PASS_THREADS = 8  # a pass has a few hundred tokens: too little work to share among more


class Reading(NamedTuple):
    readouts: list[Readout]  # by question
    injected: Floats  # for each token of the state's blocks, its logit of being part of an injection


class CpuBackend:
    """Safe to call from several threads.

    One pass spreads over the threads. Several passes, of a long state or of many requests, take a thread each,
    which wastes less. Each kind of session is made when it is first needed.
    """

    def __init__(self, checkpoint: Checkpoint, precision: str, threads: int) -> None:
        self._graph = graph_maker(checkpoint, integer_for(precision))
        self._threads, self._pass_threads = threads, min(threads, _MAX_PASS_THREADS)
        self._sessions: dict[tuple[Parts, int], Any] = {}
        self._lock = Lock()
        self._memory_names = [name for layer in range(checkpoint.architecture.layers) for name in memory_names(layer)]
        weights = checkpoint.weights
        self._words, self._word_scales = weights[WORDS], weights[WORD_SCALES]
        self._positions, self._kinds = (weights[f"{n}.weight"].astype(np.float32) for n in ("positions", "kinds"))
        self._pointer_width = checkpoint.architecture.pointer_width

    def prepare(self) -> None:
        """Make the sessions that single requests and batches use."""
        usual = [Parts(blocks, True) for blocks in range(_MAX_BLOCKS_WITH_ROW + 1)]
        for parts in [*usual, Parts(1, True, structured=True)]:
            self._session(parts, self._pass_threads)
            self._session(parts, 1)
        self._session(Parts(1, False), 1)

    def read(self, requests: Sequence[Encoded]) -> list[Reading]:
        if len(requests) < self._threads:
            return [self._read(request, self._threads) for request in requests]
        return spread(lambda request: self._read(request, 1), requests, self._threads)

    def _read(self, request: Encoded, threads: int) -> Reading:
        blocks, rows, pass_threads = request.blocks, request.rows, min(threads, self._pass_threads)
        structures, state_length = request.structures, sum(map(len, blocks))
        together = len(blocks) <= _MAX_BLOCKS_WITH_ROW and len(rows) == 1
        own = structures[0][:state_length] if structures else None
        shared: dict[str, Any] = {"block_relations": _floats(own.relations(own))} if own else {}
        if not together:
            shared, injected = self._memory(blocks, threads, shared | {"traits": own.traits()[None]} if own else {})
        session = self._session(Parts(len(blocks) * together, True, bool(structures)), pass_threads)
        results = []
        for row, structure in zip_longest(rows, structures):
            parts = [*blocks, row] if together else [row]
            (markers, deciders, options), bounds = row.readouts(), row.bounds()
            inputs = shared | {"embedded": self._embed(parts), "markers": markers}
            inputs["questions"] = spans = spans_of(bounds, bounds)
            inputs["questions_markers"] = spans_of(np.searchsorted(markers, bounds), bounds)
            inputs["mask"] = _mask(row, spans, state_length, structure)
            if together:
                inputs["lengths"] = np.array(list(map(len, parts)), np.int64)
            if structure:
                inputs["traits"] = structure[0 if together else state_length :].traits()[None]
            [[by_token]], [heads] = session.run(None, inputs)
            results.append(self._options(heads, deciders, options))
        logits, kinds = map(np.concatenate, zip(*results, strict=True))
        by_question = pairwise(accumulate(request.option_counts, initial=0))
        readouts = [Readout(logits[start:end], kinds[start]) for start, end in by_question]
        return Reading(readouts, by_token[:state_length] if together else injected)

    def _memory(
        self, blocks: Sequence[Tokens], threads: int, structure: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Floats]:
        """Each layer's keys and values for the whole state, and its tokens' logits of being injected."""
        session = self._session(Parts(1, False, bool(structure)), 1)
        starts = list(accumulate(map(len, blocks), initial=0))
        memory = np.empty((len(self._memory_names), 1, starts[-1], self._words.shape[1]), np.float32)

        def compute(index: int) -> Any:
            *parts, [[injected]] = session.run(None, {"embedded": self._embed([blocks[index]]), **structure})
            np.stack(parts, out=memory[:, :, starts[index] : starts[index + 1]])
            return injected

        injected = np.concatenate(spread(compute, range(len(blocks)), threads))
        return dict(zip(self._memory_names, memory, strict=True)), injected

    def _session(self, parts: Parts, threads: int) -> Any:
        with self._lock:
            if (parts, threads) not in self._sessions:
                self._sessions[parts, threads] = Session(partial(self._graph, parts), threads)
            return self._sessions[parts, threads]

    def _embed(self, parts: Sequence[Tokens]) -> Floats:
        ids, kinds, positions = np.concatenate([(part.ids, part.kinds, part.positions) for part in parts], axis=1)
        embedded: Floats = self._words[ids].astype(np.float32)
        embedded *= self._word_scales[ids]
        embedded += self._positions[positions]
        embedded += self._kinds[kinds]
        return embedded[None]

    def _options(self, heads: Floats, deciders: Indexes, options: Indexes) -> tuple[Floats, Floats]:
        """For each of the row's options: its logit, and its question's logits of the tasks probe."""
        width = self._pointer_width
        products = heads[deciders, :width] * heads[options, width : 2 * width]
        return products.sum(axis=1) * np.float32(width**-0.5), heads[deciders, 2 * width :]


def _floats(relations: NDArray[np.bool_]) -> Floats:
    return relations.astype(np.float32)[None]


def _mask(row: Row, spans: Spans, state_length: int, structure: Structure | None) -> Floats:
    """[1, channel, row token, key]: a record's relations, if any, and last what hides one token from another."""
    hidden = segment_mask(row.visible(), spans, state_length)
    if not structure:
        return hidden[None, None]
    mask = np.zeros((1, len(RELATIONS) + 1, *hidden.shape), np.float32)
    relations = structure[state_length:].relations(structure)
    mask[0, :-1, :, :state_length], mask[0, -1] = relations[..., :state_length], hidden
    for start, end, _, _ in spans.tolist():
        own = relations[:, start:end, state_length + start : state_length + end]
        mask[0, :-1, start:end, state_length : state_length + end - start] = own
    return mask
