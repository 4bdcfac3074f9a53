"""Received V2X messages from VeReMi Extension's traces and flat tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from secjev.files import Lines, numbered_lines
from secjev.packs.reading.cells import count, number, required
from secjev.packs.reading.formats import Format
from secjev.packs.reading.rows import read_rows
from secjev.packs.reading.tally import Tally

_RECEIVED = 3  # type 2 is the receiver's own position


class Beacon(NamedTuple):
    """Positions and velocities are complex numbers, x + iy, in metres and seconds."""

    line: int
    time: float
    receiver: int | None  # None in a trace, which is one receiver's
    pseudonym: int
    position: complex
    velocity: complex
    message_id: int | None = None
    sender: int | None = None  # the true identity, which only a simulation knows; never part of a state
    label: int | None = None


def _vector(x: Any, y: Any, *_: Any) -> complex:
    return complex(required(number(x), "a coordinate"), required(number(y), "a coordinate"))


def _beacon(line: int, time: Any, receiver: Any, pseudonym: Any, position: Any, velocity: Any, *ids: Any) -> Beacon:
    moment, name = required(number(time), "the time"), required(count(pseudonym), "the pseudonym")
    return Beacon(line, moment, count(receiver), name, _vector(*position), _vector(*velocity), *map(count, ids))


def _trace(line: int, kind: Any, time: Any, pseudonym: Any, position: Any, velocity: Any, *ids: Any) -> Beacon | None:
    return _beacon(line, time, None, pseudonym, position, velocity, *ids) if count(kind) == _RECEIVED else None


def _flat(line: int, time: Any, receiver: Any, pseudonym: Any, *cells: Any) -> Beacon:
    return _beacon(line, time, receiver, pseudonym, cells[:2], cells[2:4], *cells[4:])


def _fields(*spellings: str) -> dict[str, str]:
    return {spelling: spelling for spelling in spellings}


FORMATS: list[Format[Beacon]] = [
    Format(
        "a VeReMi trace", _fields("*type", "*rcvTime", "senderPseudo", "*pos", "*spd", "messageID", "sender"), _trace
    ),
    Format(
        "a flat VeReMi table",
        _fields("*rcvTime", "receiver_id", "*senderPseudo", "*pos_x", "*pos_y", "*spd_x", "*spd_y")
        | _fields("messageID", "sender_id sender", "attack_type"),
        _flat,
    ),
]


def read_beacons(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[Beacon]:
    return read_rows(path, lines or numbered_lines(path), FORMATS, tally or Tally())
