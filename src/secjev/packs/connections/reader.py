"""Connections from Zeek, Suricata, ToN-IoT, VPC flow logs and Linux's firewall."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from secjev.files import Lines
from secjev.packs.connections.event import Alert, Connection
from secjev.packs.connections.firewalls import is_packet, logged_packet, vpc_formats
from secjev.packs.reading.binary import log_lines, written_at
from secjev.packs.reading.cells import count, name, number, required, text
from secjev.packs.reading.envelopes import has_envelope, names_a_program, text_messages
from secjev.packs.reading.formats import Foreign, Format
from secjev.packs.reading.json_stream import head_of
from secjev.packs.reading.rows import read_rows
from secjev.packs.reading.tally import Tally
from secjev.packs.reading.times import Calendar

_ETHERNET_HEADER = 14  # Suricata counts it in a flow's bytes, and Zeek doesn't
_FIN, _SYN, _RST, _ACK = 0x01, 0x02, 0x04, 0x10
_STATES = frozenset(["S0", "S1", "S2", "S3", "SF", "REJ", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR", "OTH"])


@lru_cache(maxsize=256)
def _lower(cell: str | None) -> str | None:
    value = text(cell)
    return value and value.lower()


@lru_cache(maxsize=64)
def _state(cell: str) -> str:
    if (state := str(cell).strip().upper()) not in _STATES:
        raise ValueError(f"{state[:40]!r} is not one of Zeek's connection states")
    return state


def _zeek(calendar: Calendar, line: int, *cells: Any) -> Connection:
    time, source, destination, port, protocol, service, state, duration, nanoseconds, *sizes, label = cells
    sent, received, packets_sent, packets_received, ip_sent, ip_received, shipped_sent, shipped_received = sizes
    if nanoseconds is not None:  # Elastic's schema: its `bytes` are Zeek's IP bytes
        duration = (number(nanoseconds) or 0) / 1e9
    return Connection(
        line,
        None if time is None else calendar.capture_seconds(time),
        name(source),
        name(destination),
        count(port),
        required(_lower(protocol), "the protocol"),
        _lower(",".join(service) if type(service) is list else service),
        _state(state),
        number(duration),
        count(sent),
        count(received),
        count(packets_sent),
        count(packets_received),
        count(shipped_sent if ip_sent is None else ip_sent),
        count(shipped_received if ip_received is None else ip_received),
        None if label is None else _lower(str(label).removesuffix(".0")),
    )


def _notice(calendar: Calendar, line: int, time: Any, note: Any, said: Any, source: Any, destination: Any) -> Alert:
    return Alert(line, calendar.capture_seconds(time), name(source), name(destination), f"{note}: {said}", 2)


def _suricata(tally: Tally, alerts: bool, line: int, kind: Any, *cells: Any) -> Connection | Alert | None:
    time, signature, priority, *flow = cells
    if (kind := _lower(str(kind))) not in ("stats", "engine") and (flow[2] is None and signature is None):
        raise Foreign(f"{str(kind)[:40]!r} is not one of Suricata's events")
    if alerts and (kind == "alert" or (signature and kind not in ("flow", "drop"))):
        places = name(flow[2]), name(flow[3]), name(signature)
        return Alert(line, tally.calendar.seconds(time), *places, count(priority) or 3)
    return _flow(tally.calendar, line, *flow) if kind == "flow" else None


def _flow(calendar: Calendar, line: int, *cells: Any) -> Connection:
    seconds = calendar.seconds
    start, end, source, destination, port, protocol, service, *sizes, flags_sent, flags_received = cells
    packets_sent, packets_received, sent, received = (required(count(size), "a flow's size") for size in sizes)
    protocol, service, time = required(_lower(protocol), "the protocol"), _lower(service), seconds(start)
    if protocol == "tcp" and flags_sent is not None:
        state = _tcp_state(int(flags_sent, 16), int(flags_received or "0", 16))
    else:
        state = "OTH" if protocol != "udp" else "SF" if packets_received else "S0"
    return Connection(
        line,
        time,
        name(source),
        name(destination),
        count(port),
        "icmp" if protocol == "ipv6-icmp" else protocol,
        {"failed": None, "tls": "ssl"}.get(service or "", service),
        state,
        seconds(end) - time,
        None,
        None,
        packets_sent,
        packets_received,
        sent - _ETHERNET_HEADER * packets_sent,
        received - _ETHERNET_HEADER * packets_received,
    )


def _tcp_state(sent: int, received: int) -> str:
    """The Zeek state closest to the TCP flags that each side set."""
    if not sent & _SYN:
        return "OTH"
    if not (received & _SYN and received & _ACK):
        return "REJ" if received & _RST else "RSTOS0" if sent & _RST else "SH" if sent & _FIN else "S0"
    if sent & received & _FIN:
        return "SF"
    if (sent | received) & _RST:
        return "RSTO" if sent & _RST else "RSTR"
    return "S2" if sent & _FIN else "S3" if received & _FIN else "S1"


_ZEEK = {
    "time": "ts event.start @timestamp time",
    "source": "*id.orig_h orig_h source.ip src_ip source.address src",
    "destination": "*id.resp_h resp_h destination.ip dst_ip dest_ip destination.address dest dst",
    "port": "id.resp_p resp_p destination.port dst_port dest_port",
    "protocol": "*proto network.transport transport protocol",
    "service": "service network.protocol",
    "state": "*conn_state connection.state",
    "duration": "duration",
    "nanoseconds": "event.duration",
    "bytes_sent": "orig_bytes src_bytes client.bytes",
    "bytes_received": "resp_bytes dst_bytes server.bytes",
    "packets_sent": "orig_pkts src_pkts source.packets client.packets",
    "packets_received": "resp_pkts dst_pkts destination.packets server.packets",
    "ip_bytes_sent": "orig_ip_bytes src_ip_bytes client.ip_bytes",
    "ip_bytes_received": "resp_ip_bytes dst_ip_bytes server.ip_bytes",
    "shipped_sent": "source.bytes",
    "shipped_received": "destination.bytes",
    "label": "label",
}
_SURICATA = {
    "kind": "*event_type",
    "time": "timestamp",
    "signature": "alert.signature",
    "priority": "alert.severity",
    "start": "flow.start",
    "end": "flow.end",
    "source": "src_ip source.ip",
    "destination": "dest_ip destination.ip",
    "port": "dest_port",
    "protocol": "proto",
    "service": "app_proto",
    "packets_sent": "flow.pkts_toserver",
    "packets_received": "flow.pkts_toclient",
    "sent": "flow.bytes_toserver",
    "received": "flow.bytes_toclient",
    "flags_sent": "tcp.tcp_flags_ts",
    "flags_received": "tcp.tcp_flags_tc",
}
_NOTICE = {"time": "*ts", "note": "*note", "text": "*msg", "source": "src id.orig_h", "destination": "dst id.resp_h"}


def read_connections(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[Connection]:
    return read_traffic(path, tally or Tally(), lines or log_lines(path), alerts=False)


def read_traffic(path: Path, tally: Tally, lines: Lines, alerts: bool = True) -> Iterator[Any]:
    """The connections, and with `alerts` Suricata's alerts and Zeek's notices too."""
    head = head_of(lines)
    if any(names_a_program(line) or (is_packet(line) and has_envelope(line)) for _, line in head):
        tally.calendar.written = written_at(path)
        return _packets(path, head, lines, tally)
    formats: list[Format[Any]] = [
        Format("Zeek's conn.log", _ZEEK, partial(_zeek, tally.calendar)),
        Format("Suricata's eve.json", _SURICATA, partial(_suricata, tally, alerts)),
        *vpc_formats(tally.calendar),
        *[Format("Zeek's notice.log", _NOTICE, partial(_notice, tally.calendar))] * alerts,
    ]
    return read_rows(path, chain(head, lines), formats, tally)


def _packets(path: Path, head: list[tuple[int, str]], rest: Lines, tally: Tally) -> Iterator[Connection]:
    for message in filter(None, text_messages(path, head, rest, tally)):
        if connection := logged_packet(message):
            tally.used += 1
            yield connection
        else:
            tally.skipped += 1
