"""Envelopes, programs and archives, each as its own documentation has it."""

import bz2
import json
import lzma
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_lines import BSD, FLOW, ISO, JOURNAL, SAID, SECONDS, read
from scanning import incidents, log, outcome, sshd

PAM = "pam_unix({}:auth): authentication failure; logname= uid=0 euid=0 tty=x ruser= rhost=192.0.2.7  user=ana"

ENVELOPES = {
    "a program's path": BSD.replace("sshd", "/usr/sbin/sshd"),
    "short-precise": BSD.replace(":03", ":03.000000"),
    "short-iso": f"2026-10-14T11:12:03+0200 gate sshd[7]: {SAID}",
    "short-full": f"Wed 2026-10-14 02:12:03 PDT gate sshd[7]: {SAID}",
    "short-full, by offset": f"Wed 2026-10-14 12:12:03 +03 gate sshd[7]: {SAID}",
    "short-unix": f"{SECONDS}.000000 gate sshd[7]: {SAID}",
    "with-unit": f"Wed 2026-10-14 09:12:03 UTC gate ssh.service[7]: {SAID}",
    "French": f"-- Logs begin at mer. 2026-10-14 --\n{BSD.replace('Oct', 'oct.')}\n      a second line",
    "verbose": f"Wed 2026-10-14 09:12:03.000000 UTC [s=ab;i=1]\n    _COMM=sshd\n    MESSAGE={SAID}",
    "export, binary": f"__CURSOR=s\n__REALTIME_TIMESTAMP={SECONDS}000000\nMESSAGE\n6\0\0\0\0\0\0\0{SAID}\r\n",
    "json, bytes": JOURNAL | {"MESSAGE": list(f"{SAID}\r".encode())},
    "json-pretty": json.dumps(JOURNAL, indent="\t", separators=(",", " : ")),
    "json-seq": f"\x1e{json.dumps(JOURNAL)}",
    "json-sse": f"data: {json.dumps(JOURNAL)}\n",
    "OpenWrt": f"Wed Oct 14 09:12:03 2026 authpriv.info sshd[7]: {SAID}",
    "FreeBSD": BSD.replace("gate", "<auth.info> gate"),
    "a collector": BSD.replace("gate", "192.0.2.1 gate"),
    "AIX": BSD.replace("gate", "gate auth|security:info"),
    "Metalog": f"Oct 14 09:12:03 [sshd] {SAID}",
    "macOS": f"2026-10-14 02:12:03.000000-0700  localhost sshd[7]: {SAID}",
    "grep": f"/var/log/auth.log.1:{BSD}",
    "a container's name as the tag": BSD.replace("sshd", "3f2a9c1b"),
    "docker logs -t": f"2026-10-14T09:12:03.000000000Z {SAID}",
    "docker compose logs -t": f"sftp-1  | 2026-10-14T09:12:03.000000000Z {SAID}",
    "Kubernetes": f"2026-10-14T09:12:03.000000000Z stderr F {SAID}",
    "OpenSSH for Windows": f"4312 2026-10-14 09:12:03.000 {SAID}",
    "Filebeat, long after": {"@timestamp": "2026-11-01T00:00:00Z", "message": BSD, "event": {"id": "x"}},
    "Filebeat's module": {
        "@timestamp": ISO,
        "system": {"auth": {"ssh": {"event": "Failed", "method": "password"}}},
        "user": {"name": "ana"},
        "source": {"ip": "192.0.2.7", "port": 4022},
    },
    "Elasticsearch": {"hits": {"hits": [{"_source": {"@timestamp": ISO, "message": SAID}}]}},
    "Wazuh": {"timestamp": ISO, "rule": {"level": 5}, "agent": {"name": "gate"}, "full_log": BSD.replace("09:", "11:")},
    "Wazuh's archives": f"2026 Oct 14 09:12:03 (gate) any->/var/log/auth.log {BSD}",
    "its manager's own": f"2026 Oct 14 09:12:03 gate->journald {BSD}",
    "Wazuh through syslog": "Oct 14 09:13:00 manager ossec: "
    + json.dumps({"timestamp": ISO, "rule": {"level": 5}, "agent": {"name": "gate"}, "full_log": BSD}),
    "TAI64N": f"@{2**62 + 10 + SECONDS:x}00000000 {SAID}",
    "CloudWatch": {"events": [{"timestamp": SECONDS * 1000, "message": BSD}]},
    "Splunk's CSV": f'_time,host,_raw\n{ISO},gate,"{BSD}"',
}


@pytest.mark.parametrize("content", ENVELOPES.values(), ids=ENVELOPES)
def test_envelopes(tmp_path, content):
    assert [logon[1:4] for logon in read(tmp_path, content)] == [(SECONDS, "ana", "192.0.2.7")]


@pytest.mark.parametrize(
    "start", ["", "[ {0}.000000] gate sshd[{0}]: ", "[ {0}.000000 <    1.000000 >] gate sshd[{0}]: "]
)
def test_a_log_without_dates_says_so(tmp_path, start):
    summary, [incident] = outcome(log(tmp_path / "log", [f"{start.format(n)}{SAID}\n" for n in range(8)]))
    assert (incident.count, incident.first, len(summary.assumptions)) == (8, 0 if start else None, 1)


DOVECOT = "user=<ana>, method=PLAIN, rip=192.0.2.7, lip=192.0.2.1, TLS, session=<a>"
MESSAGES = {
    "keyboard-interactive": (
        [
            f"sshd[9]: {PAM.format('sshd')}",
            "sshd[7]: error: PAM: Authentication failure for ana from 192.0.2.7",
            f"sshd[7]: {SAID.replace('password', 'keyboard-interactive/pam')}",
            f"sshd[10]: {PAM.format('sshd')}",
            "sshd[7]: error: PAM: Authentication failure for ana from 192.0.2.7",
            "sshd[7]: Connection closed by authenticating user ana 192.0.2.7 port 4022 [preauth]",
        ],
        [False, False],
    ),
    "no process id": ([f"sshd: {PAM.format('sshd')}", f"sshd: {SAID}"] * 2, [False, False]),
    "a certificate's ID": (
        ["sshd[7]: Accepted publickey for ana from 192.0.2.7 port 1 ssh2: RSA-CERT ID x from 10.0.0.1 port 22 ssh2"],
        [True],
    ),
    "AllowUsers": (["sshd[7]: User ana from 192.0.2.7 not allowed because not listed in AllowUsers"], [False]),
    "Dropbear": (
        [
            "dropbear[7]: Bad password attempt for 'ana' from 192.0.2.7:1",
            "dropbear[7]: Exit before auth from <192.0.2.7:1>: (user 'ana', 1 fails): Exited normally",
            "dropbear[8]: Pubkey auth succeeded for 'ana' with ssh-ed25519 key SHA256:AA from 192.0.2.7:2",
        ],
        [False, True],
    ),
    "Dropbear in the foreground": (
        ["dropbear[7]: [7] Oct 14 09:12:03 Bad password attempt for 'ana' from 192.0.2.7:1"],
        [False],
    ),
    "Dovecot as a proxy": ([f"dovecot: imap-login: Disconnected (proxy dest auth failed): {DOVECOT}"], [False]),
    "Dovecot": (
        [
            f"auth: {PAM.format('dovecot')}",
            "dovecot: auth-worker(5): pam(ana,192.0.2.7,<a>): pam_authenticate() failed: Authentication failure",
            f"dovecot: imap-login: Disconnected: Connection closed (auth failed, 2 attempts in 9 secs): {DOVECOT}",
            f"dovecot: imap-login: Login aborted: Logged out (auth failed, 1 attempts) (auth_failed): {DOVECOT}",
            f"dovecot: imap-login: Login: {DOVECOT}",
        ],
        [False, False, False, True],
    ),
    "Exim": (
        ["exim[7]: login authenticator failed for ([10.0.0.1]) [192.0.2.7]: 535 Incorrect data (set_id=ana)"],
        [False],
    ),
    "vsftpd": ([f"vsftpd: {PAM.format('vsftpd')}", 'vsftpd[7]: [ana] FAIL LOGIN: Client "::ffff:192.0.2.7"'], [False]),
    "BusyBox": (["login[7]: invalid password for 'ana' on 'pts/0' from '192.0.2.7'"], [False]),
}


@pytest.mark.parametrize(("lines", "results"), MESSAGES.values(), ids=MESSAGES)
def test_programs(tmp_path, lines, results):
    logons = read(tmp_path, "\n".join(f"Oct 14 09:12:03 gate {line}" for line in lines))
    assert [logon.success for logon in logons for _ in range(logon.attempts)] == results
    assert {logon[2:4] for logon in logons} == {("ana", "192.0.2.7")}


pieces = st.lists(
    st.sampled_from([" from 10.0.0.1", " port 22", " ssh2", " [preauth]", "x", " ", "'", " rhost=10.0.0.1"])
)


@given(pieces.map("".join), pieces.map(": ".join))
def test_no_name_or_certificate_forges_a_source(tmp_path_factory, name, certificate):
    lines = [
        f"sshd[1]: Failed publickey for invalid user {name} from 192.0.2.7 port 1 ssh2: RSA-CERT ID {certificate}",
        f"sshd[2]: Invalid user {name} from 192.0.2.7 port 1",
        f"sshd[3]: Connection closed by invalid user {name} 192.0.2.7 port 1 [preauth]",
        f"sshd[4]: {PAM.format('sshd')}{name}",
        f"dropbear[5]: Bad password attempt for '{name}' from 192.0.2.7:1",
    ]
    logons = read(tmp_path_factory.getbasetemp(), "\n".join(f"Oct 14 09:12:03 gate {line}" for line in lines))
    assert [logon.source for logon in logons] == ["192.0.2.7"] * len(lines)


@pytest.mark.parametrize(
    "said",
    [
        json.dumps({"time": ISO, "event_id": 7, "msg": "denied", "why": "wrong password", "ip": "192.0.2.7"}),
        "conn=7 op=0 RESULT tag=97 err=49 text=",
        '192.0.2.7:4022 [14/Oct/2026:09:12:03.000] web web/a 0/0/0/1/1 401 90 - - ---- 1/1/0/0/0 0/0 "GET / HTTP/1.1"',
        "refused connect from 192.0.2.7 (192.0.2.7)",
        "FAIL: ftp libwrap from=192.0.2.7",
        "192.0.2.7 to 192.0.2.1 ports 21, 22, 23, ..., TOS 00",
    ],
)
def test_a_refusal_that_no_rule_reads_is_noticed(tmp_path, said):
    [incident] = incidents(log(tmp_path / "log", [f"Oct 14 09:12:03 gate app[7]: {said}\n"]))
    assert incident.kind == "unrecognised"


@pytest.mark.parametrize(("other", "damaged"), [({"system.auth.sudo.command": "/bin/ls"}, 0), ({"x": 1}, 1)])
def test_filebeats_other_records_leave_its_logons_readable(tmp_path, other, damaged):
    records = ENVELOPES["Filebeat's module"], {"@timestamp": ISO, **other}
    summary, _ = outcome(log(tmp_path / "log", [json.dumps(record) + "\n" for record in records]))
    assert (summary.judged, summary.damaged, bool(summary.errors)) == (1, damaged, False)


def test_dovecots_own_log_is_known_before_its_first_logon(tmp_path):
    start = "Oct 14 09:12:03 imap-login: Info: Disconnected"
    lines = [f"{start} (no auth attempts in 0 secs): {DOVECOT}\n"] * 40 + [
        f"{start} (auth failed, 9 attempts): {DOVECOT}"
    ]
    assert [incident.count for incident in incidents(log(tmp_path / "log", lines))] == [9]


def test_compressed_files_and_archives(tmp_path):
    lines = list(map(sshd, range(8)))
    (tmp_path / "a.bz2").write_bytes(bz2.compress("".join(lines[:2]).encode("utf-16")))
    (tmp_path / "b.xz").write_bytes(lzma.compress("".join(lines[2:4]).encode()))
    with zipfile.ZipFile(tmp_path / "c.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("logs/auth.log", "".join(lines[4:6]))
        archive.writestr("/auth.log.bz2", bz2.compress("".join(lines[6:]).encode()))
    [incident] = incidents(tmp_path)
    assert (incident.count, len({each.file for each in incident.evidence})) == (8, 4)
    for name in ("a.bz2", "b.xz", "c.zip"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    assert len(outcome(tmp_path)[0].errors) == 3


def test_zeeks_other_logs_are_passed_over_and_its_notices_read(tmp_path):
    ends = {"ts": SECONDS, "uid": "C1", "id.orig_h": "192.0.2.7", "id.resp_h": "192.0.2.1", "proto": "udp"}
    log(tmp_path / "conn.log", [json.dumps(ends | {"conn_state": "SF"})])
    log(tmp_path / "dns.09:00:00-10:00:00.log", [json.dumps(ends | {"query": "a.example"})])
    log(tmp_path / "http.log", ["#separator \\x09\n#path\thttp\n#fields\tts\tuid\n1\tC1\n"])
    log(tmp_path / "reporter.log", [json.dumps({"ts": SECONDS, "level": "Reporter::INFO", "message": "done"})])
    log(tmp_path / "conn-summary.log", [">== Total === 2026-10-14\n"])
    assert outcome(tmp_path)[0].status == 0
    assert outcome(tmp_path / "http.log")[0].status == 2
    log(tmp_path / "notice.log", [json.dumps(ends | {"note": "SSH::Password_Guessing", "msg": "It guesses."})])
    assert [incident.kind for incident in incidents(tmp_path)] == ["ids_alert"]


@pytest.mark.parametrize(
    "record",
    [
        BSD,
        json.dumps(JOURNAL),
        "7,U1@D,U1@D,C1,C2,NTLM,Network,LogOn,Fail",
        FLOW,
        "<Event><EventID>1</EventID><Date>1</Date></Event>",
    ],
    ids=range(5),
)
@pytest.mark.parametrize("damage", [lambda line: f"\0{line}", lambda line: line[12:]], ids=["zero", "cut"])
def test_a_damaged_first_line_is_no_title(tmp_path, record, damage):
    assert outcome(log(tmp_path / "log", ["Logons, 14 October 2026\n", f"{record}\n"]))[0].status == 0
    assert outcome(log(tmp_path / "log", [f"{damage(record)}\n", f"{record}\n"]))[0].status == 2
