"""Single network connections, without the identity of either end."""

from typing import Any

from secjev.packs.connections.event import Connection
from secjev.packs.connections.reader import read_connections
from secjev.packs.pack import Pack, figures, read_wordings

__all__ = ["PACK", "TASKS", "Connection", "connection_state", "read_connections"]

TASKS, _ = read_wordings(__name__)


def connection_state(connection: Connection) -> dict[str, Any]:
    """Only what every conn.log has. Addresses and ports are left out: in a data set they give the label away."""
    c = connection
    return {
        "protocol": c.protocol,
        "service": c.service or "none",
        "state": c.state,
        "milliseconds": figures(1000 * (c.duration or 0), 2),
        "sent": _side(c.packets_sent, c.bytes_sent, c.ip_bytes_sent),
        "received": _side(c.packets_received, c.bytes_received, c.ip_bytes_received),
    }


def _side(packets: int | None, payload: int | None, total: int | None) -> dict[str, float]:
    sizes = {"packets": packets, "payload": payload, "bytes": total}
    return {key: figures(size) for key, size in sizes.items() if size is not None}


# A port scanner's probe: a bare SYN to a closed port, which is answered with a reset.
_EXAMPLE = Connection(1, 0, "192.0.2.1", "192.0.2.2", 23, "tcp", None, "REJ", 0.0002, 0, 0, 1, 1, 44, 40)

PACK = Pack(
    name="connections",
    summary="Whether one network connection is part of an attack",
    tasks=TASKS,
    questions={"attack": TASKS["attack"].question(description=None)},
    states={"connection": connection_state(_EXAMPLE)},
    formats=(
        "Zeek conn.log, as TSV or JSON, also respelled by log shippers",
        "Suricata eve.json",
        "AWS VPC flow logs",
        "iptables, nftables and UFW, in syslog",
        "ToN-IoT CSV",
    ),
)
