"""Firewalls' lines and flow logs, which show one direction of a connection."""

import pytest
from log_lines import FLOW, ISO, SECONDS, read

from secjev.packs.connections import read_connections

PACKET = "IN=a OUT= MAC=00:11 SRC=192.0.2.7 DST=192.0.2.1 DF PROTO=TCP SPT=5000 DPT=22"


@pytest.mark.parametrize(
    "content",
    [
        f"{FLOW}\n2 1 eni-0a - - - - - - - {SECONDS} {SECONDS} - NODATA\n{FLOW.replace('50000 22', '443 50000')}",
        f"{ISO} {FLOW}",
        f"action start dstport protocol srcaddr dstaddr\nREJECT {SECONDS} 22 6 192.0.2.7 192.0.2.1",
        f"Oct 14 09:12:03 fw kernel: DROP: {PACKET}",
        f"[Wed Oct 14 09:12:03 2026] [UFW BLOCK] {PACKET}",
        f"<13>Oct 14 09:12:03 fw fw [WAN_LOCAL-D-20] {PACKET}",
    ],
    ids=["VPC", "CloudWatch's export", "own fields", "iptables", "dmesg -T", "UniFi"],
)
def test_one_way_connections(tmp_path, content):
    [connection] = read(tmp_path, content, read_connections)
    assert connection[1:8] == (SECONDS, "192.0.2.7", "192.0.2.1", 22, "tcp", None, "S0")


@pytest.mark.parametrize(
    "content",
    [
        f"Oct 14 09:12:03 fw kernel: [WAN_OUT-20-A]{PACKET}",
        f'<13>Oct 14 09:12:03 fw [LAN_IN-RET-20] DESCR="x" {PACKET}',
        FLOW.replace("50000 22", "3389 50000").replace("REJECT", "ACCEPT"),
    ],
    ids=["EdgeOS", "UniFi", "an answer from RDP's port"],
)
def test_what_was_let_through_is_no_unanswered_call(tmp_path, content):
    assert [connection.state for connection in read(tmp_path, content, read_connections)] == ["OTH"]
