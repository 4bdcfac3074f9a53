"""What a program wrote to a log, without the envelope that it came in."""

from typing import NamedTuple


class Message(NamedTuple):
    line: int
    time: float
    host: str  # "" where the envelope names none; the same for the next two
    program: str
    pid: str
    text: str
