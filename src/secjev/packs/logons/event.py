"""One authentication, from any log."""

from typing import NamedTuple

PASSWORD, KEY, UNSTATED = "password", "key", "unstated"
AUTOMATIC = "automatic"  # by a machine or a service, or with a ticket from an earlier logon: nothing was guessed
VALIDATION = "Validation"  # the orientation of a password's check on behalf of another machine


class Logon(NamedTuple):
    line: int
    time: float  # seconds
    account: str  # "-" where the log names none; the same for the next two
    source: str
    destination: str
    success: bool
    orientation: str = "LogOn"  # also TGT and Validation at a domain controller, and LANL's TGS and AuthMap
    attempts: int = 1  # "message repeated 5 times" is one record of five attempts
    method: str = PASSWORD
    weight: int = 1  # 2 for a failure that is less like a slip: of an account that doesn't exist, or of every try
    workstation: str = "-"  # the name that the source gave itself
