"""Any System One server, as something to evaluate."""

import json
import time
from collections.abc import Sequence
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from secjev.protocol.answers import Judgement
from secjev.protocol.errors import SecjevError
from secjev.protocol.limits import MAX_BODY_BYTES
from secjev.protocol.request import Noul, Question, Request

_ROUTE = "/v1/systemone"
_TIMEOUT_SECONDS = 120
_BUSY = (429, 502, 503, 504, 529)
_WAITS = (0, 1, 2, 4, 8, 16)  # seconds before each retry; the first only renews a connection that the server closed
_SUM_TOLERANCE = 0.05


class RemoteModel:
    """Sends one request at a time, follows no redirect, and takes no reply on trust."""

    def __init__(self, url: str, model: str, api_key: str | None) -> None:
        try:
            parts = urlsplit(url)
            if parts.username or parts.query or not parts.hostname:
                raise ValueError("give only a scheme, a host and a path")
            kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
            self._connection = kind(parts.hostname, parts.port or kind.default_port, timeout=_TIMEOUT_SECONDS)
        except (ValueError, HTTPException) as error:
            raise SecjevError(f"the server's URL can't be used: {error}") from None
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise SecjevError("the server's key holds a character that a header can't")
        self.name, self._model = f"{model} at {url}", model
        self._path = parts.path.rstrip("/").removesuffix(_ROUTE).removesuffix("/v1") + _ROUTE
        self._headers = {"Content-Type": "application/json", "Authorization": f"Bearer {api_key or 'none'}"}

    def judge(self, requests: Sequence[Request]) -> list[list[Judgement]]:
        return [self._judge(request) for request in requests]

    def _judge(self, request: Request) -> list[Judgement]:
        """Question ids can give a label away, so the server gets numbers."""
        questions = {f"q{number}": question for number, question in enumerate(request.questions.values())}
        asked = {name: {k: v for k, v in question if v is not None} for name, question in questions.items()}
        reply = self._post(json.dumps({"model": self._model, "state": request.state, "questions": asked}).encode())
        try:
            answers = json.loads(reply)["answers"]
            return [_judgement(question, answers[name]) for name, question in questions.items()]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise SecjevError(f"the reply of {self.name} is no System One answer: {cause}") from None

    def _post(self, body: bytes) -> bytes:
        for wait in (*_WAITS, None):
            try:
                self._connection.request("POST", self._path, body, self._headers)
                response = self._connection.getresponse()
                content = response.read(MAX_BODY_BYTES)
                if response.status == 200:
                    return content
                failure = f"answered {response.status}: {content[:300].decode(errors='replace')}"
                passing = response.status in _BUSY
            except (OSError, HTTPException) as error:
                failure = f"can't be reached: {error}"
                passing = isinstance(error, ConnectionResetError | BrokenPipeError)
            self._connection.close()
            if wait is None or not passing:
                break
            time.sleep(wait)
        raise SecjevError(f"{self.name} {failure}")


def _judgement(question: Question, answer: Any) -> Judgement:
    if isinstance(question, Noul):
        probabilities = [1 - answer["noul"], answer["noul"]]
    else:
        probabilities = [answer["probabilities"][option.key] for option in question.options]
    if not all(0 <= p <= 1 for p in probabilities) or abs(sum(probabilities) - 1) > _SUM_TOLERANCE:
        raise ValueError(f"{probabilities} are no probabilities")
    familiar = answer.get("x_familiar")
    return Judgement([p / sum(probabilities) for p in probabilities], familiar if isinstance(familiar, bool) else None)
