"""What a connection's source did in the hour before it. One connection says little on a network that nano never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from secjev.packs.connections.beats import Beat
from secjev.packs.connections.event import Connection
from secjev.packs.reading.addresses import is_public, is_to_all
from secjev.packs.recent import DAY, States, Stored, Window

_MINUTES = 60
_UNANSWERED = frozenset({"S0", "REJ", "RSTOS0", "SH"})
# Name, time, address and log services often go unanswered, and a datagram needs no answer at all.
_ROUTINE_UDP = frozenset({53, 67, 68, 123, 137, 138, 161, 162, 514, 546, 547, 1900, 5353, 5355})
_DATAGRAMS_FOR_ONE = 30
_LOGON_PORTS, _LOGON_SERVICES = frozenset({22, 3389}), frozenset({"ssh", "rdp"})
# A guess gets past the key exchange, which a monitor's look at the banner doesn't, and opens no session.
_GUESS_SECONDS, _GUESS_BYTES = 30, range(100, 10_000)
_HEADER_BYTES = 52
_WEB = frozenset({80, 443, 8080, 8443})
# Clients of these poll on a timer as a matter of course, so it takes more beats.
_POLLED = frozenset({37, 53, 110, 143, 853, 993, 995, 1883, 4460, 5222, 5223, 5228, 8883})
_POLLS_FOR_ONE = 5
# Polling has one strength however long it lasts, so that a baseline with some doesn't raise the limit for scans.
_POLLING_STRENGTH = 30
_STREAM_SECONDS = 3  # quicker calls to a web server fetch a stream
_POPULAR_HOSTS, _POPULAR_BEATS = 5, 10
_NAMED_HOSTS, _OPEN_CONNECTIONS = 100, 16


class HostContext(NamedTuple):
    """The strongest sign against a connection: about so many connections that make up one pattern."""

    strength: int = 0
    pattern: str = ""  # unanswered, fan_out, ports, short_logons, regular or polling
    detail: float = 0.0  # the share that went unanswered, or a beat's seconds
    since: float = 0.0
    hosts: Sequence[str] = ()  # the latest that were tried, if they are many
    beats: int = 0

    def connections(self, connection: Connection) -> int:
        """At least so many stand behind the strength."""
        if self.pattern == "unanswered" and connection.protocol != "tcp":
            return self.strength * _DATAGRAMS_FOR_ONE
        return self.beats or self.strength

    def describe(self, connection: Connection) -> str:
        port, count = f"{connection.protocol} port {connection.port}", f"{self.connections(connection):,}"
        target = f"{connection.destination}, {port}"
        if self.pattern in ("regular", "polling"):
            return f"{count} connections about {self.detail:,.0f} s apart to {target}"
        share, over = f"{self.detail:.0%} unanswered", "over " * (connection.protocol != "tcp")
        return {
            "unanswered": f"{over}{count} unanswered connections to {target}, in an hour ({share})",
            "fan_out": f"{count} hosts tried on {port} in an hour ({share})",
            "ports": f"{count} closed or silent ports tried on {connection.destination} in an hour",
            "short_logons": f"{count} short connections to {port} in an hour, as guessing makes them",
        }.get(self.pattern, f"to {target}")


_NOTHING = HostContext()


@dataclass(slots=True)
class _Hour(Window):
    began: float = 0

    def at(self, time: float) -> "_Hour":
        if not self.advance(int(time // 60), _MINUTES):
            self.began = time
        return self

    @property
    def since(self) -> float:
        return max(self.began, 60 * next(iter(self.counts)))


@dataclass(slots=True)
class _Calls(Stored):
    """A source's connections to one port of one host, to one port of any host, or to any port of one host."""

    expires: float = 0
    failed: _Hour | None = None
    answered: _Hour | None = None
    distinct: _Hour | None = None  # hosts or ports that didn't answer
    short: _Hour | None = None
    hosts: tuple[str, ...] = ()
    beat: Beat | None = None
    source_ports: tuple[int, ...] = ()  # the latest: a long connection has a record in each interval

    def count(self, time: float, failed: bool) -> float:
        """The share of them that went unanswered."""
        self.expires = time + 61 * 60
        if failed:
            self.failed = self.failed or _Hour()
            self.failed.at(time).add()
        else:
            self.answered = self.answered or _Hour()
            self.answered.at(time).add()
        if not self.failed:
            return 0
        failures = self.failed.at(time).total
        return failures / (failures + (self.answered.at(time).total if self.answered else 0))

    def renew(self, time: float, minute: int | None) -> _Hour:
        self.expires, self.distinct = time + 61 * 60, self.distinct or _Hour()
        self.distinct.at(time).renew(minute)
        return self.distinct

    def name(self, host: str) -> None:
        if host not in self.hosts:
            self.hosts = (*self.hosts[1 - _NAMED_HOSTS :], host)


@dataclass(slots=True)
class _Pollers:
    expires: float = 0
    sources: set[str] = field(default_factory=set)


class HostHistory:
    """Give it connections in order of time."""

    def __init__(self) -> None:
        self._calls, self._pollers = States(_Calls), States(_Pollers)

    def context(self, connection: Connection, time: float) -> HostContext:
        _, _, source, destination, port, protocol, _, state = connection[:8]
        if is_to_all(destination):  # which nobody answers
            return _NOTHING
        self._calls.tidy(time)
        target, service = self._calls[source, protocol, port, destination], self._calls[source, protocol, port]
        failed = state in _UNANSWERED or (state == "OTH" and connection.packets_received == 0)
        last_failure = next(reversed(target.failed.counts), None) if target.failed else None
        best, service_share = _NOTHING, service.count(time, failed)
        if (share := target.count(time, failed)) >= 0.5 and target.failed:
            strength = target.failed.total // (1 if protocol == "tcp" else _DATAGRAMS_FOR_ONE)
            best = HostContext(strength, "unanswered", share, target.failed.since)
        if target.beat:
            target.expires = time + DAY
        if protocol == "udp" and port in _ROUTINE_UDP:
            return best
        if failed:
            service.name(destination)
            if (hosts := service.renew(time, last_failure)).total > best.strength and service_share >= 0.5:
                best = HostContext(hosts.total, "fan_out", service_share, hosts.since, service.hosts[-hosts.total :])
            if (ports := self._calls[source, destination].renew(time, last_failure)).total > best.strength:
                best = HostContext(ports.total, "ports", 1.0, ports.since)
        elif connection.source_port not in target.source_ports:
            if connection.source_port is not None:
                target.source_ports = (*target.source_ports[-_OPEN_CONNECTIONS:], connection.source_port)
            best = max(best, self._answered(connection, time, target, service), key=lambda found: found.strength)
        return best

    def _answered(self, connection: Connection, time: float, target: _Calls, service: _Calls) -> HostContext:
        if (sent := connection.bytes_sent) is None:
            sent = max((connection.ip_bytes_sent or 0) - _HEADER_BYTES * (connection.packets_sent or 0), 0)
        if (connection.port in _LOGON_PORTS or connection.service in _LOGON_SERVICES) and _is_short(connection, sent):
            short = service.short = service.short or _Hour()
            short.at(time).add()
            service.name(connection.destination)
            if short.total > _MINUTES // 6:  # slower ones may still keep a beat
                return HostContext(short.total, "short_logons", 0, short.since, service.hosts)
        if connection.protocol == "icmp" or not (is_public(connection.destination) or is_public(connection.source)):
            return _NOTHING
        beat = target.beat = target.beat or Beat()
        beat.add(time, sent + (connection.bytes_received or connection.ip_bytes_received or 0))
        target.expires = time + DAY
        if connection.port not in _WEB and connection.port not in _POLLED:
            return HostContext(beat.strength, "regular", beat.seconds, beat.since, beats=beat.strength + 2)
        is_steady = beat.strength >= _POPULAR_BEATS and beat.has_even_sizes and beat.seconds >= _STREAM_SECONDS
        if not is_steady or self._is_popular(connection, time):
            return _NOTHING
        if beat.strength < _POLLING_STRENGTH * (_POLLS_FOR_ONE if connection.port in _POLLED else 1):
            return _NOTHING
        return HostContext(_POLLING_STRENGTH, "polling", beat.seconds, beat.since, beats=beat.strength + 2)

    def _is_popular(self, connection: Connection, time: float) -> bool:
        """What many hosts poll is a service that they were set up to use."""
        self._pollers.tidy(time)
        pollers = self._pollers[connection.destination, connection.port]
        if time > pollers.expires:
            pollers.sources.clear()
        if len(pollers.sources) < _POPULAR_HOSTS:
            pollers.sources.add(connection.source)
        pollers.expires = time + DAY
        return len(pollers.sources) == _POPULAR_HOSTS


def _is_short(connection: Connection, sent: int) -> bool:
    """A flow log gives the length of its interval, not of the connection, and has no answers' sizes."""
    brief = connection.source_port is not None or (connection.duration or 0) <= _GUESS_SECONDS
    received = connection.bytes_received or connection.ip_bytes_received or 0
    return connection.protocol == "tcp" and brief and sent in _GUESS_BYTES and received < _GUESS_BYTES.stop
