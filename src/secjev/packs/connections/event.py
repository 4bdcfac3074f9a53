"""One connection, and one alert of an intrusion detection system, from any log."""

from typing import NamedTuple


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
    source_port: int | None = None  # only where one connection can write many records


class Alert(NamedTuple):
    line: int
    time: float
    source: str
    destination: str
    signature: str
    priority: int  # 1 is the highest
