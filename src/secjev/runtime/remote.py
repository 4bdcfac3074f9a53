"""Any System One server, as something to evaluate or to escalate to."""

import json
import os
import threading
import time
from collections.abc import Sequence
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from secjev.protocol.answers import Judgement
from secjev.protocol.errors import ReplyError, SecjevError
from secjev.protocol.limits import MAX_BODY_BYTES
from secjev.protocol.replies import read_reply
from secjev.protocol.request import Request, wire_questions

_ROUTE = "/v1/systemone"
_PATIENT_SECONDS, _HASTY_SECONDS = 120, 8  # our own clients give up after 10
_BUSY = (429, 502, 503, 504, 529)
_WAITS = (0, 1, 2, 4, 8, 16)  # seconds before each retry; the first only renews a connection that the server closed


def is_url(name: object) -> bool:
    return str(name).lower().startswith(("http://", "https://"))


def api_root(url: str) -> str:
    """A server's URL, or its path, without the route that users often give with it."""
    return url.rstrip("/").removesuffix(_ROUTE).removesuffix("/v1")


class RemoteModel:
    """Follows no redirect, and takes no reply on trust. Its key is SECJEV_REMOTE_KEY. Each thread has a connection."""

    def __init__(self, url: str, model: str = "jev-latest", patient: bool = True) -> None:
        api_key, timeout = os.environ.get("SECJEV_REMOTE_KEY"), _PATIENT_SECONDS if patient else _HASTY_SECONDS
        self._waits, self._own = _WAITS if patient else _WAITS[:1], threading.local()
        try:
            parts = urlsplit(url)
            if parts.username or parts.query or not parts.hostname:
                raise ValueError("give only a scheme, a host and a path")
            kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
            self._connect = partial(kind, parts.hostname, parts.port or kind.default_port, timeout=timeout)
            self._own.connection = self._connect()
        except (ValueError, HTTPException) as error:
            raise SecjevError(f"the server's URL can't be used: {error}") from None
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise SecjevError("the server's key holds a character that a header can't")
        self.name, self._model = f"{model} at {url}", model
        self._path = api_root(parts.path) + _ROUTE
        self._headers = {"Content-Type": "application/json", "Authorization": f"Bearer {api_key or 'none'}"}

    def judge(self, requests: Sequence[Request]) -> list[list[Judgement]]:
        return [self._judge(request) for request in requests]

    def _judge(self, request: Request) -> list[Judgement]:
        """Question ids can give a label away, so the server gets numbers."""
        questions = {f"q{number}": question for number, question in enumerate(request.questions.values())}
        body = {"model": self._model, "state": request.state, "questions": wire_questions(questions)}
        try:
            return read_reply(self._post(json.dumps(body).encode()), questions)
        except ReplyError as error:
            raise ReplyError(f"the reply of {self.name} is no System One answer: {error}") from None

    def _post(self, body: bytes) -> bytes:
        connection = self._own.connection = getattr(self._own, "connection", None) or self._connect()
        for wait in (*self._waits, None):
            try:
                connection.request("POST", self._path, body, self._headers)
                response = connection.getresponse()
                content = response.read(MAX_BODY_BYTES)
                if response.status == 200:
                    return content
                failure = f"answered {response.status}: {content[:300].decode(errors='replace')}"
                failure += ". Its key goes in SECJEV_REMOTE_KEY" if response.status == 401 else ""
                passing = response.status in _BUSY
            except (OSError, HTTPException) as error:
                failure = f"can't be reached: {error}"
                passing = isinstance(error, ConnectionResetError | BrokenPipeError)
            connection.close()
            if wait is None or not passing:
                break
            time.sleep(wait)
        raise SecjevError(f"{self.name} {failure}")
