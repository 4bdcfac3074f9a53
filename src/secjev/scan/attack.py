"""Failed logons that may be an attack, and an attack on logons as an incident."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from secjev.packs.logons import Logon
from secjev.packs.logons.event import PASSWORD
from secjev.packs.recent import DAY, Stored
from secjev.scan.finding import counted
from secjev.scan.incident import CRITICAL, HIGH, LOW, MEDIUM, MOST_NAMES, Incident, Trail, by_count, listed

_SPRAYED_ACCOUNTS = _OFFICE_ACCOUNTS = 3
_LARGE = 20  # times a burst's failures
_SHOWN_SUCCESSES = 20


class Attempt(NamedTuple):
    """A logon with its place."""

    file: str
    logon: Logon
    account: str  # its key
    forgiven: bool = False  # its account has since logged on from there, or it is part of another attack


def origin_of(logon: Logon) -> str:
    """Without a source, it is each machine's own console."""
    return logon.source if logon.source != "-" else f"{logon.destination} (local)"


def described(logon: Logon, source: bool = True) -> str:
    _, _, account, origin, destination, success, _, attempts, _, _, _ = logon
    return (
        f"{account if account != '-' else 'an unnamed account'} {'logged on' if success else 'failed'}"
        f"{'' if destination == '-' else ' at ' + destination}{' from ' + origin if source and origin != '-' else ''}"
        f"{f' {attempts} times' if attempts > 1 else ''}"
    )


@dataclass(slots=True)
class Attack(Trail):
    limit: int = 0  # the failures that make a burst
    is_burst: bool = False
    is_slow: bool = False  # or distributed: no burst shows it
    is_shared: bool = False  # somebody had logged on from its source before
    has_passwords: bool = False
    spellings: dict[str, str] = field(default_factory=dict)
    successes: list[Attempt] = field(default_factory=list)
    strangers: set[str] = field(default_factory=set)  # accounts that logged on from its source but were never tried
    told: tuple[str, int] | None = None

    def fail(self, failure: Attempt, is_burst: bool) -> None:
        file, logon, account, _ = failure
        _, time, spelling, source, destination, success, _, attempts, method, _, _ = logon
        self.add(file, logon, time, attempts, source if source != "-" else destination, destination)
        self.name(self.accounts, account, attempts)
        if account != spelling and len(self.spellings) < MOST_NAMES:
            self.spellings.setdefault(account, spelling)
        if is_burst:
            self.is_burst = True
        if method == PASSWORD and not success:
            self.has_passwords = True

    def succeed(self, success: Attempt) -> None:
        self.fail(success._replace(logon=success.logon._replace(attempts=0)), False)
        self.name(self.compromised, success.account)
        if success.logon.source != "-":  # it is named first, however many others there are
            self.sources[success.logon.source] = self.count
        self.successes += [success] * (len(self.successes) < _SHOWN_SUCCESSES)

    def meet(self, account: str) -> None:
        """If several strangers log on at the first try, the source is an office, and none of them was guessed."""
        if self.is_shared or self.is_spray or self.accounts.get(account):
            return
        self.strangers.add(account)
        if len(self.strangers) == _OFFICE_ACCOUNTS:
            self.is_shared = True
            for stranger in self.strangers:
                self.accounts.pop(stranger, None)
                self.compromised.pop(stranger, None)
            self.successes = [each for each in self.successes if each.account in self.compromised]

    @property
    def is_spray(self) -> bool:
        tried = list(filter(None, self.accounts.values()))
        return len(tried) >= _SPRAYED_ACCOUNTS and 2 * max(tried) <= self.count

    def expects_a_new_source(self, time: float, window: int) -> bool:
        """Each source tries once or twice, and the next is due."""
        rotates = len(self.sources) >= max(min(self.count / 2, MOST_NAMES), self.limit)
        return rotates and time - self.last <= max(window, min(2 * (self.last - self.first) / self.count, 3_600))

    @property
    def severity(self) -> str:
        if self.successes:
            return CRITICAL
        if self.count >= _LARGE * self.limit:
            return HIGH
        return MEDIUM if self.is_burst or self.is_slow or self.count > self.limit else LOW

    def is_news(self) -> bool:
        told, self.told = self.told, (self.severity, len(self.compromised))
        return told != self.told

    def incident(self) -> Incident:
        def spelled(keys: dict[str, int]) -> tuple[str, ...]:
            return tuple(self.spellings.get(key, key) for key in by_count(keys))

        accounts, compromised, targets = spelled(self.accounts), spelled(self.compromised), by_count(self.targets)
        summary = f"{listed(by_count(self.sources)) or 'An unnamed source'} failed {counted(self.count, 'logon')}"
        summary += f" as {listed(accounts)}" * bool(accounts) + f" at {listed(targets)}" * bool(targets)
        summary += f", then logged on as {listed(compromised) or 'an unnamed account'}" * bool(self.successes)
        kind = "spray" if self.is_spray else "password_guessing"
        incident = self.frozen("logons", kind, self.severity, summary, described, (each[:2] for each in self.successes))
        return replace(incident, accounts=accounts, compromised=compromised)


@dataclass(slots=True)
class Watch(Stored):
    """The day's failures of one source, account or network, until they prove to be an attack."""

    expires: float = 0
    failures: list[Attempt] = field(default_factory=list)
    attack: Attack | None = None
    attacker: str = ""  # of a network: its latest address that had an attack of its own

    def note(self, failure: Attempt, near: int, limit: int) -> tuple[list[Attempt], list[Attempt]]:
        """Add one. Those that stand against it from the last day, and from the last `near` seconds."""
        time = failure.logon.time
        self.expires = max(self.expires, time + DAY + near)
        kept = self.failures[-_LARGE * limit :]
        self.failures = [
            each for each in kept if abs(time - each.logon.time) <= (near if each.forgiven else max(DAY, near))
        ]
        self.failures.append(failure)
        day = [each for each in self.failures if not each.forgiven]
        return day, [each for each in day if abs(time - each.logon.time) <= near]

    def forgive(self, like: Attempt) -> None:
        pair = like.account, like.logon.source
        self.failures = [
            each._replace(forgiven=True) if (each.account, each.logon.source) == pair else each
            for each in self.failures
        ]

    def begin(self, key: Any, failures: list[Attempt], limit: int) -> Attack:
        self.attack, self.failures, self.expires = Attack(key, limit=limit), [], math.inf
        for failure in failures:
            self.attack.fail(failure, False)
        return self.attack
