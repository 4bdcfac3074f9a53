"""Errors in the protocol's two shapes."""

import json
from typing import Any

from starlette.responses import Response
from typing_extensions import TypedDict

from secjev.protocol.errors import RequestError, TooLongError


class Reason(TypedDict):
    error_type: str
    message: str


class Refused(TypedDict):
    detail: Reason


class Mistake(TypedDict):
    """`loc` is the path of keys to the mistake, and `msg` says what to change there."""

    loc: list[str | int]
    msg: str
    type: str


class Malformed(TypedDict):
    detail: list[Mistake]


class Refusal(Exception):
    """A request that is refused for a reason other than its content's shape."""

    def __init__(self, status: int, error_type: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.response = json_response(Refused(detail=Reason(error_type=error_type, message=message)), status, headers)


def overloaded(seconds: int) -> Refusal:
    return Refusal(529, "overloaded_error", "the server's queue is full: try again", {"Retry-After": str(seconds)})


def json_response(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    # ASCII escapes, since an error can quote a key that holds a lone surrogate.
    return Response(json.dumps(content, separators=(",", ":")), status, headers, "application/json")


def request_error_response(error: RequestError) -> Response:
    if isinstance(error, TooLongError):  # the status and type that clients of the hosted service match on
        return Refusal(400, "max_tokens_exceeded", str(error)).response
    mistakes = [Mistake(loc=["body", *p.loc], msg=p.msg, type=p.type) for p in error.problems]
    return json_response(Malformed(detail=mistakes), 422)
