"""The bounded queue, and the one thread that batches its requests for the model."""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import BoundedSemaphore, Condition, Thread
from typing import Any, NamedTuple

from secjev.runtime.engine import Judged
from secjev.runtime.escalation import ESCALATION_ERROR
from secjev.runtime.model import Model, Prepared
from secjev.server.errors import overloaded
from secjev.server.metrics import Metrics

_BATCH_TOKENS = 4_096
_ALONE_TOKENS = 1_024  # in a batch a request gets one core, and the others wait for it
_MAX_WAIT_SECONDS = 5  # the official SDK gives up after 10, and sends the request again
_BACKLOG_SECONDS = 1
_JOB_BYTES = 300  # what a request costs beside its length
_ESCALATING = 16


class _Job(NamedTuple):
    start: Callable[[], Any]  # gives a request for the batch, or else the result itself
    size: int
    queued: float
    future: "Future[Any]"


_Ready = tuple[_Job, Prepared]


class Queue:
    """A batch is whatever is waiting when the model is free, so a lone request waits for nothing."""

    def __init__(self, model: Model, metrics: Metrics, limit: int) -> None:
        self._model, self._metrics, self._limit = model, metrics, limit
        self._jobs, self._changed = deque[_Job](), Condition()
        self._waiting_size, self._done_size, self._done_seconds = 0, 1.0, 0.0
        self._escalating = ThreadPoolExecutor(_ESCALATING, "secjev-escalation")
        self._escalation_room = BoundedSemaphore(_ESCALATING)
        metrics.waiting.set_function(lambda: len(self._jobs))
        Thread(target=self._work, name="secjev-inference", daemon=True).start()

    def _expected_wait(self) -> float:
        return self._waiting_size * self._done_seconds / self._done_size

    @property
    def full(self) -> bool:
        """The estimate counts only under a real backlog, since a few slow first requests can mislead it."""
        with self._changed:
            backlog = bool(self._jobs) and time.monotonic() - self._jobs[0].queued > _BACKLOG_SECONDS
            return len(self._jobs) >= self._limit or (backlog and self._expected_wait() > _MAX_WAIT_SECONDS)

    def submit(self, start: Callable[[], Any], size: int) -> "Future[Any]":
        """Cancel the future to drop the job."""
        with self._changed:
            if self.full:
                raise overloaded(min(max(math.ceil(self._expected_wait()), 1), _MAX_WAIT_SECONDS))
            self._jobs.append(job := _Job(start, size + _JOB_BYTES, time.monotonic(), Future()))
            self._waiting_size += job.size
            self._changed.notify()
        return job.future

    def _next(self, wait: bool) -> _Job | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._jobs, None if wait else 0):
                return None
            self._waiting_size -= self._jobs[0].size
            return self._jobs.popleft()

    def _work(self) -> None:
        batch, tokens = list[_Ready](), 0
        while True:
            job = self._next(wait=not batch) if tokens < _BATCH_TOKENS else None
            prepared = job and self._started(job)
            alone = prepared and prepared.encoded.tokens > _ALONE_TOKENS
            if not prepared or alone:
                self._run(batch)
                batch, tokens = [], 0
            if job and prepared and alone:
                self._run([(job, prepared)])
            elif job and prepared:
                batch.append((job, prepared))
                tokens += prepared.encoded.tokens

    def _started(self, job: _Job) -> Prepared | None:
        if not job.future.set_running_or_notify_cancel():
            self._metrics.dropped.inc()
            return None
        began = time.monotonic()
        try:
            if isinstance(result := job.start(), Prepared):
                return result
            self._note_work(began, job.size)
            job.future.set_result(result)
        except Exception as error:
            job.future.set_exception(error)
        return None

    def _note_work(self, began: float, size: int) -> None:
        self._done_seconds = 0.9 * self._done_seconds + time.monotonic() - began
        self._done_size = 0.9 * self._done_size + size

    def _run(self, batch: list[_Ready]) -> None:
        if not batch:
            return
        began = time.monotonic()
        try:
            results = self._model.run([prepared for _, prepared in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0][0].future.set_exception(error)
            for ready in batch if len(batch) > 1 else ():  # one request must not fail the others
                self._run([ready])
            return
        self._note_work(began, sum(job.size for job, _ in batch))
        self._metrics.batch.observe(len(batch))
        escalation = self._model.escalation
        for (job, prepared), judged in zip(batch, results, strict=True):
            self._metrics.tokens.inc(prepared.encoded.tokens)
            if not (escalation and any(map(escalation.wanted, judged.judgements))):
                self._answer(job, prepared, judged)
            elif self._escalation_room.acquire(blocking=False):  # a slow target must not hold up the rest
                sent = self._escalating.submit(self._answer, job, prepared, judged)
                sent.add_done_callback(lambda _: self._escalation_room.release())
            else:
                self._answer(job, prepared, judged, f"{escalation.target.name} has {_ESCALATING} requests open already")

    def _answer(self, job: _Job, prepared: Prepared, judged: Judged, refusal: str | None = None) -> None:
        try:
            if escalation := self._model.escalation:
                judged = escalation(prepared.request, judged, refusal)
                self._metrics.escalated.inc(sum(note["x_answered_by"] != self._model.name for note in judged.notes))
                self._metrics.escalation_failures.inc(sum(ESCALATION_ERROR in note for note in judged.notes))
            self._metrics.questions.inc(len(judged.judgements))
            self._metrics.unfamiliar.inc(sum(not judgement.familiar for judgement in judged.judgements))
            job.future.set_result(self._model.response(prepared, judged))
        except Exception as error:
            job.future.set_exception(error)
