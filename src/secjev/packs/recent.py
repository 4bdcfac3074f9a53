"""What a history remembers: counts over a sliding window, and states for any number of machines in bounded memory."""

import pickle
import sqlite3
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Protocol, TypeVar

DAY = 86_400

_IN_MEMORY = 2_048
_values_of = cache(lambda kind: attrgetter(*kind.__match_args__))


class Stored:
    """A dataclass of several fields that is pickled as their values alone, which is quicker and smaller."""

    __slots__ = ()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        kind: type = type(self)
        return kind, _values_of(kind)(self)


@dataclass(slots=True)
class Window(Stored):
    """How many events fell in the latest ticks."""

    counts: dict[int, int] = field(default_factory=dict)
    total: int = 0
    tick: int = 0

    def advance(self, tick: int, span: int) -> int:
        """The total within `span` before `tick`, the far end included.

        A followed log isn't sorted: a tick that is a little late counts as the latest, and one from long ago forgets.
        """
        counts = self.counts
        if tick > self.tick or tick < self.tick - span or not counts:
            self.tick = tick
            while counts and abs(tick - (oldest := next(iter(counts)))) > span:
                self.total -= counts.pop(oldest)
        return self.total

    def add(self, count: int = 1) -> None:
        self.counts[self.tick] = self.counts.get(self.tick, 0) + count
        self.total += count

    def renew(self, tick: int | None) -> None:
        """Count now what was last counted at `tick`, so that the total is one of distinct things."""
        if tick is not None and self.counts.get(tick):
            self.counts[tick] -= 1
            self.total -= 1
        self.add()


class Expiring(Protocol):
    expires: float  # from then on, the state means the same as a new one


_State = TypeVar("_State", bound=Expiring)


class States(dict[Hashable, _State]):
    """`states[key]` is made on first use. Those not used for a while wait in a temporary database that has no name.

    Call `tidy` between records, while nothing else holds a state.
    """

    def __init__(self, make: Callable[[], _State]) -> None:
        self._make, self._older = make, dict[Hashable, _State]()
        self._disk: sqlite3.Connection | None = None
        self._purged = 0.0

    def __missing__(self, key: Hashable) -> _State:
        state = self._older.pop(key, None)
        if state is None and self._disk:
            name = [ascii(key)]
            if row := self._disk.execute("SELECT state FROM states WHERE key = ?", name).fetchone():
                self._disk.execute("DELETE FROM states WHERE key = ?", name)
                state = pickle.loads(row[0])
        self[key] = state = state or self._make()
        return state

    def tidy(self, now: float) -> None:
        if len(self) < _IN_MEMORY:
            return
        if rows := [(ascii(k), s.expires, pickle.dumps(s)) for k, s in self._older.items() if s.expires > now]:
            if not self._disk:
                self._disk, self._purged = sqlite3.connect("", check_same_thread=False), now
                self._disk.execute("PRAGMA journal_mode = OFF")
                self._disk.execute("CREATE TABLE states (key TEXT PRIMARY KEY, expires REAL, state BLOB)")
            self._disk.executemany("INSERT INTO states VALUES (?, ?, ?)", rows)
            if now - self._purged > 7 * DAY:
                self._disk.execute("DELETE FROM states WHERE expires <= ?", [now])
                self._purged = now
        self._older = dict(self)
        self.clear()

    def lasting(self) -> Iterator[_State]:
        """Those that never expire. It ends the use of these states."""
        yield from (state for held in (self, self._older) for state in held.values() if state.expires == float("inf"))
        if self._disk:
            rows = self._disk.execute("SELECT state FROM states WHERE expires = ?", [float("inf")])
            yield from (pickle.loads(row[0]) for row in rows)
            self._disk.close()
