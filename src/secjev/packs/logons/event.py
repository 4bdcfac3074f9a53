"""One authentication, from any log."""

from typing import NamedTuple


class Logon(NamedTuple):
    line: int
    time: float  # seconds
    account: str  # "-" where the log names none; the same for the next two
    source: str
    destination: str
    success: bool
    orientation: str = "LogOn"  # LANL also has TGT, TGS and AuthMap
    attempts: int = 1  # "message repeated 5 times" is one record of five attempts
