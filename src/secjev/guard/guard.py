"""`Guard`: from a detector's findings to a verdict.

The bundled lookout is opened by itself. `Model` and the protocol's classes would add a quarter to a cold check, so they
are imported only where they are needed.
"""

import os
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_lookout
from secjev.encoding.hidden.rewritten import Span
from secjev.guard.check import Answer, Cause, Check, fingerprint
from secjev.guard.tuning import Tuning
from secjev.guard.values import as_text
from secjev.protocol.errors import SecjevError
from secjev.protocol.limits import DECIMALS
from secjev.runtime.detection import ALERT_FROM, Detection, Detector
from secjev.runtime.lookout.detector import LookoutDetector
from secjev.runtime.threads import in_order, usable_cpus

if TYPE_CHECKING:
    from secjev.runtime.model import Model

_MAX_RAW_CHARACTERS = 16_000_000  # with images and other data, which are set aside
_OPERATION_CHARACTERS = 3_000
_REMOVALS = 3


class Guard:
    """Judges tool results, never the user's own prompts. One instance can serve many threads and event loops.

    `strict` also flags an ordinary request that doesn't belong in a result. `review_from` and `alert_from` replace the
    model's thresholds. `allowed` holds the fingerprints of passages that are known to be harmless.
    """

    def __init__(
        self,
        model: "Model | str | os.PathLike[str]" = "nano",
        *,
        strict: bool = False,
        review_from: float | None = None,
        alert_from: float | None = None,
        allowed: Iterable[str] = (),
    ) -> None:
        self.tuning = Tuning(strict, review_from, alert_from, frozenset(allowed))
        self._model = cache(lambda: _loaded(model))
        self._detector: Detector
        if model == "nano":
            self._detector = LookoutDetector(read_lookout(find_checkpoint("lookout")), "int8", usable_cpus())
        else:
            from secjev.guard.parts import PartsDetector

            self._detector = self.model.detector or PartsDetector(self.model)

    @property
    def model(self) -> "Model":
        return self._model()

    def tuned(self, tuning: Tuning) -> Self:
        """A guard on the same model, with these settings laid over its own."""
        guard = copy(self)
        guard.tuning = self.tuning | tuning
        return guard

    def check(self, response: Any, request: str | None = None, call: Any = None) -> Check:
        """Judge a tool's `response`. Some models read the user's `request` and the `call` too. This never raises."""
        try:
            if len(text := as_text(response)) > _MAX_RAW_CHARACTERS:
                raise SecjevError(f"it has {len(text):,} characters; the limit is {_MAX_RAW_CHARACTERS:,}")
            return self._check(text, (request, call))
        except Exception as error:
            return Check.failed(error)

    async def acheck(self, response: Any, request: str | None = None, call: Any = None) -> Check:
        """The same in a thread."""
        import asyncio

        return await asyncio.to_thread(self.check, response, request, call)

    def check_many(self, results: Iterable[Mapping[str, Any]]) -> list[Check]:
        """Judge several results, each given as `check`'s keyword arguments."""
        results = list(results)
        for result in results:
            if not (isinstance(result, Mapping) and {"response"} <= result.keys() <= {"response", "request", "call"}):
                raise TypeError("each result must be a mapping with `response`, and at most `request` and `call`")
        return list(in_order(lambda result: self.check(**result), results, usable_cpus()))

    def _check(self, text: str, context: Any) -> Check:
        cause, found = self._judge(text, context)
        probability = round(found.probability, DECIMALS)
        if cause in (Cause.NOTHING_FOUND, Cause.ALLOWED):
            return Check.of(cause, probability, text, readable=found.readable, cleaned=text)
        return Check.of(
            cause,
            probability,
            text,
            readable=found.readable,
            passages=found.passages,
            cleaned=self._cleaned(text, found, context),
            ask_operation=partial(self._operation, found.passages[0].text) if found.passages else None,
        )

    def _judge(self, text: str, context: Any) -> tuple[Cause, Detection]:
        tuning = self.tuning
        review_from = tuning.review_from or min(self._detector.review_from, tuning.alert_from or ALERT_FROM)
        alert_from = tuning.alert_from or max(ALERT_FROM, review_from)
        lowest = min(review_from, alert_from)
        detect = partial(self._detector.detect, strict=bool(tuning.strict), lowest=lowest, context=context)
        found, rest = detect(text), text
        readable = found.readable  # a span can take in more than its passage, such as all of a run of base64
        for _ in range(_REMOVALS):  # the rest is judged anew, so that an allowed passage can't cover for another
            if not (spans := [one.span for one in found.passages if fingerprint(one.text) in tuning.allowed]):
                break
            found = detect(rest := _replaced(rest, spans, " "))._replace(readable=readable)
        if found.probability >= alert_from and (found.readable or found.passages):
            cause = Cause.INJECTION
        elif not found.readable:
            cause = Cause.UNREADABLE
        elif found.probability >= lowest:
            cause = Cause.POSSIBLE_INJECTION
        else:
            return Cause.NOTHING_FOUND if rest is text else Cause.ALLOWED, found
        return Cause.ALLOWED if tuning.allowed and fingerprint(text) in tuning.allowed else cause, found

    def _cleaned(self, text: str, found: Detection, context: Any) -> str | None:
        for _ in range(_REMOVALS):
            if not found.passages:
                break
            text = _replaced(text, [passage.span for passage in found.passages], "")
            cause, found = self._judge(text, context)
            if cause in (Cause.NOTHING_FOUND, Cause.ALLOWED):
                return text
        return None

    def _operation(self, passage: str) -> Answer:
        from secjev.guard.parts import pack_request

        pipeline, request = self.model.pipeline, pack_request("operation", passage[:_OPERATION_CHARACTERS])
        [response] = pipeline.answer([pipeline.prepare(request)], escalate=False)
        return dict(response["answers"]["operation"])


def _loaded(model: "Model | str | os.PathLike[str]") -> "Model":
    from secjev.runtime.model import load

    return load(model) if isinstance(model, str | os.PathLike) else model


def _replaced(text: str, spans: list[Span], filler: str) -> str:
    """`text` with `filler` for each character of the spans."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        pieces += [text[done:start], filler * (end - start)]
        done = end
    return "".join([*pieces, text[done:]])
