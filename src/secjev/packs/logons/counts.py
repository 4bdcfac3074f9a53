"""What the triage policy counts, kept up as a stream, and the failures of each source across accounts."""

from typing import NamedTuple

from secjev.packs.logons.event import Logon
from secjev.packs.recent import Clock, Recent


class Counts(NamedTuple):
    """The failures in the window before a logon."""

    failures: int  # of its account from its source, without those of the same second
    destinations: int
    source_failures: int  # from its source, with those of the same second, and with its own earlier attempts
    source_accounts: int  # a failed logon's own account included


class FailureCounter:
    """Give it logons in order of time."""

    def __init__(self, window: int) -> None:
        self._by_account, self._by_source, self._clock = Recent(window), Recent(window), Clock()
        self._second, self._this_second = 0, dict[tuple[tuple[str, str], str], int]()

    def destinations(self, logon: Logon) -> set[str]:
        """Those behind the count for the latest logon."""
        return set(self._by_account.members((logon.account, logon.source)))

    def count(self, logon: Logon) -> Counts:
        by_account, by_source, waiting = self._by_account, self._by_source, self._this_second
        if (second := self._clock(int(logon.time))) != self._second:
            for (key, destination), attempts in waiting.items():
                by_account.add(self._second, key, destination, attempts)
            waiting.clear()
            by_account.advance(second)
            by_source.advance(second)
            self._second = second
        key = logon.account, logon.source
        source = logon.source if logon.source != "-" else ("-", logon.destination)  # each machine's own console
        if failed := not logon.success and logon.attempts > 0:
            waiting[key, logon.destination] = waiting.get((key, logon.destination), 0) + logon.attempts
            by_source.add(second, source, logon.account, logon.attempts)
        return Counts(
            by_account.total(key),
            len(by_account.members(key)),
            by_source.total(source) - failed,
            len(by_source.members(source)),
        )
