"""VeReMi Extension's messages, and more attack types made from its genuine ones.

The manipulations and their sizes are those of F2MD, the simulator that made the data set.
"""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from secjev.corpus.data import matching
from secjev.corpus.sampling import Candidate, as_scenes, at_most, distinct, draw_scenes
from secjev.corpus.scene import Asker, Scene
from secjev.corpus.splits import SMALL_SAMPLE_SHARES, TEST, assign_splits, seeded
from secjev.files import open_text
from secjev.packs.vehicles import TASKS, Beacon, Track, read_beacons, track_state, tracks
from secjev.packs.vehicles.tracks import TRACK_MESSAGES

SOURCE = "veremi_extension"
UNOBSERVABLE_SET = "veremi_unobservable"

GENUINE = "genuine"
_REAL_CLASSES = {
    0: GENUINE,
    1: "constant_position",
    4: "random_position_offset",
    13: "denial_of_service",
    16: "grid_sybil",
}
_WANTED = {name: 4_200 if name == GENUINE else 950 for name in TASKS["attack_type"].classes}
_DERIVED = {
    "random_position": 1_400,
    "random_position_offset": 700,
    "constant_speed": 1_400,
    "random_speed": 1_400,
    "random_speed_offset": 1_400,
    "eventual_stop": 5_000,  # most stops can't be told from real ones
    "denial_of_service": 1_400,
    "constant_position_offset": 2_000,
}
_UNOBSERVABLE_PER_CLASS = 300

_MAP_METRES, _OFFSET_METRES, _TOP_SPEED, _SPEED_OFFSET = 1_500, 70, 40, 7
_FLOOD_FACTORS = (2, 4)  # the simulator's default is 4; the sample has both
_MOVING_SPEED = 2  # below it, a frozen position is what a waiting car reports
_LARGEST_HONEST_MISS = 5  # metres
_HARDEST_BRAKING = 5  # m/s²; a stop that is gentler could be real


class Heard(NamedTuple):
    track: Track
    kind: str
    group: str  # start time and sender: runs with one start share their vehicles


def _heard(data: Path) -> Iterator[Heard]:
    """Full tracks of labelled senders, one for each message however many receivers logged it."""
    folder = data / "veremi"
    with open_text(folder / "traces" / "senders.csv.gz") as file:
        labels = {(row["run"], int(row["sender"])): int(row["attacker_type"]) for row in csv.DictReader(file)}
    seen = set()
    for path in [*matching(folder / "flat", "*.csv.gz"), *matching(folder / "traces", "*/traceJSON-*")]:
        run = path.name.partition(".")[0] if path.parent.name == "flat" else path.parent.name
        for track in tracks(sorted(read_beacons(path), key=lambda beacon: beacon.time)):
            last = track[-1]
            label = labels.get((run, last.sender or 0), last.label)
            whole = len(track) == TRACK_MESSAGES and len({b.sender for b in track}) == 1
            if label is not None and whole and (run, last.message_id) not in seen:
                seen.add((run, last.message_id))
                yield Heard(track, _REAL_CLASSES[label], f"{run.rpartition('_')[2]}:{last.sender}")


def _point(random: Random, low: float, high: float) -> complex:
    return complex(random.uniform(low, high), random.uniform(low, high))


def _flooded(track: Track, factor: int) -> Track:
    """Sent several times a second. The sensors still report once a second, so their readings repeat."""
    beacons = [beacon._replace(time=beacon.time + step / factor) for beacon in track for step in range(factor)]
    return tuple(beacons[-TRACK_MESSAGES - 1 : -1])


def manipulated(track: Track, kind: str, random: Random) -> Track:
    """A genuine track as an attacker of this kind would have sent it."""
    velocity = _point(random, 0, _TOP_SPEED)
    shift, stop = _point(random, 0.8 * _OFFSET_METRES, 1.2 * _OFFSET_METRES), random.choice(track)

    def speed_offset() -> complex:
        return complex(*(random.choice((-1, 1)) * random.uniform(0.8, 1.2) * _SPEED_OFFSET for _ in "xy"))

    changes: dict[str, Callable[[Beacon], dict[str, Any]]] = {
        "constant_position_offset": lambda b: {"position": b.position + shift},
        "random_position": lambda _: {"position": _point(random, 0, _MAP_METRES)},
        "random_position_offset": lambda b: {"position": b.position + _OFFSET_METRES * _point(random, -0.5, 0.5)},
        "constant_speed": lambda _: {"velocity": velocity},
        "random_speed": lambda _: {"velocity": _point(random, 0, _TOP_SPEED)},
        "random_speed_offset": lambda b: {"velocity": b.velocity + speed_offset()},
        "eventual_stop": lambda b: {"position": stop.position, "velocity": 0j} if b.time >= stop.time else {},
    }
    if kind == "denial_of_service":
        return _flooded(track, random.choice(_FLOOD_FACTORS))
    return tuple(beacon._replace(**changes[kind](beacon)) for beacon in track)


def is_observable(track: Track, kind: str) -> bool:
    """Whether the track differs physically from what an honest vehicle could have sent."""
    steps = track_state(track)["messages"]
    too_frequent = min(step["seconds"] for step in steps) < 0.9
    observable = {
        "constant_position": max(step["speed"] for step in steps) > _MOVING_SPEED,
        "constant_position_offset": False,
        "eventual_stop": any(step["speed_change"] > _HARDEST_BRAKING * step["seconds"] for step in steps),
        "denial_of_service": too_frequent,
        "grid_sybil": too_frequent or max(step["miss"] for step in steps) > _LARGEST_HONEST_MISS,
    }
    return bool(observable.get(kind, True))


def _ask(asker: Asker, candidate: Candidate) -> dict[str, dict[str, Any]]:
    questions = {"manipulated": asker.ask(TASKS["manipulated"], str(candidate.answer != GENUINE).lower())}
    if candidate.answer in _WANTED:
        questions["attack_type"] = asker.ask(TASKS["attack_type"], candidate.answer)
    return questions


def scenes(data: Path) -> Iterator[Scene]:
    heard = list(_heard(data))
    genuine = [entry for entry in heard if entry.kind == GENUINE]
    entries = [(entry, "real") for entry in heard]
    for kind, count in _DERIVED.items():
        random = seeded(SOURCE, kind)
        for track, _, group in random.sample(genuine, min(count, len(genuine))):
            entries.append((Heard(manipulated(track, kind, random), kind, group), "derived"))
    shown: list[Candidate] = []
    hidden: list[Candidate] = []
    for (track, kind, group), origin in entries:
        candidate = Candidate(track_state(track), kind, group, {"origin": origin})
        (shown if is_observable(track, kind) else hidden).append(candidate)

    # The few real attackers of each kind are spread over the splits first. Derived scenes follow their vehicle.
    split_of = assign_splits({entry.group for entry in heard})
    shown = distinct(shown)
    for kind in list(_REAL_CLASSES.values())[1:]:
        groups = (c.group for c in shown if c.answer == kind and c.meta["origin"] == "real")
        split_of |= assign_splits(groups, SMALL_SAMPLE_SHARES)
    yield from draw_scenes(SOURCE, shown, split_of, _WANTED, _ask)
    untrained = (c for c in distinct(hidden) if split_of[c.group] == TEST)
    yield from as_scenes(
        SOURCE, at_most(untrained, _UNOBSERVABLE_PER_CLASS, lambda c: c.answer), UNOBSERVABLE_SET, _ask
    )
