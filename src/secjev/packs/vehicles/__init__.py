"""Vehicle-to-vehicle messages: is a sender lying about its motion, and how?"""

from secjev.packs.pack import Pack, read_wordings
from secjev.packs.vehicles.reader import Beacon, read_beacons
from secjev.packs.vehicles.tracks import Track, track_state, tracks

__all__ = ["PACK", "TASKS", "Beacon", "Track", "read_beacons", "track_state", "tracks"]

TASKS, _ = read_wordings(__name__)

_EXAMPLE = tuple(Beacon(t, t, None, 7, 310 + 120j, complex(11 + 0.4 * t, 2)) for t in range(4))

PACK = Pack(
    name="vehicles",
    summary="Whether a vehicle's last message is manipulated, and in which of nine ways",
    tasks=TASKS,
    questions={
        "manipulated": TASKS["manipulated"].question(description=None),
        "attack_type": TASKS["attack_type"].question(),
    },
    states={"track": track_state(_EXAMPLE)},
    formats=("VeReMi Extension traces (JSON Lines) and flat tables (CSV)",),
)
