"""The bounded queue. Requests wait and run in lanes by their size, so a large one never holds up a smaller one."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import BoundedSemaphore, Condition, Thread
from typing import Any, NamedTuple

from secjev.runtime.engine import Outputs
from secjev.runtime.escalation import ESCALATION_ERROR
from secjev.runtime.model import Model
from secjev.runtime.pipeline import Prepared
from secjev.server.errors import overloaded
from secjev.server.metrics import Metrics


class Size(NamedTuple):
    """The most that a lane takes. A request's bytes are known when it arrives, its tokens once it is prepared."""

    bytes: int
    tokens: int
    batch_tokens: int  # in a batch a request gets one core, and the others wait for it


SHORT = Size(8 * 1024, 1_024, 4_096)
LONG = Size(128 * 1024, 9_216, 1)  # the longest state with a few questions
HUGE = Size(sys.maxsize, sys.maxsize, 1)

_MAX_WAIT_SECONDS = 5  # the official SDK gives up after 10, and sends the request again
_BACKLOG_SECONDS = 1
_JOB_BYTES = 300  # what a request costs beside its length
_ESCALATING = 16


class _Job(NamedTuple):
    start: Callable[[], Any]  # gives a request for the model, or else the result itself
    size: int
    queued: float
    future: "Future[Any]"


_Ready = tuple[_Job, Prepared]


class _Lane:
    """The jobs of one size that wait, and how long they are likely to."""

    def __init__(self, most: Size, limit: int) -> None:
        self.most, self._limit = most, limit
        self.jobs, self._changed = deque[_Job](), Condition()
        self._waiting_size, self._done_size, self._done_seconds = 0, 1.0, 0.0

    def _expected_wait(self) -> float:
        return self._waiting_size * self._done_seconds / self._done_size

    @property
    def full(self) -> bool:
        """The estimate counts only under a real backlog, since a few slow first requests can mislead it."""
        with self._changed:
            waited = time.monotonic() - self.jobs[0].queued if self.jobs else 0
            late = waited > _BACKLOG_SECONDS and max(waited, self._expected_wait()) > _MAX_WAIT_SECONDS
            return late or len(self.jobs) >= self._limit

    def put(self, job: _Job) -> None:
        with self._changed:
            if self.full:
                raise overloaded(min(max(math.ceil(self._expected_wait()), 1), _MAX_WAIT_SECONDS))
            self.jobs.append(job)
            self._waiting_size += job.size
            self._changed.notify()

    def take(self, wait: bool) -> _Job | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self.jobs, None if wait else 0):
                return None
            self._waiting_size -= self.jobs[0].size
            return self.jobs.popleft()

    def note_work(self, began: float, size: int) -> None:
        self._done_seconds = 0.9 * self._done_seconds + time.monotonic() - began
        self._done_size = 0.9 * self._done_size + size


class Queue:
    """Each lane has a thread. A batch is whatever waits when that is free, so a lone request waits for nothing."""

    def __init__(self, model: Model, metrics: Metrics, limit: int) -> None:
        self._model, self._metrics = model, metrics
        self._lanes = [_Lane(most, limit) for most in (SHORT, LONG, HUGE)]
        self._escalating = ThreadPoolExecutor(_ESCALATING, "secjev-escalation")
        self._escalation_room = BoundedSemaphore(_ESCALATING)
        metrics.waiting.set_function(lambda: sum(len(lane.jobs) for lane in self._lanes))
        for lane in self._lanes:
            Thread(target=self._work, args=[lane], name="secjev-inference", daemon=True).start()

    @property
    def full(self) -> bool:
        """For requests of the usual sizes: a few huge ones must not take the server out of a balancer's rotation."""
        return any(lane.full for lane in self._lanes if lane.most != HUGE)

    def submit(self, start: Callable[[], Any], size: int) -> "Future[Any]":
        """Cancel the future to drop the job."""
        job = _Job(start, size + _JOB_BYTES, time.monotonic(), Future())
        next(lane for lane in self._lanes if size <= lane.most.bytes).put(job)
        return job.future

    def _work(self, lane: _Lane) -> None:
        batch, tokens = list[_Ready](), 0
        while True:
            job = lane.take(wait=not batch) if tokens < lane.most.batch_tokens else None
            if job and (prepared := self._started(job, lane)):
                batch.append((job, prepared))
                tokens += prepared.encoded.tokens
            else:
                self._run(batch, lane)
                batch, tokens = [], 0

    def _started(self, job: _Job, lane: _Lane) -> Prepared | None:
        """The job's request, if this lane is to run it. Until then, or until it has a result, it can be cancelled."""
        began, result, error = time.monotonic(), None, None
        try:
            result = None if job.future.cancelled() else job.start()
            if isinstance(result, Prepared) and (tokens := result.encoded.tokens) > lane.most.tokens:
                larger = next(other for other in self._lanes if tokens <= other.most.tokens)
                larger.put(job._replace(start=lambda: result, queued=time.monotonic()))
                return None
        except Exception as failure:
            error = failure
        if not job.future.set_running_or_notify_cancel():
            self._metrics.dropped.inc()
        elif error:
            job.future.set_exception(error)
        elif isinstance(result, Prepared):
            return result
        else:
            lane.note_work(began, job.size)
            job.future.set_result(result)
        return None

    def _run(self, batch: list[_Ready], lane: _Lane) -> None:
        if not batch:
            return
        began = time.monotonic()
        try:
            results = self._model.pipeline.run([prepared for _, prepared in batch], escalate=False)
        except Exception as error:
            if len(batch) == 1:
                batch[0][0].future.set_exception(error)
            for ready in batch if len(batch) > 1 else ():  # one request must not fail the others
                self._run([ready], lane)
            return
        lane.note_work(began, sum(job.size for job, _ in batch))
        self._metrics.batch.observe(len(batch))
        escalation = self._model.pipeline.escalation
        for (job, prepared), outputs in zip(batch, results, strict=True):
            self._metrics.tokens.inc(prepared.encoded.tokens)
            if not (escalation and any(map(escalation.wanted, outputs.judgements))):
                self._answer(job, prepared, outputs)
            elif self._escalation_room.acquire(blocking=False):  # a slow target must not hold up the rest
                sent = self._escalating.submit(self._answer, job, prepared, outputs)
                sent.add_done_callback(lambda _: self._escalation_room.release())
            else:
                refusal = f"{escalation.target.name} has {_ESCALATING} requests open already"
                self._answer(job, prepared, outputs, refusal)

    def _answer(self, job: _Job, prepared: Prepared, outputs: Outputs, refusal: str | None = None) -> None:
        try:
            if escalation := self._model.pipeline.escalation:
                outputs = escalation(prepared.request, outputs, refusal)
                self._metrics.escalated.inc(sum(note["x_answered_by"] != self._model.name for note in outputs.notes))
                self._metrics.escalation_failures.inc(sum(ESCALATION_ERROR in note for note in outputs.notes))
            self._metrics.questions.inc(len(outputs.judgements))
            self._metrics.unfamiliar.inc(sum(not judgement.familiar for judgement in outputs.judgements))
            job.future.set_result(self._model.pipeline.respond(prepared, outputs))
        except Exception as error:
            job.future.set_exception(error)
