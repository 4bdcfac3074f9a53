"""A logon with the earlier events of its account and source, and what follows from them exactly."""

from bisect import insort
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from secjev.packs.logons.event import Logon
from secjev.packs.pack import Policy

TRIAGE = Policy(
    (("burst", "investigate"), ("spread", "investigate"), ("failed", "record_failed_attempt")),
    default="continue_monitoring",
)
LISTED_EVENTS = 10
LOOKBACK_SECONDS = 900


class Thresholds(NamedTuple):
    failures: int = 5
    window: int = 300  # seconds, the far end included
    destinations: int = 3

    def reached(self, failures: int, destinations: int) -> tuple[bool, bool]:
        """Whether earlier failures make a burst, and whether they are spread."""
        return failures >= self.failures, destinations >= self.destinations


class Earlier(NamedTuple):
    age: int  # whole seconds before the current event, at least 1
    success: bool
    destination: str
    orientation: str


@dataclass(frozen=True)
class History:
    """The latest events one by one, newest first, and a summary of the window's older failures."""

    current: Logon
    observed: int  # how many seconds back the log reaches, up to the look-back
    events: Sequence[Earlier]
    older_failures: int
    older_failed_destinations: Sequence[str]

    def failures(self, window: int) -> int:
        return self.older_failures + sum(not e.success and e.age <= window for e in self.events)

    def failed_destinations(self, window: int) -> set[str]:
        listed = {e.destination for e in self.events if not e.success and e.age <= window}
        return listed.union(self.older_failed_destinations)

    def facts(self, thresholds: Thresholds) -> dict[str, bool]:
        window = thresholds.window
        burst, spread = thresholds.reached(self.failures(window), len(self.failed_destinations(window)))
        return {"burst": burst, "spread": spread, "failed": not self.current.success}


class Context(NamedTuple):
    """A logon and all that came before it within the look-back, oldest first."""

    current: Logon
    earlier: tuple[Logon, ...]
    observed: int

    def history(self, window: int, listed: int = LISTED_EVENTS) -> History:
        """Events of the current second are left out, since logs don't say in what order those happened."""
        events: list[Earlier] = []
        failures, destinations = 0, set()
        for logon in reversed(self.earlier):
            if (age := int(self.current.time) - int(logon.time)) > 0:
                shown = min(logon.attempts, listed - len(events))
                events += [Earlier(age, logon.success, logon.destination, logon.orientation)] * shown
                if logon.attempts > shown and not logon.success and age <= window:
                    failures += logon.attempts - shown
                    destinations.add(logon.destination)
        return History(self.current, self.observed, events, failures, sorted(destinations))


def contexts(logons: Iterable[Logon], lookback: int = LOOKBACK_SECONDS, most: int | None = None) -> Iterator[Context]:
    """Each logon in its context, from logons in roughly the order of time. Only the look-back is kept in memory.

    With `most`, only so many of the latest are, and the caller must count the others.
    """
    recent: OrderedDict[tuple[str, str], deque[Logon]] = OrderedDict()
    began = None
    for logon in logons:
        began = logon.time if began is None else min(began, logon.time)
        horizon = int(logon.time) - lookback
        while recent and next(iter(recent.values()))[-1].time < horizon:
            recent.popitem(last=False)
        key = logon.account, logon.source
        events = recent[key] = recent.pop(key, deque())
        while events and (events[0].time < horizon or (most and len(events) > most)):
            events.popleft()
        yield Context(logon, tuple(events), min(int(logon.time) - int(began), lookback))
        insort(events, logon, key=lambda event: event.time)
