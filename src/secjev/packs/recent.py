"""Counts over a sliding window of time."""

import math
from collections import deque
from collections.abc import Hashable
from typing import Any

_SET_BACK_EVENTS = 100  # after so many earlier times in a row, the clock was set back
_NONE: dict[Any, int] = {}


class Clock:
    """Ticks that don't run backwards, for a followed log: one machine with a slow clock must not empty a window."""

    def __init__(self) -> None:
        self._latest, self._behind = -math.inf, 0

    def __call__(self, tick: int) -> int:
        self._behind = self._behind + 1 if tick < self._latest else 0
        if not 0 < self._behind <= _SET_BACK_EVENTS:
            self._latest, self._behind = tick, 0
        return int(self._latest)


class Recent:
    """How often each member of each group occurred in the last `ticks`, the far end included.

    Memory grows with the distinct members of each tick, not with the events.
    """

    def __init__(self, ticks: int) -> None:
        self._ticks = ticks
        self._added: deque[tuple[int, dict[tuple[Hashable, Hashable], int]]] = deque()
        self._totals: dict[Hashable, int] = {}
        self._members: dict[Hashable, dict[Any, int]] = {}

    def advance(self, tick: int) -> None:
        """A clock that is set back by more than the window forgets, as one that moves on does."""
        while self._added and abs(tick - self._added[0][0]) > self._ticks:
            for (group, member), count in self._added.popleft()[1].items():
                members = self._members[group]
                self._totals[group] -= count
                members[member] -= count
                if not members[member]:
                    del members[member]
                if not members:
                    del self._members[group], self._totals[group]

    def add(self, tick: int, group: Hashable, member: Hashable, count: int = 1) -> None:
        if not self._added or self._added[-1][0] != tick:
            self._added.append((tick, {}))
        added, members = self._added[-1][1], self._members.setdefault(group, {})
        added[group, member] = added.get((group, member), 0) + count
        members[member] = members.get(member, 0) + count
        self._totals[group] = self._totals.get(group, 0) + count

    def total(self, group: Hashable) -> int:
        return self._totals.get(group, 0)

    def members(self, group: Hashable) -> dict[Any, int]:
        """Not to be changed."""
        return self._members.get(group, _NONE)
