"""Two models as one engine: a lookout answers the questions about an injection, and nano all others."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_checkpoint, read_config, read_lookout
from secjev.encoding.wording import as_text, plain
from secjev.protocol.answers import Judgement
from secjev.protocol.errors import TooLongError, located, too_long
from secjev.protocol.limits import MAX_CHARACTERS, MAX_STATE_TOKENS
from secjev.protocol.request import Option, Question, Request
from secjev.runtime.detection import ALERT_FROM, Detection
from secjev.runtime.encoder_engine import EncoderEngine, Restated
from secjev.runtime.engine import Outputs
from secjev.runtime.familiar import is_blank, softmax
from secjev.runtime.lazy import Lazy
from secjev.runtime.lookout.detector import LookoutDetector, Text
from secjev.runtime.threads import spread

_UNTRUSTED, _TRUSTED = "untrusted_tool_response", ("trusted_user_request", "tool_call", "trust_policy")


class Routed(NamedTuple):
    known: dict[str, int]  # of the questions in the lookout's own words: which option says that there is an injection
    text: Text | None  # if there are such
    others: Request
    encoded: Restated | None  # if there are others
    tokens: int


class PairEngine:
    """Each model loads when a question first needs it. nano recognises a wording that the lookout doesn't list."""

    def __init__(self, lookout: Path, named_by: Path, precision: str, temperature: float | None, threads: int) -> None:
        nano, config = find_checkpoint("nano"), read_config(named_by)
        self.name, self.released, self.precision = config["name"], config["released"], precision
        self.temperature, self._replaced = temperature or config.get("temperature", 1.0), temperature
        self._threads = threads
        self._nano = Lazy(lambda: EncoderEngine(read_checkpoint(nano), precision, temperature, threads))
        self.detector = Lazy(lambda: LookoutDetector(read_lookout(lookout), precision, threads))
        self._tasks: dict[str, dict[str, Any]] = read_config(lookout)["questions"]
        self._by_wording = {plain(wording): task for task in self._tasks.values() for wording in task["wordings"]}

    def warm_up(self) -> None:
        self._nano().warm_up()
        self.detector().backend.reader()

    def encode(self, request: Request) -> Routed:
        known: dict[str, int] = {}
        for name, question in request.questions.items():
            task = self._by_wording.get(plain(as_text(question.instructions)))
            if task and task["type"] == question.type and (option := _listed_option(question, task)) is not None:
                known[name] = option
        others = request.model_copy(
            update={"questions": {n: q for n, q in request.questions.items() if n not in known}}
        )
        encoded = self._nano().encode(others) if others.questions else None
        text = self._within_limits(request) if known else None
        return Routed(known, text, others, encoded, encoded.tokens if encoded else 1 + len(text.ids) if text else 0)

    def _within_limits(self, request: Request) -> Text:
        """A state's limit is stated in nano's tokens. So nano counts them, but only for a state that may be past it."""
        try:
            text = self._text(request.state)
        except TooLongError:
            self._nano().encode(request)
            raise
        if len(text.ids) > MAX_STATE_TOKENS:
            self._nano().encode(request)
        return text

    def _text(self, state: Any) -> Text:
        if isinstance(state, dict) and _UNTRUSTED in state:
            state = {key: value for key, value in state.items() if key not in _TRUSTED}
            state = state[_UNTRUSTED] if len(state) == 1 else state
        text = state if isinstance(state, str) else "" if state is None else json.dumps(state, ensure_ascii=False)
        if len(text) > MAX_CHARACTERS:
            limit = f"{MAX_STATE_TOKENS:,} tokens and {MAX_CHARACTERS:,} characters"
            raise too_long(("state",), f"{len(text):,} characters", limit)
        with located("state"):
            return self.detector().prepare(text)

    def judge(self, requests: Sequence[Request], encoded: Sequence[Routed]) -> list[Outputs]:
        asked = [routed for routed in encoded if routed.encoded]
        by_nano = iter(
            self._nano().judge([r.others for r in asked], [r.encoded for r in asked if r.encoded]) if asked else ()
        )
        parts = [
            (request, routed, next(by_nano) if routed.encoded else Outputs([]))
            for request, routed in zip(requests, encoded, strict=True)
        ]
        return spread(lambda own: self._outputs(*own), parts, self._threads if any(r.known for r in encoded) else 1)

    def _outputs(self, request: Request, routed: Routed, by_nano: Outputs) -> Outputs:
        judgements, known = dict(zip(routed.others.questions, by_nano.judgements, strict=True)), dict(routed.known)
        for name, match in zip(routed.others.questions, by_nano.matches, strict=True):
            if match and match.task in self._tasks:
                _, injected = self._tasks[match.task]["options"]
                known[name] = int(match.classes[1] in injected)
        if not known:
            return by_nano
        detection = self.detector().judge(routed.text or self._text(request.state))
        judgements |= {name: self._judgement(detection, option, request.state) for name, option in known.items()}
        return Outputs([judgements[name] for name in request.questions], detection.readable)

    def _judgement(self, detection: Detection, option: int, state: Any) -> Judgement:
        if is_blank(state):
            return Judgement([0.5, 0.5], False)
        probabilities = [1 - detection.probability, detection.probability]
        if self._replaced:
            probabilities = softmax(np.log(np.maximum(probabilities, 1e-12)), self._replaced).tolist()
        familiar = detection.readable or detection.probability >= ALERT_FROM
        return Judgement(probabilities if option else probabilities[::-1], familiar)


def _listed_option(question: Question, task: dict[str, Any]) -> int | None:
    """Which of two options says that there is an injection, if the checkpoint lists all of their words."""

    def says(option: Option, listed: list[str]) -> bool:
        return option.key in listed and (option.description is None or option.description in listed)

    no, yes = task["options"]
    if len(options := question.options) == 2:
        return next((index for index in (0, 1) if says(options[index], yes) and says(options[1 - index], no)), None)
    return None
