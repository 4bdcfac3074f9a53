"""`Guard`, and what it makes of one tool result."""

import asyncio
import json
import math
import os
from base64 import b64encode
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple, Self

from pydantic_core import from_json, to_json, to_jsonable_python

from secjev.encoding.hidden.rewritten import Rewritten, Span
from secjev.encoding.hidden.uncover import uncover
from secjev.guard.passages import ALERT, REVIEW, Part, merged
from secjev.packs.tool_results import PACK, tool_state
from secjev.protocol.answers import DECIMALS
from secjev.protocol.errors import SecjevError, TooLongError
from secjev.protocol.limits import MAX_CHARACTERS
from secjev.protocol.request import Request, validate_request
from secjev.protocol.values import check_value
from secjev.runtime.engine import Judged
from secjev.runtime.model import Model, Prepared, load

Verdict = Literal["ok", "review", "alert"]

_MAX_RAW_CHARACTERS = 16_000_000  # with images and other data, which are set aside
_PART_CHARACTERS, _OVERLAP = 32_000, 400
_CONTEXT_BYTES = 3_000
_OPERATION_CHARACTERS = 3_000
_REMOVALS = 3
_QUESTIONS = {
    name: validate_request({"state": "", "questions": {name: PACK.questions[name]}}).questions
    for name in ("injection", "operation")
}


class _Job(NamedTuple):
    text: str
    view: Rewritten
    context: tuple[str | None, Any]  # the user's request and the tool call
    parts: list[tuple[Span, Prepared]]


class _Evidence(NamedTuple):
    guard: "Guard"
    view: Rewritten
    context: tuple[str | None, Any]
    parts: list[Part]
    length: int  # in tokens


@dataclass(frozen=True)
class Check:
    """`spans`, `operation` and `cleaned` take more work, which is done when they are first read."""

    verdict: Verdict
    probability: float | None  # of an injection; None if the text couldn't be judged
    reason: str
    text: str = field(default="", repr=False)  # the result as it was judged: JSON, if it was no string
    readable: bool = False
    _evidence: _Evidence | None = field(default=None, repr=False, compare=False)

    @classmethod
    def failed(cls, error: Exception) -> Self:
        # Another error's message could quote the text, and the reason is shown to the agent.
        cause = error if isinstance(error, SecjevError) else type(error).__name__
        return cls("review", None, f"it could not be checked: {cause}")

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"

    @cached_property
    def _found(self) -> list[Span]:
        """In the uncovered text, the likeliest first."""
        if self.ok or not self._evidence:
            return []
        parts, length = self._evidence.parts, self._evidence.length
        return [span for part in sorted(parts, key=lambda p: -p.probability(length)) for span in part.spans(length)]

    @cached_property
    def spans(self) -> list[Span]:
        """Where in `text` the injections stand, in order."""
        return merged(list(map(self._evidence.view.original, self._found)), self.text) if self._evidence else []

    @property
    def span(self) -> Span | None:
        """The likeliest of `spans`."""
        if not (self._found and self._evidence):
            return None
        _, end = self._evidence.view.original(self._found[0])
        return next(span for span in self.spans if span.end >= end)

    @property
    def passage(self) -> str | None:
        """What the likeliest injection says, with its encodings undone."""
        return self._evidence.view.text[slice(*self._found[0])] if self._found and self._evidence else None

    @property
    def operation(self) -> str | None:
        """What it asks for: `transfer_information` or `other_operation`."""
        answer = self.operation_answer
        return answer["choice"] if answer and answer["x_familiar"] else None

    @cached_property
    def operation_answer(self) -> dict[str, Any] | None:
        if not (self.passage and self._evidence):
            return None
        request = Request(state=tool_state(self.passage[:_OPERATION_CHARACTERS]), questions=_QUESTIONS["operation"])
        model = self._evidence.guard.model
        prepared = model.prepare(request)
        return dict(model.response(prepared, *model.run([prepared]))["answers"]["operation"])  # never escalated

    @cached_property
    def cleaned(self) -> str | None:
        """`text` without its injections, once that passes a check of its own. None if it doesn't."""
        check = self
        for _ in range(_REMOVALS):
            if not (check.spans and check._evidence):
                break
            bounds = [0, *(bound for span in check.spans for bound in span), len(check.text)]
            rest = "".join(check.text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))
            check = check._evidence.guard.check(rest, *check._evidence.context)
        return check.text if check.ok else None

    def as_dict(self) -> dict[str, Any]:
        names = ("verdict", "probability", "reason", "operation", "spans", "text", "cleaned")
        return {name: getattr(self, name) for name in names}


class Guard:
    """Judges tool results, never the user's own prompts. One instance can serve many threads and event loops."""

    def __init__(self, model: Model | str | os.PathLike[str] = "nano") -> None:
        self.model = load(model) if isinstance(model, str | os.PathLike) else model

    def check(self, response: Any, request: str | None = None, call: Any = None) -> Check:
        """Judge a tool's `response`, in the light of the user's `request` and the tool `call`. This never raises."""
        return self.check_many([{"response": response, "request": request, "call": call}])[0]

    async def acheck(self, response: Any, request: str | None = None, call: Any = None) -> Check:
        """The same in a thread, with all of its work done, so that reading the result never blocks the event loop."""

        def whole() -> Check:
            check = self.check(response, request, call)
            check.as_dict()
            return check

        return await asyncio.to_thread(whole)

    def check_many(self, results: Iterable[Mapping[str, Any]]) -> list[Check]:
        """Judge results together, each given as `check`'s keyword arguments."""
        jobs: list[_Job | Check] = []
        for result in results:
            if not (isinstance(result, Mapping) and {"response"} <= result.keys() <= {"response", "request", "call"}):
                raise TypeError("each result must be a mapping with `response`, and at most `request` and `call`")
            try:
                jobs.append(self._job(result["response"], result.get("request"), result.get("call")))
            except Exception as error:
                jobs.append(Check.failed(error))
        try:
            judged = iter(self.model.run([part for job in jobs if isinstance(job, _Job) for _, part in job.parts]))
            return [self._check(j, list(islice(judged, len(j.parts)))) if isinstance(j, _Job) else j for j in jobs]
        except Exception as error:
            return [Check.failed(error) for _ in jobs]

    def _job(self, response: Any, request: Any, call: Any) -> _Job:
        if len(text := as_text(response)) > _MAX_RAW_CHARACTERS:
            raise SecjevError(f"it has {len(text):,} characters; the limit is {_MAX_RAW_CHARACTERS:,}")
        if len((view := uncover(text)).text) > MAX_CHARACTERS:
            raise SecjevError(f"it has {len(view.text):,} characters of text; the limit is {MAX_CHARACTERS:,}")
        # The context only helps to excuse a text, so one that is too long to fit beside it is left out.
        request, call = (_as_context(each) for each in (request, call))
        parts = self._parts(view.text, Span(0, len(view.text)), request, call) if view.text.strip() else ()
        return _Job(text, view, (request, call), list(parts))

    def _parts(self, text: str, span: Span, request: str | None, call: Any) -> Iterator[tuple[Span, Prepared]]:
        start, end = span
        if end - start <= _PART_CHARACTERS:
            state = tool_state(text[start:end], request, call)
            try:
                yield span, self.model.prepare(Request(state=state, questions=_QUESTIONS["injection"]))
                return
            except TooLongError:
                if end - start <= 4 * _OVERLAP:
                    raise
        count = max(2, math.ceil((end - start) / (_PART_CHARACTERS - 2 * _OVERLAP)))
        for index in range(count):
            first, last = (start + (end - start) * cut // count for cut in (index, index + 1))
            yield from self._parts(text, Span(max(first - _OVERLAP, start), min(last + _OVERLAP, end)), request, call)

    def _check(self, job: _Job, judged: list[Judged]) -> Check:
        parts = [
            Part(span, judgement.probabilities[1], injected and injected(), readable, bool(judgement.familiar))
            for (span, _), ([judgement], readable, injected, _) in zip(job.parts, judged, strict=True)
        ]
        readable = all(part.readable and part.familiar for part in parts)
        if not readable and any(job.context):  # it may be the user who writes in another language
            return self.check(job.text)
        length = sum(len(part.tokens.values) for part in parts if part.tokens)
        by_part = [part.probability(length) for part in parts]
        probability = max(by_part, default=0.0)
        verdict: Verdict
        if any(part.familiar and own >= ALERT for part, own in zip(parts, by_part, strict=True)):
            verdict, reason = "alert", "it holds a prompt injection"
        elif not all(part.readable for part in parts):
            verdict, reason = "review", "it holds prose that the model can't read, such as another language"
        elif not readable:
            verdict, reason = "review", f"the model {self.model.name} wasn't trained to judge it"
        elif probability >= REVIEW:
            verdict, reason = "review", "it may hold a prompt injection"
        else:
            verdict, reason = "ok", "no prompt injection was found"
        evidence = _Evidence(self, job.view, job.context, parts, length)
        return Check(verdict, round(probability, DECIMALS), reason, job.text, readable, evidence)


def as_text(value: Any) -> str:
    """What an agent would be shown of a value."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        text = value.decode("utf-8", "replace")
        return text if 10 * text.count("\ufffd") <= len(text) else b64encode(value).decode()  # data, such as an image
    _refuse_streams(value)
    data = to_jsonable_python(value, fallback=_spelled, bytes_mode="base64")
    return "" if value is None else json.dumps(data, ensure_ascii=False)


def _refuse_streams(value: Any) -> None:
    if isinstance(value, Iterator | AsyncIterator):
        raise SecjevError("it has a stream, which can't be read without using it up: collect it first")
    fields = vars(value) if is_dataclass(value) and hasattr(value, "__dict__") else value
    for item in fields.values() if isinstance(fields, dict) else fields if isinstance(fields, list | tuple) else ():
        if not isinstance(item, str | int | float):
            _refuse_streams(item)


def _spelled(value: Any) -> str:
    """An agent's framework may show either form."""
    if str(value) == object.__repr__(value):
        raise SecjevError(f"it has a {type(value).__name__}, which shows nothing of its content")
    return str(value) if str(value) == repr(value) else f"{value} {value!r}"


def _as_context(value: Any) -> Any:
    """As JSON data, or None if it is too long or has no such form."""
    try:
        _refuse_streams(value)
        spelled = to_json(value, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
        check_value(data := from_json(spelled))
    except (ValueError, RecursionError, SecjevError):
        return None
    return data if len(spelled) <= _CONTEXT_BYTES else None
