"""Logons from sshd and PAM lines, in the old, the ISO 8601 and the RFC 5424 syslog layout.

One ssh attempt writes several lines. `Failed ...` and `Accepted ...` are the attempt itself. `Invalid user`, PAM's
complaint and an early disconnection are hints: one counts only if its connection never logs the attempt.
"""

import calendar
import math
import re
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic

from secjev.files import PAUSE, Lines
from secjev.packs.logons.event import Logon
from secjev.packs.reading.cells import name, seconds
from secjev.packs.reading.tally import Tally

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
LINE = re.compile(
    r"\s*(?:<\d+>)?(?:"
    r"(?P<time>[a-z]{3} +\d\d? \d\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\d[t ]\d\d:\S+)\s+(?P<host>\S+)\s+"
    r"(?:(?P<program>[^\s:[]+)(?:\[(?P<pid>\d+)\])?:\s)?"
    r"|1 (?P<time2>\S+) (?P<host2>\S+) (?P<program2>\S+) (?P<pid2>\S+) \S+ (?:-|(?:\[[^]]*\])+) \ufeff?"
    r")(?P<message>.*)",
    re.IGNORECASE,
)
# The account is the attacker's text. Each pattern takes the last `from`, so an account can't forge its source.
_SSH = re.compile(
    r"(?P<attempt>accepted|failed) (?P<method>\S+) for (?:(?:invalid|illegal) user )?"
    r"(?P<a1>.*) from (?P<s1>\S+) port \d+"
    r"|(?:(?:invalid|illegal) user |error: (?:pam: authentication failure|maximum authentication attempts exceeded)"
    r" for (?:(?:invalid|illegal) user )?)(?P<a2>.*) from (?P<s2>\S+)"
    r"|(?:connection (?:closed|reset) by|disconnected from|disconnecting) (?:authenticating|invalid) user "
    r"(?P<a3>.*) (?P<s3>\S+) port \d+",
    re.IGNORECASE,
)
_PAM_FAILURE = re.compile(
    r"(?:pam_\w+\(\S+:auth\): |(?:pam )?(?P<more>\d+) more )?authentication failures?; "
    r".*? rhost=(?P<source>\S*)\s*(?:user=(?P<account>.*))?",
    re.IGNORECASE,
)
_PAM_SESSION = re.compile(
    r"pam_unix\((?:login|su|su-l|gdm-password|lightdm|sddm):session\): session opened for user ([^\s(]+)", re.IGNORECASE
)
_REPEATED = re.compile(
    r"message repeated (\d+) times: \[ ?(.*?)\]?\s*$|last message repeated (\d+) times?", re.IGNORECASE
)
_GRACE_SECONDS = 120  # sshd's default LoginGraceTime: no connection is still authenticating after it
_MAX_WAITING = 20_000


@dataclass(slots=True)
class _Entry:
    logon: Logon | None  # None once a hint has proved to be part of a logged attempt
    is_hint: bool


@dataclass(slots=True)
class _Connection:
    last_seen: float
    hint: _Entry | None = None
    logged_attempt: bool = False


class _Clock:
    """Old syslog lines have no year, so it is carried along: a jump of over half a year crosses New Year."""

    def __init__(self, written: datetime) -> None:
        self._year, self._month, self._first = written.year, written.month, True
        self._last = ("", 0.0)

    def __call__(self, stamp: str) -> float:
        if stamp != self._last[0]:
            self._last = stamp, seconds(stamp.upper()) if stamp[0].isdigit() else self._without_year(stamp)
        return self._last[1]

    def _without_year(self, stamp: str) -> float:
        month_name, day, time = stamp.split()
        hour, minute, second = map(float, time.split(":"))
        month = _MONTHS.index(month_name.lower()) + 1 if month_name.lower() in _MONTHS else 0
        if not (month and 1 <= int(day) <= 31 and hour < 24 and minute < 60 and second < 61):
            raise ValueError(f"{stamp!r} is not a time")
        if self._first:
            self._year -= month > self._month
        elif abs(month - self._month) > 6:
            self._year += 1 if month < self._month else -1
        self._month, self._first = month, False
        return calendar.timegm((self._year, month, int(day), 0, 0, 0)) + 3600 * hour + 60 * minute + second


class SyslogReader:
    """Yields logons in the file's order, each once the hints before it are settled."""

    def __init__(self, path: Path, tally: Tally) -> None:
        self._path, self._tally = path, tally
        written = datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.exists() else datetime.now(UTC)
        self._clock = _Clock(written)
        self._waiting: deque[_Entry] = deque()
        self._connections: OrderedDict[tuple[str, str], _Connection] = OrderedDict()

    def read(self, lines: Lines) -> Iterator[Logon]:
        previous, time, paused_since = ("", "", ""), 0.0, None
        for number, line in lines:
            if line == PAUSE:  # time goes on in a quiet log too
                paused_since = paused_since or monotonic()
                yield from self._release(time + monotonic() - paused_since)
                continue
            paused_since = None
            if not (match := LINE.match(line)):
                if line.strip() and not line.startswith("-- "):  # journalctl marks boots so
                    self._tally.damage(self._path, number, "not a syslog line")
                continue
            stamp, host, program, pid, *rfc5424, message = match.groups("")
            stamp, host, program, pid = (stamp, host, program, pid) if stamp else rfc5424
            attempts = 1
            if repeated := _REPEATED.match(message):
                attempts = int((repeated[1] or repeated[3])[:9])
                program, pid, message = (program, pid, repeated[2]) if repeated[1] else previous
            previous = program, pid, message
            try:
                time = self._clock(stamp)
            except ValueError as error:
                self._tally.damage(self._path, number, error)
                continue
            if not self._take(number, time, host, attempts, program, pid, message):
                self._tally.skipped += 1
            if self._waiting:
                yield from self._release(time)
        yield from self._release(math.inf)

    def _take(self, line: int, time: float, host: str, attempts: int, program: str, pid: str, message: str) -> bool:
        """Queue the line's logon or hint, if it has one."""
        is_ssh = program.lower().startswith("sshd")
        if is_ssh and (match := _SSH.match(message)):
            attempt, method, *places = match.groups("")
            account, source, success = name("".join(places[::2])), "".join(places[1::2]), attempt.lower() == "accepted"
            # Clients offer `none` and their keys as a matter of course before the method that works.
            is_hint = not attempt or (not success and method.lower() in ("none", "publickey"))
            logon = Logon(line, time, account, source, host, success, "LogOn", 1 if is_hint else attempts)
            return self._on_connection(logon, pid, is_hint)
        if match := _PAM_FAILURE.match(message):
            more, source, account = match.groups()
            attempts *= int(more[:9]) if more else 1
            logon = Logon(line, time, name(account), name(source), host, False, "LogOn", attempts)
            if is_ssh:
                return self._on_connection(logon, pid, True, adds=bool(more))
        elif match := _PAM_SESSION.match(message):
            logon = Logon(line, time, match[1], "-", host, True, "LogOn", attempts)
        else:
            return False
        self._waiting.append(_Entry(logon, False))
        return True

    def _on_connection(self, logon: Logon, pid: str, is_hint: bool, adds: bool = False) -> bool:
        key = logon.destination, pid
        connection = self._connections.pop(key, None)
        if connection is None or abs(logon.time - connection.last_seen) > _GRACE_SECONDS:
            connection = _Connection(logon.time)
        connection.last_seen = logon.time
        self._connections[key] = connection
        if len(self._connections) > _MAX_WAITING:
            self._connections.popitem(last=False)
        if is_hint and (connection.logged_attempt or (connection.hint and not adds)):
            return False
        entry = _Entry(logon, is_hint)
        if is_hint:
            connection.hint = connection.hint or entry
        else:
            connection.logged_attempt = True
            if connection.hint:
                connection.hint.logon = None
        self._waiting.append(entry)
        return True

    def _release(self, now: float) -> Iterator[Logon]:
        while self._waiting:
            logon = self._waiting[0].logon
            can_wait = self._waiting[0].is_hint and len(self._waiting) < _MAX_WAITING
            if logon and can_wait and abs(now - logon.time) <= _GRACE_SECONDS:
                return
            self._waiting.popleft()
            if logon:
                self._tally.used += 1
                yield logon
            else:
                self._tally.skipped += 1
