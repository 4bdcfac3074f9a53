"""Sorting in constant memory. Logs come newest first, or in the order in which connections ended."""

import heapq
import pickle
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any, TypeVar

_Item = TypeVar("_Item")

_RUN, _PIECE = 16_384, 64


def in_order(items: Iterator[_Item], key: Callable[[_Item], Any]) -> Iterator[_Item]:
    """A stable sort. What passes one run's size waits in a temporary file that has no name."""
    run = sorted(islice(items, _RUN), key=key)
    if len(run) < _RUN:
        yield from run
        return
    with tempfile.TemporaryFile() as spool:
        stretches, last = list[list[int]](), None  # runs that continue each other are one stretch
        while run:
            if last is None or key(run[0]) < last:
                stretches.append([spool.tell(), 0])
            for first in range(0, len(run), _PIECE):
                pickle.dump(run[first : first + _PIECE], spool)
            stretches[-1][1], last = spool.tell(), key(run[-1])
            run.clear()
            run += islice(items, _RUN)
            run.sort(key=key)
        yield from heapq.merge(*(_stretch(spool, *bounds) for bounds in stretches), key=key)


def _stretch(spool: IO[bytes], position: int, end: int) -> Iterator[Any]:
    while position < end:
        spool.seek(position)
        piece, position = pickle.load(spool), spool.tell()
        yield from piece
