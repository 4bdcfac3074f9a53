"""Messages to logons. One attempt writes several lines, and counts once."""

import math
import re
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

from secjev.packs.logons.event import KEY, PASSWORD, UNSTATED, Logon
from secjev.packs.logons.programs import ANY, PAM_FAILURE, PROGRAMS, SSHD, Rule
from secjev.packs.reading.message import Message
from secjev.packs.reading.tally import Tally

_GROUPS = ("account", "source", "port", "attempts", "unknown", "how")
_REPEATED = re.compile(
    r"message repeated (\d+) times: \[ ?(.*?)\]?\s*+$|(?:--- )?last message repeated (\d+) times?", re.IGNORECASE
)
_REPEATING = frozenset({"message", "last", "---", "MESSAGE", "LAST"})
_NO_PASSWORDS = ("publickey", "hostbased", "gssapi")
_INTERACTIVE = ("keyboard-interactive", "pam")
_LONGEST = 4_096  # no program's message about a logon is longer, and patterns take quadratic time
_GRACE_SECONDS = 120  # sshd's default LoginGraceTime: no connection is still authenticating after it
_MAX_WAITING = 5_000
_NEARBY = 200
_new_logon = partial(tuple.__new__, Logon)


class _Candidate(NamedTuple):
    match: Callable[[str], re.Match[str] | None] | None  # None if it takes every message that starts so
    rule: Rule
    forks: bool


@cache
def _compiled(pattern: str) -> Callable[[str], re.Match[str] | None] | None:
    """With every group: those that the pattern lacks never take part."""
    absent = "".join(f"(?P<{group}>)" for group in _GROUPS if f"(?P<{group}>" not in pattern)
    return re.compile(f"(?:{pattern})(?:(?!){absent})?", re.IGNORECASE | re.ASCII).match if pattern else None


@lru_cache(maxsize=4_096)
def _candidates(program: str, word: str) -> tuple[_Candidate, ...]:
    """A container's log has another name for its program, or none, so there any program's logons are looked for."""
    names = (program, program.rpartition("/")[2])
    own = next((each for each in PROGRAMS if any(re.fullmatch(each.name, n, re.IGNORECASE) for n in names)), None)
    rules = [(rule, bool(own and own.forks)) for rule in ANY]
    if own:
        rules += [(rule, own.forks) for rule in own.rules]
    else:
        rules += [(rule, False) for each in PROGRAMS for rule in each.rules if rule.role != "noise"]
        rules += [(rule, False) for rule in SSHD.rules if rule.role == "noise" and not program]
    rules.sort(key=lambda pair: pair[0].role == "noise")
    fitting = ((rule, forks) for rule, forks in rules if word.lower().startswith(tuple(rule.starts.split(" "))))
    return tuple(_Candidate(_compiled(rule.pattern), rule, forks) for rule, forks in fitting)


def is_about_a_logon(text: str) -> bool:
    candidates = _candidates("", text.partition(" ")[0][:40])
    return any(match and rule.role != "noise" and match(text[:_LONGEST]) for match, rule, _ in candidates)


@dataclass(slots=True)
class _Entry:
    record: Any  # None once it has proved to be part of a logged attempt
    hint: Rule | None = None  # while it may still prove so


@dataclass(slots=True)
class _Connection:
    last_seen: float
    hints: tuple[_Entry, ...] = ()
    logged_attempt: bool = False
    by_pam: _Entry | None = None  # the latest attempt, if only PAM's error told of it


class Attempts:
    """Yields logons in the log's order, each once the hints before it are settled; if `live`, without waiting for them.

    `other` is given each message that no rule knows, and may make a record of it.
    """

    def __init__(self, tally: Tally, other: Callable[[Message], Any] | None, live: bool) -> None:
        self._tally, self._other, self._live = tally, other, live
        self._waiting: deque[_Entry] = deque()
        self._connections: OrderedDict[tuple[str, ...], _Connection] = OrderedDict()

    def read(self, messages: Iterable[Any]) -> Iterator[Any]:
        """What is no message is passed on as it is, and None is a pause."""
        tally, waiting, previous = self._tally, self._waiting, Message(0, 0, "", "", "", "")
        time, paused_since = 0.0, None
        for message in messages:
            if type(message) is Message:
                _, time, _, program, _, text = message
                attempts, paused_since = 1, None
                if (word := text.partition(" ")[0]) in _REPEATING and (repeated := _REPEATED.match(text[:_LONGEST])):
                    attempts = int((repeated[1] or repeated[3])[:9])
                    origin = (*message[2:5], repeated[2]) if repeated[1] else previous[2:]
                    message = Message(message.line, time, *origin)
                    program, text, word = message.program, message.text, message.text.partition(" ")[0]
                previous = message
                if not self._take(message, _candidates(program, word[:40]), text, attempts):
                    tally.skipped += 1
                    continue
            elif message is None:  # time goes on in a quiet log too
                paused_since = paused_since or monotonic()
                yield from self._release(time + monotonic() - paused_since)
                continue
            else:
                yield message
                continue
            if not waiting[0].hint or self._live or len(waiting) > _NEARBY or time - waiting[0].record.time > 60:
                yield from self._release(time)
        yield from self._release(math.inf)

    def _take(self, message: Message, candidates: Iterable[_Candidate], text: str, attempts: int) -> bool:
        """Queue the message's record, if it has one."""
        for match, rule, forks in candidates if len(text) <= _LONGEST else ():
            if match is None:
                return False
            if found := match(text):
                return rule.role != "noise" and self._take_logon(message, found, rule, forks, attempts)
        if self._other and (record := self._other(message)):
            self._waiting.append(_Entry(record))
            return True
        return False

    def _take_logon(self, message: Message, found: re.Match[str], rule: Rule, forks: bool, attempts: int) -> bool:
        line, time, host, _, pid, _ = message
        account, source, port, more, unknown, how = found.group(*_GROUPS)
        source = source.removeprefix("::ffff:") if source else "-"
        is_hint, method = rule.role == "hint", rule.method
        if how and how != PASSWORD and (how := how.lower()).startswith(_NO_PASSWORDS):
            method = KEY
        if is_hint and method != PASSWORD:
            attempts = 1
        elif more:
            attempts *= int(more[:9])
        account, success = (account and account.strip()) or "-", rule.role == "accepted"
        weight = 2 if unknown else rule.weight
        logon = _new_logon((line, time, account, source, host or "-", success, "LogOn", attempts, method, weight, "-"))
        if forks and pid and pid != "-":
            connection, shared = self._connection((host, pid), time), False
        elif source == "-":  # at a console, where nothing else tells of the attempt
            if method != UNSTATED:
                self._waiting.append(_Entry(logon))
            return method != UNSTATED
        else:
            connection, shared = self._connection((host, source, port or ""), time), not port
            if port and not is_hint:  # PAM's lines have no port
                self._settle(self._connection((host, source, ""), time), logon)
        if is_hint:
            return self._hint(connection, _Entry(logon, rule), adds=bool(more), shared=shared)
        self._attempt(connection, _Entry(logon), rule, how)
        return True

    def _connection(self, key: tuple[str, ...], time: float) -> _Connection:
        connections = self._connections
        connection = connections.pop(key, None)
        if connection is None or abs(time - connection.last_seen) > _GRACE_SECONDS:
            connection = _Connection(time)
            if len(connections) > _MAX_WAITING:
                connections.popitem(last=False)
        connection.last_seen = time
        connections[key] = connection
        return connection

    def _hint(self, connection: _Connection, entry: _Entry, adds: bool, shared: bool) -> bool:
        """If all of a source's connections are `shared` as one, a hint like the first tells of another."""
        hints, rule = connection.hints, entry.hint
        assert rule
        is_new = not connection.logged_attempt and (not hints or adds or (shared and hints[0].hint in (rule, None)))
        if is_new:
            connection.hints = hints = (*hints[-_NEARBY:], entry)
            self._waiting.append(entry)
        if rule.last:
            for each in hints:
                each.hint = None
        return is_new

    def _settle(self, connection: _Connection, logon: Logon) -> None:
        """A success can be the attempt of one hint only: the others were failures."""
        connection.logged_attempt = True
        for entry in connection.hints[-1:] if logon.success else connection.hints:
            entry.record = entry.hint = None
        connection.hints = ()

    def _attempt(self, connection: _Connection, entry: _Entry, rule: Rule, how: str | None) -> None:
        logon, by_pam = entry.record, connection.by_pam
        self._settle(connection, logon)
        if how and how.startswith(_INTERACTIVE):
            connection.by_pam = entry if how == "pam" else None
            if by_pam and how != "pam" and not logon.success:  # the same failure again, now with its address
                dropped = by_pam if by_pam.hint else entry
                dropped.record = dropped.hint = None
            else:
                self._drop_helpers_hint(logon)
            if how == "pam" and not self._live:
                entry.hint = rule
        self._waiting.append(entry)

    def _drop_helpers_hint(self, logon: Logon) -> None:
        """With keyboard-interactive, PAM runs in a process of its own, and logs under that one's id."""
        for entry in islice(reversed(self._waiting), _NEARBY):
            if entry.hint is PAM_FAILURE and entry.record[3:5] == logon[3:5]:
                entry.record = entry.hint = None
                return

    def _release(self, now: float) -> Iterator[Any]:
        waiting, tally, held = self._waiting, self._tally, []
        while waiting:
            entry = waiting.popleft()
            if entry.hint and abs(now - entry.record.time) <= _GRACE_SECONDS and len(waiting) < _MAX_WAITING:
                held.append(entry)
                if not self._live:
                    break
            elif entry.record:
                tally.used += 1
                entry.hint = None
                yield entry.record
            else:
                tally.skipped += 1
        waiting.extendleft(reversed(held))
