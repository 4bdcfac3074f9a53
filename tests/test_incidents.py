"""Which records are one attack, and whether it succeeded."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scanning import connection, incidents, log, outcome, scanned, sshd
from support import write_lines

from secjev.packs import recent
from secjev.packs.logons import Logon
from secjev.packs.logons.accounts import Accounts
from secjev.scan.options import networks_of
from secjev.scan.scanners.logons import Logons
from secjev.scan.settings import Settings

HOUR, DAY = 3_600, 86_400
BURST = [sshd(n) for n in range(100, 108)]
SPRAY = [sshd(100 + n, f"user{n}") for n in range(8)]


def accepted(second, account="root", source="203.0.113.9", method="password"):
    return sshd(second, account, source, "Accepted").replace("password", method)


def rotating(address, account="root"):
    return [sshd(10 * n, account.format(n), address.format(n + 1)) for n in range(12)]


STORIES = {
    "a slip": ([*BURST[:4], accepted(110)], []),
    "slips all day in an office": (
        [line for n in range(40) for line in (sshd(900 * n, f"u{n}"), accepted(900 * n + 5, f"u{n}"))],
        [],
    ),
    "as many as fail2ban bans": ([sshd(140 * n) for n in range(5)], ["low"]),
    "a few accounts that don't exist": ([sshd(n, f"invalid user u{n}") for n in range(3)], ["low"]),
    "slow guessing": ([sshd(HOUR * n) for n in range(12)], ["medium"]),
    "a large attack": ([sshd(n) for n in range(100)], ["high"]),
    "a success within a day": ([*BURST, accepted(23 * HOUR)], ["critical"]),
    "a success after two days": ([*BURST, accepted(2 * DAY)], ["medium"]),
    "two attacks a week apart": ([*BURST, *(sshd(7 * DAY + n) for n in range(8))], ["medium", "medium"]),
    "the owner logs on from home": ([*BURST, accepted(110, source="198.51.100.1")], ["medium"]),
    "a key logon to another account": ([*BURST, accepted(110, "ana", method="publickey")], ["medium"]),
    "a key logon after a spray of passwords": ([*SPRAY, accepted(110, "ana", method="publickey")], ["medium"]),
    "a spray that works on the next account": ([*SPRAY, accepted(110, "ana")], ["critical"]),
    "a colleague who has logged on from there before": ([accepted(0, "ana"), *SPRAY, accepted(110, "ana")], ["medium"]),
    "a guess at another account": ([*BURST, accepted(110, "ana")], ["critical"]),
    "an office with a stale script": ([*BURST, *(accepted(110 + n, f"u{n}") for n in range(5))], ["medium"]),
    "a guess from a known address": ([accepted(0), *BURST, accepted(110)], ["critical"]),
    "a neighbour takes over": ([*BURST, accepted(HOUR, source="203.0.113.77")], ["critical"]),
    "a botnet": ([*rotating("198.{}.100.1"), accepted(125, source="192.0.2.1")], ["critical"]),
    "the owner, long after a botnet": ([*rotating("198.{}.100.1"), accepted(9_000, source="192.0.2.1")], ["medium"]),
    "one /64, hours later": ([*rotating("2001:db8::{}"), accepted(9_000, source="2001:db8::ffff")], ["critical"]),
    "a spray from one /24": ([*rotating("203.0.113.{}", "u{}"), accepted(200, "ana", "203.0.113.99")], ["critical"]),
    "slips on one's own /24": (rotating("10.0.0.{}", "u{}"), []),
}


@pytest.mark.parametrize(("lines", "severities"), STORIES.values(), ids=STORIES)
def test_logons(tmp_path, lines, severities):
    path = log(tmp_path / "auth.log", lines)
    assert [incident.severity for incident in incidents(path)] == severities
    if "critical" in severities:
        assert scanned(path)[-1].verdict == "alert"


def test_an_incident_says_who_attacked_what_and_when(tmp_path):
    log(tmp_path / "a.log", [*SPRAY[:6:2], SPRAY[6].replace("web", "WEB.")])
    log(tmp_path / "b.log", [line.replace("web", "db") for line in (*SPRAY[1::2], accepted(110, "user3"))])
    [incident] = incidents(tmp_path, year=2026)
    assert (incident.kind, incident.sources, incident.compromised) == ("spray", ("203.0.113.9",), ("user3",))
    assert (len(incident.accounts), set(incident.targets), incident.count) == (8, {"web", "db"}, 8)
    assert (incident.first, incident.last) == (1767225697, 1767225707)
    assert incident.evidence[0][:2] == (str(tmp_path / "b.log"), 5)


def test_since_keeps_the_history_and_allow_trusts_a_source(tmp_path):
    path = log(tmp_path / "auth.log", [*BURST, accepted(HOUR)])
    [whole] = incidents(path)
    assert incidents(path, since=whole.last) == [whole]
    assert [finding.line for finding in scanned(path, since=whole.last)] == [9]
    assert outcome(path, since=whole.last + 1)[0].status == 0
    assert outcome(path, allow=networks_of(["203.0.113.0/24"]))[0].status == 0
    assert incidents(path, allow=networks_of(["203.0.113.10,2001:db8::/32"])) == [whole]


def test_an_accounts_spellings():
    accounts = Accounts()
    assert len({accounts.key(name, 0) for name in ("Ana", "CORP\\ana", "ana@corp.example", "ana", ".\\ana")}) == 1
    assert len({accounts.key(name, 0) for name in ("corp\\ana", "ana@other.example", "ana@corp.test", "ana")}) == 4


@pytest.mark.parametrize(("name", "address"), [("ws", "ws"), ("ws", "203.0.113.9"), ("-", "203.0.113.9")])
def test_a_failure_that_two_machines_report_counts_once(name, address):
    def found(tries):
        records = []
        for n in range(tries + 1):
            records += [
                ("f", Logon(1, 9 * n, "ana", name, "dc", n == tries, "Validation")),
                ("f", Logon(2, 9 * n, "corp\\ana", address, "dc", n == tries, workstation=name)),
            ]
        return [(x.severity, x.sources, x.count) for x in Logons(Settings(wants_findings=False)).scan(records)]

    assert (found(3), found(8)) == ([], [("critical", (address,), 8)])


small = st.integers(0, 3)
rows = st.lists(st.tuples(st.sampled_from([0, 1, 40, 700, DAY]), small, small, small, small), min_size=20, max_size=150)


@given(rows)
def test_every_alert_has_an_incident_and_states_on_disk_change_nothing(rows):
    records, time = [], 1e9
    for line, (gap, account, source, destination, luck) in enumerate(rows):
        time += gap
        logon = Logon(line, time, f"u{account}", f"203.0.113.{source}", f"h{destination}", luck == 0)
        records += [("f", logon)] * (1 + line % 3)
    results = list(Logons(Settings()).scan(records))
    found = [each for each in results if hasattr(each, "severity")]
    for finding in (each for each in results if getattr(each, "verdict", "ok") != "ok"):
        assert any(finding.subject in each.sources and each.first <= finding.time <= each.last for each in found)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recent, "_IN_MEMORY", 1)
        assert sorted(map(repr, Logons(Settings()).scan(records))) == sorted(map(repr, results))


def calls(seconds=60, jitter=0.0, count=200, **fields):
    random, time = Random(0), 0
    times = [time := time + seconds * random.uniform(1 - jitter, 1 + jitter) for _ in range(count)]
    return [connection(time, state="SF", **{"port": 443} | fields) for time in times]


def sized(rows):
    return [row | {"orig_bytes": Random(index).randrange(200, 9_000)} for index, row in enumerate(rows)]


def at_random(count):
    random, time = Random(0), 0
    return [connection(time := time + random.expovariate(1 / 20), port=4444, state="SF") for _ in range(count)]


INBOUND = {"source": "8.8.4.4", "destination": "10.0.0.5"}
TRAFFIC = {
    "a beacon with jitter": (calls(jitter=0.45, port=4444), [("beacon", "medium")]),
    "on the web's port": (calls(jitter=0.3), [("beacon", "low")]),
    "every two hours": (calls(7_200, 0.2, 50), [("beacon", "low")]),
    "over UDP": (calls(port=4444, protocol="udp"), [("beacon", "medium")]),
    "inbound": (calls(jitter=0.2, port=4444, **INBOUND), [("beacon", "medium")]),
    "a time service": (calls(64, port=123, protocol="udp"), []),
    "a mail client": (calls(300, count=100, port=993), []),
    "a monitor inside": (calls(destination="10.0.0.9", port=9100), []),
    "a page that reloads": (sized(calls()), []),
    "a service that every host polls": ([row for n in range(8) for row in calls(source=f"10.0.0.{n}")], []),
    "calls at random": (at_random(3_000), []),
    "guessing at RDP": (
        [row | {"orig_bytes": 1_500} for row in calls(9, 0.9, 50, port=3389, **INBOUND)],
        [("password_guessing", "medium")],
    ),
    "long SSH sessions": (
        [row | {"duration": 900} for row in sized(calls(9, 1, 50, port=22, destination="10.0.0.9"))],
        [],
    ),
    "a sweep from inside": ([connection(n / 9, f"9.9.9.{n}", 23) for n in range(120)], [("port_scan", "high")]),
}


@pytest.mark.parametrize(("rows", "expected"), TRAFFIC.values(), ids=TRAFFIC)
def test_connections(tmp_path, rows, expected):
    found = incidents(write_lines(tmp_path / "conn.json", rows))
    assert [(incident.kind, incident.severity) for incident in found] == expected


@pytest.mark.parametrize(
    "message",
    [
        "sshd[4]: Failed somehow for root by 203.0.113.9, password refused",
        "openvpn[4]: 203.0.113.9:1194 TLS Auth Error: Auth Username/Password verification failed for peer",
        "webmin[4]: Non-existent login as robert from 203.0.113.9",
        "filterlog[4]: 5,,,1000000103,igb1,match,block,in,4,0x0,,64,0,0,DF,6,tcp,60,203.0.113.9,192.0.2.1,5,22,0,S",
    ],
)
def test_a_line_that_no_rule_reads_is_never_clean(tmp_path, message):
    quiet = "Oct 14 09:12:03 web CRON[2]: pam_unix(cron:session): session opened for user root by (uid=0)\n"
    assert outcome(log(tmp_path / "log", [quiet]))[0].status == 0
    [incident] = incidents(log(tmp_path / "log", [quiet, f"Oct 14 09:12:03 web {message}\n"]))
    assert (incident.kind, incident.severity, incident.sources) == ("unrecognised", "low", ("203.0.113.9",))
    assert incident.evidence[0].text.endswith(message.partition(": ")[2])


def test_one_file_can_hold_logons_and_a_firewalls_lines(tmp_path):
    packet = "Jan  1 00:01:00 web kernel: [UFW BLOCK] IN=eth0 OUT= SRC=198.51.100.7 DST=192.0.2.1 LEN=44 PROTO=TCP {}\n"
    late = [packet.format(f"SPT=443 DPT={50_000 + n} WINDOW=9 ACK FIN URGP=0").replace(".7", ".8") for n in range(40)]
    probes = [packet.format(f"SPT=5000 DPT={n} WINDOW=9 SYN URGP=0") for n in range(40)]
    found = incidents(log(tmp_path / "syslog", [*probes, *late, *BURST]))
    assert [(each.kind, each.sources, each.count) for each in found] == [
        ("port_scan", ("198.51.100.7",), 40),
        ("password_guessing", ("203.0.113.9",), 8),
    ]
