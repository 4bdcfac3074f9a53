"""A guard that asks a running `secjev serve`, for a process that has no time to load the model."""

import json
import logging
import os
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, Self
from urllib.parse import urlsplit

from secjev.encoding.hidden.rewritten import Span
from secjev.guard.check import Cause, Check
from secjev.guard.tuning import UNTUNED, Tuning
from secjev.guard.values import as_text
from secjev.integrations.screen import shared_guard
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
        try:
            return _check(self._post(vars(self.tuning) | {"text": text, "allowed": [*self.tuning.allowed]}), text)
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
            logging.getLogger("secjev").warning("%s gave no check, so the model is loaded here: %r", self.url, error)
            return shared_guard(self.model).tuned(self.tuning).check(text, request, call)

    def _post(self, body: dict[str, Any]) -> Any:
        """Neither a proxy of the environment's nor a redirect can take the text elsewhere."""
        url, key = urlsplit(self.url), os.environ.get("SECJEV_API_KEY", "").strip()
        connection = (HTTPSConnection if url.scheme == "https" else HTTPConnection)(url.netloc, timeout=_SECONDS)
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        try:
            connection.request("POST", url.path + ROUTE, json.dumps(body).encode(), headers)
            if (response := connection.getresponse()).status != 200:
                raise HTTPException(f"status {response.status}")
            return json.load(response)
        finally:
            connection.close()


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
