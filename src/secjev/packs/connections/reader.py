"""Connections from Zeek, Suricata and ToN-IoT files."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from secjev.files import Lines, numbered_lines
from secjev.packs.reading.cells import count, name, number, required, seconds, text
from secjev.packs.reading.formats import Format
from secjev.packs.reading.rows import read_rows
from secjev.packs.reading.tally import Tally

_ETHERNET_HEADER = 14  # Suricata counts it in a flow's bytes, and Zeek doesn't
_FIN, _SYN, _RST, _ACK = 0x01, 0x02, 0x04, 0x10
_STATES = frozenset(["S0", "S1", "S2", "S3", "SF", "REJ", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR", "OTH"])


class Connection(NamedTuple):
    """In Zeek's terms. None means that the file doesn't say."""

    line: int
    time: float | None
    source: str
    destination: str
    port: int | None
    protocol: str
    service: str | None
    state: str
    duration: float | None
    bytes_sent: int | None
    bytes_received: int | None
    packets_sent: int | None
    packets_received: int | None
    ip_bytes_sent: int | None
    ip_bytes_received: int | None
    label: str | None = None  # of a research data set; never part of a state


@lru_cache(maxsize=256)
def _lower(cell: str | None) -> str | None:
    value = text(cell)
    return value and value.lower()


@lru_cache(maxsize=64)
def _state(cell: str) -> str:
    if (state := str(cell).strip().upper()) not in _STATES:
        raise ValueError(f"{state[:40]!r} is not one of Zeek's connection states")
    return state


def _zeek(line: int, *cells: Any) -> Connection:
    time, source, destination, port, protocol, service, state, duration, nanoseconds, *sizes, label = cells
    sent, received, packets_sent, packets_received, ip_sent, ip_received, shipped_sent, shipped_received = sizes
    if nanoseconds is not None:  # Elastic's schema: its `bytes` are Zeek's IP bytes
        duration = (number(nanoseconds) or 0) / 1e9
    return Connection(
        line,
        None if time is None else seconds(time),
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


def _suricata(line: int, kind: Any, *cells: Any) -> Connection | None:
    if _lower(kind) != "flow":
        return None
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


FORMATS: list[Format[Connection]] = [
    Format(
        "Zeek's conn.log",
        {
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
        },
        _zeek,
    ),
    Format(
        "Suricata's eve.json",
        {
            "kind": "*event_type",
            "start": "flow.start",
            "end": "flow.end",
            "source": "src_ip",
            "destination": "dest_ip",
            "port": "dest_port",
            "protocol": "proto",
            "service": "app_proto",
            "packets_sent": "flow.pkts_toserver",
            "packets_received": "flow.pkts_toclient",
            "sent": "flow.bytes_toserver",
            "received": "flow.bytes_toclient",
            "flags_sent": "tcp.tcp_flags_ts",
            "flags_received": "tcp.tcp_flags_tc",
        },
        _suricata,
    ),
]


def read_connections(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[Connection]:
    return read_rows(path, lines or numbered_lines(path), FORMATS, tally or Tally())
