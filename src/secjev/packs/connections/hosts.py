"""What a connection's source did in the hour before it. One connection says little on a network that nano never saw."""

from collections import OrderedDict
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any, NamedTuple

from secjev.packs.connections.reader import Connection
from secjev.packs.recent import Clock, Recent

_WINDOW_MINUTES = 60
_UNANSWERED = frozenset({"S0", "REJ", "RSTOS0", "SH"})
# Name, time, address and log services often go unanswered, and a datagram needs no answer at all.
_ROUTINE_UDP = frozenset({53, 67, 68, 123, 137, 138, 161, 162, 514, 546, 547, 1900, 5353, 5355})
_DATAGRAMS_FOR_ONE = 30
# Web, mail and messaging clients poll on a timer.
_POLLED_TCP = frozenset({53, 80, 110, 143, 443, 853, 993, 995, 1883, 5222, 5223, 5228, 8080, 8443, 8883})
_STEADY_SHARE, _SHORTEST_BEAT = 0.15, 1.0


class HostContext(NamedTuple):
    """The strongest sign against a connection: about so many connections that make up one pattern."""

    strength: int = 0
    pattern: str = ""  # unanswered, fan_out, ports or regular
    unanswered_share: float = 0.0

    def describe(self, connection: Connection) -> str:
        port, count = f"{connection.protocol} port {connection.port}", f"{self.strength:,}"
        if connection.protocol != "tcp" and self.pattern == "unanswered":
            count = f"over {self.strength * _DATAGRAMS_FOR_ONE:,}"
        target, share = f"{connection.destination}, {port}", f"{self.unanswered_share:.0%} unanswered"
        return {
            "unanswered": f"{count} unanswered connections to {target}, in an hour ({share})",
            "fan_out": f"{count} hosts tried on {port} in an hour ({share})",
            "ports": f"{count} closed or silent ports tried on {connection.destination} in an hour",
            "regular": f"{count} connections at a steady interval to {target}",
        }.get(self.pattern, f"to {target}")


_NOTHING = HostContext()


@lru_cache(maxsize=4_096)
def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


@lru_cache(maxsize=4_096)
def _is_to_all(name: str) -> bool:
    """Multicast and broadcast get no answer."""
    address = _address(name)
    return address is not None and (address.is_multicast or (name.endswith(".255") and not address.is_global))


class HostHistory:
    """Give it connections in order of time."""

    def __init__(self) -> None:
        self._failed, self._answered, self._ports = (Recent(_WINDOW_MINUTES) for _ in range(3))
        self._beats: OrderedDict[Any, tuple[float, float, int]] = OrderedDict()  # last time, last gap, steady gaps
        self._minute, self._clock = 0, Clock()

    def context(self, connection: Connection, time: float) -> HostContext:
        _, _, source, destination, port, protocol, *_ = connection
        if (minute := self._clock(int(time // 60))) != self._minute:
            self._minute = minute
            for recent in (self._failed, self._answered, self._ports):
                recent.advance(minute)
        if _is_to_all(destination):
            return _NOTHING
        service, is_tcp = (source, protocol, port), protocol == "tcp"
        failed = connection.state in _UNANSWERED or (connection.state == "OTH" and connection.packets_received == 0)
        (self._failed if failed else self._answered).add(minute, service, destination)
        failures, best = self._failed.members(service), _NOTHING
        if own := failures.get(destination, 0):
            share = own / (own + self._answered.members(service).get(destination, 0))
            if share >= 0.5:
                best = HostContext(own if is_tcp else own // _DATAGRAMS_FOR_ONE, "unanswered", share)
        if failed and not (protocol == "udp" and port in _ROUTINE_UDP):
            self._ports.add(minute, (source, destination), (protocol, port))
            share = self._failed.total(service) / (self._failed.total(service) + self._answered.total(service))
            if share >= 0.5 and len(failures) > best.strength:
                best = HostContext(len(failures), "fan_out", share)
            if (ports := len(self._ports.members((source, destination)))) > best.strength:
                best = HostContext(ports, "ports", 1.0)
        if is_tcp and port not in _POLLED_TCP and (address := _address(destination)) and address.is_global:
            steady = self._steady((service, destination), time)
            best = HostContext(steady, "regular") if steady > best.strength and not failed else best
        return best

    def _steady(self, target: Any, time: float) -> int:
        """How many gaps in a row were about as long as the one before."""
        beats = self._beats
        while beats and abs(time - next(iter(beats.values()))[0]) > 60 * _WINDOW_MINUTES:
            beats.popitem(last=False)
        last, gap, steady = beats.pop(target, (time, 0.0, 0))
        steady = steady + 1 if gap >= _SHORTEST_BEAT and abs(time - last - gap) <= _STEADY_SHARE * gap else 0
        beats[target] = time, time - last, steady
        return steady
