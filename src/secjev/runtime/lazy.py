"""What is costly to make, and may never be needed."""

from collections.abc import Callable
from threading import Lock
from typing import Generic, TypeVar

_Part = TypeVar("_Part")


class Lazy(Generic[_Part]):
    """Made once, by the first thread that calls for it."""

    def __init__(self, make: Callable[[], _Part]) -> None:
        self._make, self._lock = make, Lock()
        self._made: _Part | None = None

    def __call__(self) -> _Part:
        with self._lock:
            if self._made is None:
                self._made = self._make()
            return self._made
