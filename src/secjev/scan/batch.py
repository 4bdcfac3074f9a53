"""How a scan's results travel."""

from dataclasses import dataclass, field
from typing import NamedTuple

from secjev.scan.finding import Draft, Finding
from secjev.scan.incident import Incident


class Scanned(NamedTuple):
    """One file. A later entry for the same name replaces an earlier one."""

    file: str
    outcome: str  # the pack that read it, or why none did
    used: int = 0
    skipped: int = 0
    damaged: int = 0
    assumed: tuple[str, ...] = ()


@dataclass
class Batch:
    """Results of one pack, and all else that happened since the batch before."""

    drafts: list[Draft | Finding] = field(default_factory=list)  # which `Decider` turns into `findings`
    findings: list[Finding] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    judged: int = 0  # records, those that gave no finding included
    skipped: int = 0
    damaged: int = 0
    files: list[Scanned] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # each is a file that wasn't scanned to its end


class Outbox:
    """The batch that is being filled."""

    def __init__(self) -> None:
        self.batch = Batch()

    def taken(self) -> Batch:
        batch, self.batch = self.batch, Batch()
        return batch
