"""Password guessing: which failures are one attack, and whether it succeeded."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from secjev.packs.logons import Logon, Thresholds
from secjev.packs.logons.accounts import Accounts
from secjev.packs.logons.counts import Failures
from secjev.packs.logons.event import AUTOMATIC, KEY, VALIDATION
from secjev.packs.reading.addresses import is_public, network_of
from secjev.packs.recent import DAY, States, Stored, Window
from secjev.scan.attack import Attack, Attempt, Watch, origin_of
from secjev.scan.incident import Incident

_KNOWN_SECONDS = 30 * DAY
_NEAR_SECONDS = 600  # as long as fail2ban looks back
_SLOW, _SLOW_DISTRIBUTED = 2, 4  # times a burst's failures, within a day
_MANY = 3  # sources or accounts
_new = tuple.__new__  # makes a named tuple in half the time


class Sighting(NamedTuple):
    """What came before a logon, and what follows from it."""

    failures: int  # of its account from its source in the window, without those of the same second
    destinations: dict[str, int]  # of those; it changes with the next logon
    source_failures: int  # from its source, with those of the same second, and with its own earlier attempts
    attack: Attack | None  # that it is part of
    guessed: bool = False


@dataclass(slots=True)
class _Pair(Stored):
    """One account from one source."""

    expires: float = 0
    failures: Failures = field(default_factory=Failures)
    streak: int = 0  # failures since it last logged on
    failed: float = -math.inf
    logged_on: float = -math.inf
    reporter: str = ""  # the orientation of the latest failure, until another log has told of it too


@dataclass(slots=True)
class _Source(Watch):
    window: Window = field(default_factory=Window)
    logged_on: float = -math.inf


class Guessing:
    """Give it logons in order of time, and take `news` after each."""

    def __init__(self, thresholds: Thresholds, follow: bool) -> None:
        self._thresholds, self._follow = thresholds, follow
        self._near = max(_NEAR_SECONDS, thresholds.window)
        self._accounts, self._pairs, self._sources = Accounts(), States(_Pair), States(_Source)
        self._groups = States(Watch)  # of accounts and networks, for sources that each stay below the limits
        self._taken, self._validated = 0, -math.inf
        self.news: list[Incident] = []

    def rest(self) -> Iterator[Incident]:
        for states in (self._sources, self._groups):
            yield from (watch.attack.incident() for watch in states.lasting() if watch.attack)

    def take(self, file: str, logon: Logon) -> Sighting:
        _, time, name, origin, destination, success, orientation, attempts, _, weight, _ = logon
        (limit, window, spread), second = self._thresholds, int(time)
        self._taken += 1
        if not self._taken % 64:
            for states in (self._pairs, self._sources, self._groups):
                states.tidy(time)
        origin, account = origin if origin != "-" else origin_of(logon), self._accounts.key(name, time)
        pair, source = self._pairs[origin, account], self._sources[origin]
        failures, places = pair.failures.before(second, window), pair.failures.destinations
        from_source, attempt = source.window.advance(second, window), _new(Attempt, (file, logon, account, False))
        is_burst = failures >= limit or len(places) >= spread
        if not -DAY <= time - pair.failed <= DAY:
            pair.streak = 0
        if success:
            return Sighting(failures, places, from_source, *self._success(attempt, pair, source, is_burst))
        if not attempts or (orientation != pair.reporter and _is_echo(logon, pair)):
            return Sighting(failures, places, from_source - 1, source.attack)
        if orientation == VALIDATION:
            self._validated = time
        elif -1 <= time - self._validated <= 1:
            self._move_validation(attempt)
        pair.failures.fail(destination, attempts)
        source.window.add(attempts)
        from_source += attempts - 1
        pair.streak += attempts * weight
        pair.failed = time
        if pair.expires < (expires := time + DAY + window):
            pair.expires = expires
        is_burst = is_burst or from_source >= limit
        if (attack := source.attack) and 0 <= time - attack.last <= self._near and not self._follow:
            attack.fail(attempt, is_burst)  # as `_failure` would, for most of a log's records
        else:
            attack = self._failure(attempt, pair, source, is_burst)
        return _new(Sighting, (failures, places, from_source, attack, False))

    def _move_validation(self, failure: Attempt) -> None:
        """A domain controller has just told of this failure under the source's name. Only its address should count."""
        named = failure._replace(logon=failure.logon._replace(source=failure.logon.workstation))
        pair, source = self._pairs[origin_of(named.logon), failure.account], self._sources[origin_of(named.logon)]
        if named != failure and pair.reporter == VALIDATION and not source.attack and _is_echo(failure.logon, pair):
            pair.streak = 0
            for window in (pair.failures, source.window):
                window.add(-1)
            for watch in (source, self._groups[failure.account]):
                watch.forgive(named)

    def _open(self, watch: Watch, time: float) -> Attack | None:
        """The watch's attack, unless that has been over for a day."""
        if watch.attack and abs(time - watch.attack.last) > DAY:
            self.news.append(watch.attack.incident())
            watch.attack, watch.expires = None, time + _KNOWN_SECONDS
        return watch.attack

    def _told(self, attack: Attack) -> Attack:
        if self._follow and attack.is_news():
            self.news.append(attack.incident())
        return attack

    def _failure(self, failure: Attempt, pair: _Pair, source: _Source, is_burst: bool) -> Attack | None:
        logon, limit = failure.logon, self._thresholds.failures
        time = logon.time
        if attack := self._open(source, time):
            is_slip = time - pair.logged_on < _KNOWN_SECONDS and pair.streak < limit and time - attack.last > self._near
            if is_slip and not is_burst:  # which must not keep an office's attack going
                return None
            attack.fail(failure, is_burst)
            return self._told(attack)
        day, near = source.note(failure, self._near, limit)
        is_slow = len(day) > len(near) and _weight(day) >= _SLOW * limit
        if is_burst or is_slow or _weight(near) >= limit:
            return self._begin(source, failure, is_burst, is_slow)
        return self._distributed(failure) if logon.source != "-" else None

    def _begin(self, source: _Source, latest: Attempt, is_burst: bool, is_slow: bool) -> Attack:
        time = latest.logon.time
        is_shared = time - source.logged_on < _KNOWN_SECONDS
        failures = [
            each
            for each in source.failures
            if (is_burst or not each.forgiven) and (is_slow or not is_shared or time - each.logon.time <= self._near)
        ]
        attack = source.begin(origin_of(latest.logon), failures, self._thresholds.failures)
        attack.is_burst, attack.is_slow, attack.is_shared = is_burst, is_slow and not is_burst, is_shared
        for each in failures:
            for group in self._groups_of(each):
                group.forgive(each)
        if network := self._network(latest.logon):
            network.attacker, network.expires = latest.logon.source, max(network.expires, time + _KNOWN_SECONDS)
        return self._told(attack)

    def _network(self, logon: Logon) -> Watch | None:
        """Neighbours on a network of one's own have nothing to do with each other."""
        return self._groups[network_of(logon.source), "network"] if is_public(logon.source) else None

    def _groups_of(self, failure: Attempt) -> list[Watch]:
        return [self._groups[failure.account], *filter(None, [self._network(failure.logon)])]

    def _distributed(self, failure: Attempt) -> Attack | None:
        """Many sources on one account, or many addresses of one network on many accounts."""
        logon, limit, found = failure.logon, self._thresholds.failures, None
        for on_network, watch in enumerate(self._groups_of(failure)):
            if attack := self._open(watch, logon.time):
                attack.fail(failure, False)
            elif on_network or failure.account != "-":
                for failures, times in zip(watch.note(failure, self._near, limit), (_SLOW_DISTRIBUTED, 1), strict=True):
                    is_enough = sum(each.logon.attempts for each in failures) >= times * limit
                    if is_enough and _is_spread(failures, on_network):
                        key = network_of(logon.source) if on_network else failure.account
                        attack = watch.begin(("many", key), failures, limit)
                        attack.is_slow = True
                        break
            found = found or attack
            if attack:
                self._told(attack)
        return found

    def _success(self, success: Attempt, pair: _Pair, source: _Source, is_burst: bool) -> tuple[Attack | None, bool]:
        logon, time = success.logon, success.logon.time
        attack = self._open(source, time)
        if is_burst and not attack:
            attack = self._begin(source, success, True, False)
        won = None if logon.method == AUTOMATIC else self._winner(success, pair, attack)
        if won:
            won.succeed(success)
            self._told(won)
        elif is_burst and attack:
            attack.fail(success._replace(logon=logon._replace(attempts=0)), True)
        elif pair.streak:
            for watch in (source, *self._groups_of(success)):
                watch.forgive(success)
        if logon.method != AUTOMATIC:
            pair.streak = 0
        pair.logged_on = source.logged_on = time
        pair.expires = time + _KNOWN_SECONDS
        source.expires = max(source.expires, pair.expires)
        return won or (attack if is_burst else None), bool(won)

    def _winner(self, success: Attempt, pair: _Pair, own: Attack | None) -> Attack | None:
        """The attack that a logon appears to be the success of."""
        logon, limit = success.logon, self._thresholds.failures
        time, is_known = logon.time, logon.time - pair.logged_on < _KNOWN_SECONDS
        if own and pair.streak >= limit:
            return own
        if own and not is_known and own.count >= limit and logon.source != "-":
            own.meet(success.account)
            if logon.method == KEY:
                return own if own.is_spray and not own.has_passwords else None
            if pair.streak or not own.is_shared or (own.is_spray and time - own.last <= self._near):
                return own
        if logon.method == KEY:
            return None
        # Windows often logs a failure without its address, and the success with it.
        for origin in {logon.workstation, origin_of(logon._replace(source="-"))} - {"-", origin_of(logon)}:
            other = self._pairs[origin, success.account]
            if other.streak >= limit and (attack := self._open(self._sources[origin], time)) and not is_known:
                return attack
        return None if is_known or logon.source == "-" else self._group_winner(success, pair)

    def _group_winner(self, success: Attempt, pair: _Pair) -> Attack | None:
        logon, time = success.logon, success.logon.time
        if attack := self._open(self._groups[success.account], time):
            # Machines that hold an old password fail too, so on one's own network it takes more.
            took_part = pair.streak and attack.count >= _SLOW_DISTRIBUTED * self._thresholds.failures
            near_one = is_public(logon.source) and network_of(logon.source) in map(network_of, attack.sources)
            if took_part or near_one or attack.expects_a_new_source(time, self._thresholds.window):
                return attack
        if not (network := self._network(logon)):
            return None
        neighbour = self._open(self._sources[network.attacker], time) if network.attacker else None
        if neighbour and success.account in neighbour.accounts and neighbour.count >= self._thresholds.failures:
            return neighbour
        return self._open(network, time)


def _weight(failures: list[Attempt]) -> int:
    """Nobody slips from an account that doesn't exist to yet another, so that weighs two more."""
    attempts = weight = 0
    for _, logon, _, _ in failures:
        attempts, weight = attempts + logon.attempts, weight + logon.attempts * logon.weight
    return weight + 2 * (weight > attempts and any(each.account != failures[0].account for each in failures))


def _is_echo(logon: Logon, pair: _Pair) -> bool:
    """A domain controller tells of a failure, and so does the machine that asked it."""
    both = pair.reporter, logon.orientation
    is_echo = VALIDATION in both and "LogOn" in both and abs(logon.time - pair.failed) <= 1
    pair.reporter = "" if is_echo else logon.orientation
    return is_echo


def _is_spread(failures: list[Attempt], on_network: int) -> bool:
    sources = {each.logon.source for each in failures}
    if on_network:
        return len(sources) >= _MANY and len({each.account for each in failures}) >= _MANY
    networks = {network_of(source) if is_public(source) else source for source in sources}
    return len(sources) >= _MANY or len(networks) < len(sources)
