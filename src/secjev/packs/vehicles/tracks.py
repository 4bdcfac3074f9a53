"""One sender's latest messages as one receiver heard them, and the physical evidence in them."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from secjev.packs.pack import figures
from secjev.packs.vehicles.reader import Beacon

TRACK_MESSAGES = 4
_MAX_GAP_SECONDS = 3.5  # after a longer silence a track starts afresh

Track = tuple[Beacon, ...]  # oldest first


def tracks(beacons: Iterable[Beacon]) -> Iterator[Track]:
    """A track for each message, from messages in order of time. Only the last few seconds are kept."""
    recent: OrderedDict[tuple[int | None, int], Track] = OrderedDict()
    for beacon in beacons:
        while recent and abs(beacon.time - next(iter(recent.values()))[-1].time) > _MAX_GAP_SECONDS:
            recent.popitem(last=False)
        key = beacon.receiver, beacon.pseudonym
        recent[key] = (*recent.pop(key, ()), beacon)[-TRACK_MESSAGES:]
        yield recent[key]


def track_state(track: Track) -> dict[str, Any]:
    """A step for each message after the first. `miss` is how far it stands from where the reported speeds lead."""
    steps = []
    for before, after in pairwise(track):
        interval, moved = after.time - before.time, after.position - before.position
        steps.append(
            {
                "seconds": figures(round(interval, 2), 2),
                "moved": _length(moved),
                "speed": _length(after.velocity),
                "speed_change": _length(after.velocity - before.velocity),
                "miss": _length(moved - interval * (before.velocity + after.velocity) / 2),
            }
        )
    return {"messages": steps}


def _length(vector: complex) -> float:
    return figures(round(abs(vector), 1), 2)
