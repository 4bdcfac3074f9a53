"""One attack, however many records it left."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

from secjev.packs.recent import Stored
from secjev.scan.finding import shown_time

SEVERITIES = LOW, MEDIUM, HIGH, CRITICAL = ("low", "medium", "high", "critical")
MOST_NAMES = 1_000  # in each of an incident's lists

_FIRST_RECORDS, _MOST_RECORDS = 3, 20


class Evidence(NamedTuple):
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Incident:
    id: str  # the same while it grows, and in every scan of the same records
    pack: str
    kind: str
    severity: str
    succeeded: bool
    summary: str
    sources: tuple[str, ...]
    accounts: tuple[str, ...]
    compromised: tuple[str, ...]  # the accounts that were logged on to
    targets: tuple[str, ...]
    first: float | None
    last: float | None
    count: int
    truncated: bool  # a list had more than `MOST_NAMES`
    evidence: tuple[Evidence, ...]

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"evidence": [each._asdict() for each in self.evidence]}

    @property
    def gravity(self) -> tuple[int, int]:
        return SEVERITIES.index(self.severity), len(self.compromised)

    @property
    def rank(self) -> tuple[int, int, str]:
        """The worst has the lowest."""
        return -SEVERITIES.index(self.severity), -self.count, self.id

    @property
    def period(self) -> str:
        return " to ".join(dict.fromkeys(shown_time(time) for time in (self.first, self.last) if time is not None))


def listed(names: Collection[str], most: int = 3) -> str:
    shown = ", ".join(islice(names, most))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


@dataclass(slots=True)
class Trail(Stored):
    """An incident while it grows."""

    key: Any  # tells it from the others that begin at the same time
    first: float = math.inf
    last: float = -math.inf
    count: int = 0
    sources: dict[str, int] = field(default_factory=dict)  # each with its part of the count
    accounts: dict[str, int] = field(default_factory=dict)
    targets: dict[str, int] = field(default_factory=dict)
    compromised: dict[str, int] = field(default_factory=dict)
    truncated: bool = False
    records: list[tuple[str, Any]] = field(default_factory=list)  # the first few, and the first of each file
    latest: tuple[str, Any] | None = None
    opened: float | None = None

    def add(self, file: str, record: Any, time: float | None, count: int, source: str, target: str) -> None:
        """`record` has a `line`."""
        self.count += count
        if time is not None:
            if time > self.last:
                self.last = time
            if time < self.first:
                self.first = time
        self.name(self.sources, source, count)
        self.name(self.targets, target, count)
        records, latest = self.records, self.latest
        if len(records) < _FIRST_RECORDS or (latest and latest[0] != file and self._is_new(file)):
            self.opened = self.opened if records else time
            records.append((file, record))
        self.latest = file, record

    def _is_new(self, file: str) -> bool:
        return len(self.records) < _MOST_RECORDS and all(file != known for known, _ in self.records)

    def name(self, names: dict[str, int], name: str, count: int = 0) -> None:
        if name in names:
            names[name] += count
        elif len(names) >= MOST_NAMES:
            self.truncated = True
        elif name != "-":
            names[name] = count

    def frozen(
        self,
        pack: str,
        kind: str,
        severity: str,
        summary: str,
        describe: Callable[[Any], str],
        foremost: Iterable[tuple[str, Any]] = (),
    ) -> Incident:
        """Each list starts with its most frequent name, and the evidence with the `foremost` records."""
        records = (*foremost, *self.records, *filter(None, [self.latest]))
        evidence = tuple(dict.fromkeys(Evidence(file, record.line, describe(record)) for file, record in records))
        sources, accounts, compromised, targets = map(
            by_count, (self.sources, self.accounts, self.compromised, self.targets)
        )
        targets = _distinct_hosts(targets)
        # A log without times counts its lines below zero.
        first, last = (self.first, self.last) if 0 <= self.first <= self.last else (None, None)
        name = hashlib.sha256(ascii((pack, self.key, self.opened)).encode()).hexdigest()[:32]
        lists = sources, accounts, compromised, targets
        succeeded = severity == CRITICAL
        return Incident(
            name, pack, kind, severity, succeeded, summary, *lists, first, last, self.count, self.truncated, evidence
        )


def _distinct_hosts(names: Iterable[str]) -> tuple[str, ...]:
    """Logs spell one host in several ways."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
    return tuple(spellings.values())


def by_count(names: dict[str, int]) -> tuple[str, ...]:
    return tuple(sorted(names, key=names.__getitem__, reverse=True))


@dataclass(slots=True)
class Slot(Stored):
    """Where a scanner keeps the trail of one key."""

    expires: float = math.inf
    trail: Trail | None = None
    severity: str = LOW
    worst: tuple[str, Any] | None = None  # the record that set the severity, with its file

    def worsen(self, severity: str, file: str, record: Any) -> bool:
        """Whether the record opens the incident or makes it worse."""
        if is_worse := self.worst is None or SEVERITIES.index(severity) > SEVERITIES.index(self.severity):
            self.severity, self.worst = severity, (file, record)
        return is_worse
