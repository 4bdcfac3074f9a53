"""The errors that secjev raises for input it can't use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple


class SecjevError(Exception):
    """Base of every error that is caused by input, and not by a bug."""


class CheckpointError(SecjevError):
    """A checkpoint is missing, damaged or of an unknown format."""


class DataError(SecjevError, ValueError):
    """A recipe, record or data file can't be used. The message names the file and line."""


class ReplyError(SecjevError):
    """Another server's reply is no valid answer to what it was asked."""


class Problem(NamedTuple):
    """One mistake in a request, and the path of keys that leads to it."""

    loc: tuple[str | int, ...]
    msg: str
    type: str = "value_error"

    def __str__(self) -> str:
        place = ".".join(map(str, self.loc))
        return f"{place}: {self.msg}" if place else self.msg


class RequestError(SecjevError, ValueError):
    """A request is malformed."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems: Sequence[Problem] = problems

    def __str__(self) -> str:
        return "; ".join(map(str, self.problems))


class TooLongError(RequestError):
    """A request is past a size limit. Nothing is ever cut to fit."""


def too_long(loc: tuple[str, ...], size: object, limit: str) -> TooLongError:
    return TooLongError(Problem(loc, f"has {size}; the limit is {limit}", "max_tokens_exceeded"))


@contextmanager
def located(*loc: str | int) -> Iterator[None]:
    """Put `loc` before the place of any request error raised inside."""
    try:
        yield
    except RequestError as error:
        raise type(error)(*(p._replace(loc=(*loc, *p.loc)) for p in error.problems)) from None
