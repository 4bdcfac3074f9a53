"""Messages to logons. One attempt writes several lines, and counts once."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from time import monotonic
from typing import Any

from secjev.packs.logons.event import UNSTATED, Logon
from secjev.packs.logons.matching import LONGEST, NOISE, Said, said_by
from secjev.packs.logons.programs import PAM_FAILURE, Rule
from secjev.packs.reading.message import Message
from secjev.packs.reading.tally import Tally

_REPEATED = re.compile(
    r"message repeated (\d+) times: \[ ?(.*?)\]?\s*+$|(?:--- )?last message repeated (\d+) times?", re.IGNORECASE
)
_INTERACTIVE = ("keyboard-interactive", "pam")
_GRACE_SECONDS = 120  # sshd's default LoginGraceTime: no connection is still authenticating after it
_MAX_WAITING = 5_000
_NEARBY = 200
_new = tuple.__new__  # makes a named tuple in half the time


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

    def settle(self, success: bool) -> None:
        """A success can be the attempt of one hint only: the others were failures."""
        for entry in self.hints[-1:] if success else self.hints:
            entry.record = entry.hint = None
        self.logged_attempt, self.hints = True, ()


class Attempts:
    """Yields logons in the log's order, once the hints before them are settled; if `live`, without waiting for those.

    `other` is given each message that no rule knows, and may make a record of it.
    """

    def __init__(self, tally: Tally, other: Callable[[Message], Any] | None, live: bool) -> None:
        self._tally, self._other, self._live = tally, other, live
        self._waiting: deque[_Entry] = deque()
        self._connections: dict[tuple[str, ...], _Connection] = {}

    def read(self, messages: Iterable[Any]) -> Iterator[Any]:
        """What is no message is passed on as it is, and None is a pause."""
        tally, waiting, live = self._tally, self._waiting, self._live
        previous, due, paused = Message(0, 0, "", "", "", ""), _NEARBY, (-1, 0.0)
        for message in messages:
            if type(message) is not Message:
                if message is None:  # time goes on in a quiet log too
                    paused = paused if paused[0] == previous.line else (previous.line, monotonic())
                yield from [message] if message else self._release(previous.time + monotonic() - paused[1])
                continue
            said, attempts = said_by(message.program, message.text), 1
            if said is None and (repeated := _REPEATED.match(message.text[:LONGEST])):
                message, attempts = _unrepeated(message, previous, repeated)
                said = said_by(message.program, message.text)
            previous = message
            if said is NOISE or not (self._take(message, said, attempts) if said else self._take_other(message)):
                tally.skipped += 1
                if not live:
                    continue
            if live or len(waiting) > due:
                yield from self._release(message.time)
                due = len(waiting) + _NEARBY
        yield from self._release(math.inf)

    def _take_other(self, message: Message) -> bool:
        if record := self._other and self._other(message):
            self._waiting.append(_Entry(record))
        return bool(record)

    def _take(self, message: Message, said: Said, attempts: int) -> bool:
        """Queue the message's logon, unless it repeats what is known."""
        line, time, host, _, pid, _ = message
        rule, forks, account, source, port, more, method, weight, how = said
        is_hint, success = rule.role == "hint", rule.role == "accepted"
        attempts = 1 if method == UNSTATED else attempts * (more or 1)
        fields = line, time, account, source, host or "-", success, "LogOn", attempts, method, weight, "-"
        entry = _Entry(_new(Logon, fields), rule if is_hint else None)
        if forks and pid and pid != "-":
            connection, shared = self._connection((host, pid), time), False
        elif source == "-":  # at a console, where nothing else tells of the attempt
            self._waiting.extend([_Entry(entry.record)] * (method != UNSTATED))
            return method != UNSTATED
        else:
            connection, shared = self._connection((host, source, port), time), not port
            if port and not is_hint:  # PAM's lines have no port
                self._connection((host, source, ""), time).settle(success)
        if is_hint:
            return self._hint(connection, entry, more > 0, shared)
        connection.settle(success)
        if how.startswith(_INTERACTIVE):
            self._interactive(connection, entry, rule, by_pam=how == "pam")
        self._waiting.append(entry)
        return True

    def _connection(self, key: tuple[str, ...], time: float) -> _Connection:
        connections = self._connections
        connection = connections.get(key)
        if connection and -_GRACE_SECONDS <= time - connection.last_seen <= _GRACE_SECONDS:
            connection.last_seen = time
            return connection
        if len(connections) > 2 * _MAX_WAITING:
            connections = self._connections = dict(islice(connections.items(), _MAX_WAITING, None))
        if connection:
            del connections[key]
        connection = connections[key] = _Connection(time)
        return connection

    def _hint(self, connection: _Connection, entry: _Entry, adds: bool, shared: bool) -> bool:
        """If all of a source's connections are `shared` as one, a hint like the first tells of another."""
        hints, rule = connection.hints, entry.hint
        is_new = not connection.logged_attempt and (not hints or adds or (shared and hints[0].hint in (rule, None)))
        if is_new:
            connection.hints = hints = (*hints[-_NEARBY:], entry)
            self._waiting.append(entry)
        if rule and rule.last:
            for each in hints:
                each.hint = None
        return is_new

    def _interactive(self, connection: _Connection, entry: _Entry, rule: Rule, by_pam: bool) -> None:
        """With keyboard-interactive, a helper process logs PAM's failure, and sshd PAM's error and then its own."""
        logon, earlier = entry.record, connection.by_pam
        connection.by_pam = entry if by_pam else None
        if earlier and not by_pam and not logon.success:
            dropped = earlier if earlier.hint else entry  # sshd's own has the address, where PAM's may have a name
            dropped.record = dropped.hint = None
            return
        entry.hint = rule if by_pam and not self._live else None
        for helper in islice(reversed(self._waiting), _NEARBY):
            if helper.hint is PAM_FAILURE and helper.record[3:5] == logon[3:5]:
                helper.record = helper.hint = None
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


def _unrepeated(message: Message, previous: Message, found: re.Match[str]) -> tuple[Message, int]:
    """The message that syslog's own note stands for, and how often."""
    if found[1]:
        return message._replace(text=found[2]), int(found[1][:9])
    return previous._replace(line=message.line, time=message.time), int(found[3][:9])
