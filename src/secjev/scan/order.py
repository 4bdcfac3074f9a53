"""Sorting in constant memory. Logs come newest first, or in the order in which connections ended."""

import heapq
import pickle
import tempfile
from collections.abc import Callable, Iterator
from operator import is_
from typing import IO, Any, Generic, TypeVar

_Item = TypeVar("_Item")

_PIECES = 256  # of one run: a merge holds one piece of each


class Sorter(Generic[_Item]):
    """A stable sort. What passes one run's size waits in a temporary file that has no name."""

    def __init__(self, key: Callable[[_Item], Any], run: int = 16_384) -> None:
        self._key, self._size = key, run
        self._run: list[_Item] = []
        self._spool: IO[bytes] | None = None
        self._stretches: list[list[int]] = []  # runs that continue each other are one stretch
        self._last: Any = None
        self.was_sorted = True  # known once `sorted` has been called

    def add(self, item: _Item) -> None:
        self._run.append(item)
        if len(self._run) == self._size:
            self._spill()

    def _sort(self) -> list[_Item]:
        run, self._run = self._run, []
        ordered = sorted(run, key=self._key)
        self.was_sorted = self.was_sorted and all(map(is_, run, ordered))
        return ordered

    def _spill(self) -> None:
        spool = self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
        run, piece = self._sort(), max(self._size // _PIECES, 2)
        if self._last is None or self._key(run[0]) < self._last:
            self._stretches.append([spool.tell(), 0])
        for first in range(0, len(run), piece):
            pickle.dump(run[first : first + piece], spool)
        self._stretches[-1][1], self._last = spool.tell(), self._key(run[-1])

    def sorted(self) -> Iterator[_Item]:
        if self._spool is None:
            return iter(self._sort())
        if self._run:
            self._spill()
        self.was_sorted = self.was_sorted and len(self._stretches) == 1
        return self._merged(self._spool)

    def _merged(self, spool: IO[bytes]) -> Iterator[_Item]:
        with spool:
            yield from heapq.merge(*(_stretch(spool, *bounds) for bounds in self._stretches), key=self._key)


def _stretch(spool: IO[bytes], position: int, end: int) -> Iterator[Any]:
    while position < end:
        spool.seek(position)
        piece, position = pickle.load(spool), spool.tell()
        yield from piece
