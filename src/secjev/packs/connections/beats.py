"""Whether one source calls one service on a timer."""

import math
from dataclasses import dataclass

from secjev.packs.recent import DAY, Stored

_SHORTEST, _LONGEST = 0.45, 1.65  # of the usual gap: enough for a jitter of half, and under half of random gaps
_MISS = 3  # what a gap outside these costs, so that random calls never add up
_ONE_CALL_SECONDS = 2
_SIZE_SPREAD, _SMOOTHING = 0.2, 8


@dataclass(slots=True)
class Beat(Stored):
    strength: int = 0  # about how many gaps were of the usual length
    seconds: float = 0  # the usual gap
    since: float = 0
    last: float = -math.inf
    size: float = 0
    unevenness: float = 0  # the share of the latest calls that had an unusual size

    @property
    def has_even_sizes(self) -> bool:
        return self.unevenness < 0.25

    def add(self, time: float, size: int) -> None:
        gap, self.last = time - self.last, time
        if 0 <= gap < min(_ONE_CALL_SECONDS, self.seconds / 20):  # one call can open several connections
            return
        if not 0 <= gap < DAY:
            self.strength, self.seconds, self.since, self.size, self.unevenness = 0, 0, time, size, 0
        elif self.seconds >= 1 and _SHORTEST <= gap / self.seconds <= _LONGEST:
            self.strength += 1
            self.seconds += (gap - self.seconds) / min(self.strength + 1, _SMOOTHING)
        else:
            # A beat that has stopped must not stand against the calls that follow it.
            self.strength = max(min(self.strength - _MISS, self.strength * 9 // 10), 0)
            if not self.strength:
                self.seconds, self.since = gap, time - gap
        self.unevenness += ((abs(size - self.size) > _SIZE_SPREAD * self.size) - self.unevenness) / _SMOOTHING
        self.size += (size - self.size) / _SMOOTHING
