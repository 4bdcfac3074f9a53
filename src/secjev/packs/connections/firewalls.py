"""Connections from logs that see one direction only: Linux's firewall, and AWS's VPC flow logs."""

import re
from contextlib import suppress
from functools import partial
from typing import Any

from secjev.packs.connections.event import Connection
from secjev.packs.reading.cells import count, name, required, text
from secjev.packs.reading.formats import Format
from secjev.packs.reading.message import Message
from secjev.packs.reading.times import Calendar

_PACKET = re.compile(
    r"IN=\S* OUT=\S* (?:\S++ ){0,9}?SRC=(?P<source>\S+) DST=(?P<destination>\S+) (?:LEN=(?P<size>\d{1,6}) )?"
    r"(?:\S++ ){0,12}?PROTO=(?P<protocol>\w+)(?: SPT=(?P<source_port>\d{1,5}) DPT=(?P<port>\d{1,5}))?(?P<flags>.*)",
    re.IGNORECASE,
)
# Ubiquiti's prefixes have a letter for the action, as in [WAN_IN-20-A] and [LAN_IN-RET-20].
_LET_THROUGH = re.compile(r"allow|accept|audit|permit|pass|-(?:A|RET)(?:-\d+)?\]", re.IGNORECASE)
_LATE = re.compile(r" (?:ACK|RST) ", re.IGNORECASE)  # of a connection that the firewall has forgotten
_PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp", "58": "icmp", "icmpv6": "icmp"}
_VPC_FIELDS = (
    "version account-id interface-id *srcaddr *dstaddr srcport *dstport *protocol packets bytes *start end *action "
    "log-status"
)
_VPC_LINE = re.compile(r"\d+ \S+ eni-\S+(?: \S+){11}", re.IGNORECASE)
_SEARCHED = 1_024
_LOWEST_CLIENT_PORT = 32_768
_SYN_BYTES = (44, 60)  # a scanner's and Linux's


def _one_way(line: int, time: float, ends: tuple[str, str], port: Any, protocol: Any, *cells: Any) -> Connection:
    state, duration, packets, size, source_port = cells
    protocol = name(protocol).lower()
    sizes = None, None, packets, None, size, None
    protocol = _PROTOCOLS.get(protocol, protocol)
    return Connection(line, time, *ends, count(port), protocol, None, state, duration, *sizes, None, count(source_port))


def _is_reply(source_port: Any, port: Any, services_below: int = 1_024) -> bool:
    return 0 < (count(source_port) or 0) < services_below and (count(port) or 0) >= _LOWEST_CLIENT_PORT


def is_packet(text: str) -> bool:
    return bool(_PACKET.search(text, 0, _SEARCHED))


def logged_packet(message: Message) -> Connection | None:
    """A line of iptables, nftables or UFW. Unless its prefix says otherwise, the packet was dropped."""
    if _VPC_LINE.fullmatch(message.text):  # which CloudWatch delivers as a message
        with suppress(ValueError):
            return _vpc(Calendar(), message.line, *message.text.split())
    if not (found := _PACKET.search(message.text, 0, _SEARCHED)):
        return None
    source_port, port = found["source_port"], found["port"]
    calls = not (_LATE.search(found["flags"]) or _is_reply(source_port, port))
    prefix = f"[{message.program}] {message.text[: found.start()]}"  # one in brackets can pass for a program's name
    state = "S0" if calls and not _LET_THROUGH.search(prefix) else "OTH"
    ends = found["source"], found["destination"]
    return _one_way(*message[:2], ends, port, found["protocol"], state, None, 1, count(found["size"]), source_port)


def _vpc(calendar: Calendar, line: int, *cells: Any) -> Connection | None:
    _, _, _, source, destination, source_port, port, protocol, packets, size, start, end, action, _ = cells
    if text(action) is None or _is_reply(source_port, port):  # an interval without data, or an answer
        return None
    if (action := name(action).upper()) not in ("ACCEPT", "REJECT"):
        raise ValueError(f"the action {action[:40]!r} is neither ACCEPT nor REJECT")
    time, packets, size = calendar.seconds(required(start, "the start")), count(packets), count(size)
    # The answer to a SYN has the same size, and a service such as RDP sends it from a port above 1023.
    is_answer = _is_reply(source_port, port, _LOWEST_CLIENT_PORT)
    only_syn = name(protocol) == "6" and packets == 1 and size in _SYN_BYTES and not is_answer
    state = "S0" if action == "REJECT" or only_syn else "OTH"
    ends, duration = (name(source), name(destination)), calendar.seconds(end) - time if text(end) else None
    return _one_way(line, time, ends, port, protocol, state, duration, packets, size, source_port)


def _is_flow(skipped: int, cells: list[str]) -> bool:
    return len(cells) > 2 and bool(_VPC_LINE.fullmatch(" ".join(cell.strip() for cell in cells[skipped:])))


def vpc_formats(calendar: Calendar) -> list[Format[Any]]:
    """With a header, or in the default order of fields, which CloudWatch's export puts after a time."""
    default = {field: field for field in _VPC_FIELDS.split()}
    make = partial(_vpc, calendar)
    return [
        Format("AWS VPC flow logs", default, make, partial(_is_flow, 0), spaced=True),
        Format("CloudWatch's export of them", {"time": "exported"} | default, make, partial(_is_flow, 1), spaced=True),
    ]
