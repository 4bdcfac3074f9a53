"""A client for any System One server. It checks each reply, and counts its fallbacks."""

import ipaddress
import json
import os
import socket
from collections import Counter
from collections.abc import Callable, Mapping
from threading import Lock
from typing import Any, Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from secjev.protocol.answers import Response
from secjev.protocol.endpoint import SYSTEM_ONE, Endpoint, PostError, is_url
from secjev.protocol.errors import ReplyError, SecjevError
from secjev.protocol.replies import read_reply
from secjev.protocol.request import Choice, Request, validate_request, wire_questions

Fallback = Callable[[Any, Mapping[str, Any]], Response]

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 5  # as the official SDK waits


class Unanswered(SecjevError):
    """The server gave no usable answer. `reason` is `unreachable`, `bad_reply` or `too_few_candidates`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def _is_this_machine(url: str) -> bool:
    try:
        host = (urlsplit(url).hostname or "").removesuffix(".")
        if host == "localhost" or host.endswith(".localhost"):
            return True
        # The system knows spellings such as 127.1. No name is looked up.
        address = ipaddress.ip_address(socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)[0][4][0])
    except (OSError, ValueError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _proxy_for(url: str) -> str | None:
    """For this machine, a proxy would get the key and reach the wrong one."""
    scheme, _, rest = url.lower().partition("://")
    if _is_this_machine(url) or proxy_bypass(rest.partition("/")[0]):
        return None
    proxies = getproxies()
    return proxies.get(scheme) or proxies.get("all")


def _is_unreachable(error: PostError) -> bool:
    return error.status is None or error.status in (408, 429) or error.status >= 500


class Client:
    """One instance can serve many threads. `fallback` has the signature of `Model.ask`, and may be just that."""

    def __init__(
        self,
        base_url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        model: str = "jev-latest",
        fallback: Fallback | None = None,
        min_candidates: int = 2,
        timeout: float = 10,
        retries: int = 2,
    ) -> None:
        if not is_url(base_url):
            raise SecjevError(f"the server's URL must start with http:// or https://, and {base_url!r} doesn't")
        key = api_key or os.environ.get("SECJEV_API_KEY")
        self._endpoint, self._model = Endpoint(base_url, SYSTEM_ONE, key, timeout, _proxy_for(base_url)), model
        self._waits = [min(_FIRST_WAIT_SECONDS * 2**retry, _LONGEST_WAIT_SECONDS) for retry in range(retries)]
        self._url, self._fallback, self._min_candidates, self._lock = base_url, fallback, min_candidates, Lock()
        self.fallback_reasons = Counter[str]()

    @property
    def fallback_count(self) -> int:
        with self._lock:
            return self.fallback_reasons.total()

    def ask(self, state: Any, questions: Mapping[str, Any]) -> Response:
        """As `Model.ask`. A mistake of the caller's, such as a bad request or key, raises even with a fallback."""
        request = validate_request({"state": state, "questions": questions})
        try:
            return self._from_server(request)
        except Unanswered as failure:
            if self._fallback is None:
                raise
            reason = failure.reason
        with self._lock:
            self.fallback_reasons[reason] += 1
        read_reply(response := self._fallback(state, questions), request.questions)
        return response | {"x_fallback": reason}

    def _from_server(self, request: Request) -> Response:
        for name, question in request.questions.items():
            if isinstance(question, Choice) and len(question.criteria) < self._min_candidates:
                raise Unanswered("too_few_candidates", f"{name} has fewer than {self._min_candidates} candidates")
        body = {"model": self._model, "state": request.state, "questions": wire_questions(request.questions)}
        try:
            read_reply(content := self._endpoint.post(body, self._waits, _is_unreachable), request.questions)
            if not {"model", "usage"} <= (response := json.loads(content)).keys():
                raise ReplyError("it lacks 'model' or 'usage'")
        except ReplyError as error:
            raise Unanswered("bad_reply", f"the reply of {self._url} is no System One answer: {error}") from error
        except PostError as error:
            message = f"{self._url} {error}"
            if _is_unreachable(error) or error.status == 200:
                raise Unanswered("bad_reply" if error.status == 200 else "unreachable", message) from error
            raise SecjevError(message) from error
        return dict(response)

    def close(self) -> None:
        self._endpoint.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
