"""A guard that asks a running `secjev serve`, for a process that has no time to load the model."""

import json
import logging
import os
from dataclasses import dataclass, replace
from typing import Any, Self

from secjev.encoding.hidden.rewritten import Span
from secjev.guard.check import Cause, Check
from secjev.guard.tuning import UNTUNED, Tuning
from secjev.guard.values import as_text
from secjev.integrations.screen import shared_guard
from secjev.protocol.endpoint import Endpoint
from secjev.protocol.errors import SecjevError
from secjev.runtime.detection import Passage, Signal

ROUTE = "/v1/guard/hook"
_SECONDS = 10


@dataclass(frozen=True)
class RemoteGuard:
    """If the server doesn't answer with a check, `model` is loaded here."""

    url: str
    model: str
    tuning: Tuning = UNTUNED

    def tuned(self, tuning: Tuning) -> Self:
        return replace(self, tuning=self.tuning | tuning)

    def check(self, response: Any, request: str | None = None, call: Any = None) -> Check:
        text = as_text(response)
        body = vars(self.tuning) | {"text": text, "allowed": [*self.tuning.allowed]}
        try:
            reply = Endpoint(self.url, ROUTE, os.environ.get("SECJEV_API_KEY"), _SECONDS).post(body)
            return _check(json.loads(reply), text)
        except (SecjevError, ValueError, LookupError, TypeError) as error:
            logging.getLogger("secjev").warning("%s gave no check, so the model is loaded here: %r", self.url, error)
            return shared_guard(self.model).tuned(self.tuning).check(text, request, call)


def reply_of(check: Check) -> dict[str, Any]:
    return {name: getattr(check, name) for name in ("cause", "probability", "reason", "readable", "passages")}


def _check(reply: Any, text: str) -> Check:
    if (cause := Cause(reply["cause"])) == Cause.FAILED:
        return Check("review", None, str(reply["reason"]))
    passages = tuple(
        Passage(Span(*span), own, probability, signal and Signal(signal))
        for span, own, probability, signal in reply["passages"]
    )
    return Check.of(cause, float(reply["probability"]), text, readable=reply["readable"], passages=passages)
