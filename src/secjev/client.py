"""A client for any System One server, on the official SDK. It checks each reply, and counts its fallbacks."""

import ipaddress
import json
import os
import socket
from collections import Counter
from collections.abc import Callable, Mapping
from threading import Lock
from typing import Any, Self
from urllib.parse import urlsplit

from secjev.extras import needs_extra
from secjev.protocol.answers import Response
from secjev.protocol.errors import ReplyError, SecjevError
from secjev.protocol.replies import read_reply
from secjev.protocol.request import Choice, Request, validate_request, wire_questions
from secjev.runtime.remote import api_root, is_url

with needs_extra("client"):
    import httpx2
    import typesafe_sdk as sdk

Fallback = Callable[[Any, Mapping[str, Any]], Response]

_SDK_LIMITS = httpx2.Limits(max_connections=100, max_keepalive_connections=100, keepalive_expiry=30)
_UNREACHABLE = (
    sdk.TypeSafeAPIConnectionError,
    sdk.TypeSafeAPITimeoutError,
    sdk.TypeSafeInternalServerError,
    sdk.TypeSafeRateLimitError,
)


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
        self._sdk = sdk.TypeSafeClient(
            base_url=api_root(base_url),
            api_key=api_key or os.environ.get("SECJEV_API_KEY") or "none",  # the SDK wants one
            model=model,
            timeout=timeout,
            retry=sdk.RetryPolicy(max_retries=retries),
            # With a transport of its own, it ignores HTTP_PROXY, which would get the key and reach the wrong machine.
            transport=httpx2.HTTPTransport(limits=_SDK_LIMITS) if _is_this_machine(base_url) else None,
        )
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
        try:
            content = self._sdk.system_one(request.state, wire_questions(request.questions)).raw_http_response.content
            read_reply(content, request.questions)
        except (ReplyError, sdk.TypeSafeAPIResponseValidationError) as error:
            raise Unanswered("bad_reply", f"the reply of {self._url} is no System One answer: {error}") from error
        except _UNREACHABLE as error:
            raise Unanswered("unreachable", f"{self._url} doesn't answer: {error}") from error
        except sdk.TypeSafeError as error:
            raise SecjevError(f"{self._url} refused the request: {error}") from error
        return dict(json.loads(content))

    def close(self) -> None:
        self._sdk.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
