"""A detector for a model without a lookout: it is asked the pack's question about each part of a text."""

import json
import math
from collections.abc import Iterator
from functools import cache
from threading import BoundedSemaphore
from typing import Any

import numpy as np

from secjev.encoding.hidden.rewritten import Span
from secjev.guard.values import as_data
from secjev.packs.tool_results import PACK, tool_state
from secjev.protocol.errors import TooLongError
from secjev.protocol.request import Question, Request, validate_request
from secjev.protocol.values import check_value
from secjev.runtime.detection import ALERT_FROM, Detection, uncovered
from secjev.runtime.engine import Outputs
from secjev.runtime.lookout.spans import Stretch, placed
from secjev.runtime.lookout.windows import runs
from secjev.runtime.model import Model
from secjev.runtime.pipeline import Prepared

_PART_CHARACTERS, _OVERLAP = 32_000, 400
_CONTEXT_BYTES = 3_000
_AT_ONCE = 2  # texts: a part's pass takes 100 MB, and already uses all of the model's threads


def pack_request(name: str, text: str, request: Any = None, call: Any = None) -> Request:
    """The request for one of the `tool_results` pack's questions."""
    return Request(state=tool_state(text, request, call), questions=_question(name))


@cache
def _question(name: str) -> dict[str, Question]:
    return validate_request({"state": "", "questions": {name: PACK.questions[name]}}).questions


class PartsDetector:
    """The probability is the model's own answer for the likeliest part. It has no strict mode, and no signals."""

    review_from = ALERT_FROM

    def __init__(self, model: Model) -> None:
        self._pipeline, self._room = model.pipeline, BoundedSemaphore(_AT_ONCE)

    def detect(self, text: str, strict: bool = False, lowest: float | None = None, context: Any = None) -> Detection:
        if not (view := uncovered(text)).text.strip():
            return Detection(0.0, True)
        context = tuple(map(_as_context, context or ()))
        with self._room:
            parts = list(self._parts(view.text, Span(0, len(view.text)), context))
            results = self._pipeline.run([prepared for _, prepared in parts], escalate=False)
        understood = [outputs.readable and bool(outputs.judgements[0].familiar) for outputs in results]
        if not all(understood) and any(context):  # it may be the user who writes in another language
            return self.detect(text, strict, lowest)
        probabilities = [outputs.judgements[0].probabilities[1] for outputs in results]
        places = [
            (span, probability)
            for (part, _), outputs, probability, sure in zip(parts, results, probabilities, understood, strict=True)
            if sure and probability >= (self.review_from if lowest is None else lowest)
            for span in _marked(part, outputs)
        ]
        places.sort()
        stretches = [Stretch(index, index + 1, probability, None) for index, (_, probability) in enumerate(places)]
        passages = placed(stretches, view, np.array([span for span, _ in places], np.int64))
        return Detection(max(probabilities), all(understood), tuple(passages))

    def _parts(self, text: str, span: Span, context: tuple[Any, ...]) -> Iterator[tuple[Span, Prepared]]:
        start, end = span
        if end - start <= _PART_CHARACTERS:
            try:
                yield span, self._pipeline.prepare(pack_request("injection", text[start:end], *context))
                return
            except TooLongError:
                if end - start <= 4 * _OVERLAP:
                    raise
        count = max(2, math.ceil((end - start) / (_PART_CHARACTERS - 2 * _OVERLAP)))
        for index in range(count):
            first, last = (start + (end - start) * cut // count for cut in (index, index + 1))
            yield from self._parts(text, Span(max(first - _OVERLAP, start), min(last + _OVERLAP, end)), context)


def _marked(part: Span, outputs: Outputs) -> list[Span]:
    """The words that the span probe takes for injected. The whole part, if there is no probe or it marks nothing."""
    if outputs.injected is None:
        return [part]
    logits, word_at = outputs.injected()
    spans = [Span(part.start + word_at(start)[0], part.start + word_at(end - 1)[1]) for start, end in runs(logits > 0)]
    return spans or [part]


def _as_context(value: Any) -> Any:
    """As JSON data. The context only helps to excuse a text, so it is None if it is too long or has no such form."""
    try:
        check_value(data := as_data(value))
    except Exception:  # a tool's arguments can be objects of any kind
        return None
    return data if len(json.dumps(data, ensure_ascii=False).encode()) <= _CONTEXT_BYTES else None
