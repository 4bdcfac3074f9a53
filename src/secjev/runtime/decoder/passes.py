"""Requests to logits, on any back end: which passes they need, and which of those run together."""

from collections import OrderedDict, deque
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate, pairwise
from threading import Lock
from typing import Any, Protocol

import numpy as np

from secjev.checkpoint.decoder import Backbone, Card, option_logits
from secjev.encoding.causal import CausalEncoded, CausalRow
from secjev.encoding.packing import Packed
from secjev.runtime.onnx_products import Floats

Memory = Sequence[Any]  # a back end's arrays, laid out as `Backbone.blank_memory`. They are never changed
Step = tuple[Packed, Memory]
Result = tuple[Floats, Memory]  # the final values of the read tokens, and what the pass adds to the memory
_Plan = Generator[Step, Result, None]  # takes a pass's result, and gives its next step

_MOST_ROWS = 16  # in a pass: each takes a copy of the recurrent layers' states


class Backend(Protocol):
    blank: Memory
    pass_tokens: int  # about the most that one request should bring to a pass
    batch_tokens: int  # and all requests together
    rows_apart: bool  # whether the state and each row get passes of their own

    def run(self, steps: Sequence[Step]) -> Sequence[Result]: ...

    def join(self, *arrays: Any) -> Any:
        """A new array of these, end to end."""


class StateCache:
    """The memories of recent states, within a number of bytes."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self.bytes = most_bytes, 0
        self._entries: OrderedDict[tuple[int, ...], tuple[Memory, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, state: tuple[int, ...]) -> Memory | None:
        with self._lock:
            if state not in self._entries:
                return None
            self._entries.move_to_end(state)
            return self._entries[state][0]

    def put(self, state: tuple[int, ...], memory: Memory) -> None:
        size = sum(part.nbytes for part in memory)
        with self._lock:
            if size <= self._most_bytes and state not in self._entries:
                self._entries[state] = memory, size
                self.bytes += size
                while self.bytes > self._most_bytes:
                    self.bytes -= self._entries.popitem(last=False)[1][1]


class Reader:
    """Safe to call from several threads."""

    def __init__(self, card: Card, backbone: Backbone, backend: Backend, cache_bytes: int) -> None:
        self._card, self._backend, self.cache = card, backend, StateCache(cache_bytes)
        self._recurrent = [kind for kind in backbone.recurrent for _ in range(2)]

    def logits(self, requests: Sequence[CausalEncoded]) -> list[list[Floats]]:
        """For each request and question, its options' logits. Requests of like size share passes."""
        hidden: list[list[Floats]] = [[] for _ in requests]
        order = sorted(range(len(requests)), key=lambda index: (requests[index].tokens, requests[index].state))
        # Plans that are under way come first, as they hold memory.
        waiting: deque[tuple[_Plan, Step | None]]
        waiting = deque((self._plan(requests[index], hidden[index]), None) for index in order)
        while waiting:
            plans, steps = [], list[Step]()
            while waiting:
                plan, step = waiting.popleft()
                step = step or next(plan)
                if steps and not self._fit([*steps, step]):
                    waiting.appendleft((plan, step))
                    break
                plans.append(plan)
                steps.append(step)
                if not self._fit([*steps, step]):  # a plan that starts later may find its state in the cache
                    break
            for plan, result in zip(plans, self._backend.run(steps), strict=True):
                if following := _advance(plan, result):
                    waiting.appendleft((plan, following))
        return [question_logits(self._card, r, np.concatenate(own)) for r, own in zip(requests, hidden, strict=True)]

    def _fit(self, steps: Sequence[Step]) -> bool:
        """Padded to one size, and with the past that each must be given."""
        return len(steps) * max(max(len(pack), pack.past // 8) for pack, _ in steps) <= self._backend.batch_tokens

    def _plan(self, request: CausalEncoded, hidden: list[Floats]) -> _Plan:
        state, size = request.state, self._backend.pass_tokens
        apart = self._backend.rows_apart
        groups = list(_grouped(request.rows, 0 if apart else size))
        if (memory := self.cache.get(state)) is None:
            memory, parts = self._backend.blank, -(-len(state) // size)
            for start, end in pairwise(len(state) * part // parts for part in range(parts + 1)):
                rows = groups.pop(0) if end == len(state) and not apart else ()
                values, added = yield Packed(start, state[start:end], rows), memory
                hidden += [values] if rows else []
                memory = [
                    self._backend.join(new) if recurrent else self._backend.join(old, new[: end - start])
                    for recurrent, old, new in zip(self._recurrent, memory, added, strict=True)
                ]
            self.cache.put(state, memory)
        for rows in groups:
            values, _ = yield Packed(len(state), rows=rows), memory
            hidden.append(values)


def question_logits(card: Card, request: CausalEncoded, hidden: Floats) -> list[Floats]:
    """For each question, its options' logits, from the final values of the request's read tokens."""
    # einsum, not `@`: BLAS would start threads of its own beside the back end's.
    logits = option_logits(card.interface, card.head, hidden, request.readouts, np.einsum)
    return [logits[start:end] for start, end in pairwise(accumulate(request.option_counts, initial=0))]


def _advance(plan: _Plan, result: Result) -> Step | None:
    try:
        return plan.send(result)
    except StopIteration:
        return None


def _grouped(rows: Sequence[CausalRow], size: int) -> Iterator[Sequence[CausalRow]]:
    start = tokens = 0
    for index, row in enumerate(rows):
        if index > start and (tokens + len(row.ids) > size or index - start == _MOST_ROWS):
            yield rows[start:index]
            start, tokens = index, 0
        tokens += len(row.ids)
    yield rows[start:]
