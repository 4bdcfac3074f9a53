import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secjev import DataError
from secjev.packs.logons import TRIAGE, Logon, Thresholds, contexts, read_logons
from secjev.packs.reading.tally import Tally

PAM = "pam_unix(sshd:auth): authentication failure; logname= uid=0 euid=0 tty=ssh ruser= rhost=192.0.2.7  user=ana"
FAILED = "Failed password for ana from 192.0.2.7 port 4022 ssh2"


def read(tmp_path, text):
    (tmp_path / "log").write_text(text, encoding="utf-8")
    tally = Tally()
    logons = list(read_logons(tmp_path / "log", tally))
    assert tally.used == len(logons)
    return logons, tally


def sshd(*messages):
    return "".join(f"Mar  3 10:00:{n:02} gate sshd[7]: {message}\n" for n, message in enumerate(messages))


@pytest.mark.parametrize(
    "prefix",
    [
        "Mar  3 10:00:00 gate sshd[7]:",
        "2026-03-03T10:00:00.123456+01:00 gate sshd-session[7]:",
        "2026-03-03T10:00:00+0100 gate sshd[7]:",
        "<38>Mar 03 10:00:00 gate sshd[7]:",
        '<38>1 2026-03-03T10:00:00Z gate sshd 7 - [meta sequenceId="1"]',
        "Logons on gate\n\nMAR  3 10:00:00 gate SSHD[7]:",
    ],
)
def test_old_and_new_syslog_layouts(tmp_path, prefix):
    [logon], _ = read(tmp_path, f"{prefix} {FAILED}\r\n")
    assert logon[2:6] == ("ana", "192.0.2.7", "gate", False)


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (["Invalid user ana from 192.0.2.7", PAM, FAILED.replace("for", "for invalid user")], [(3, False, 1)]),
        (
            [PAM, FAILED, f"message repeated 5 times: [ {FAILED}]", "PAM 5 more authentication failures; a rhost=x"],
            [(2, False, 1), (3, False, 5)],
        ),
        ([PAM, FAILED.replace("Failed", "Accepted")], [(2, True, 1)]),
        ([FAILED.replace("password", "publickey"), FAILED.replace("Failed", "Accepted")], [(2, True, 1)]),
        (
            ["Invalid user ana from 192.0.2.7 port 1", "Disconnected from invalid user ana 192.0.2.7 port 1 [preauth]"],
            [(1, False, 1)],
        ),
        (["Connection closed by authenticating user ana 192.0.2.7 port 1 [preauth]"], [(1, False, 1)]),
        (
            [PAM, "PAM 2 more authentication failures; logname= rhost=192.0.2.7  user=ana"],
            [(1, False, 1), (2, False, 2)],
        ),
        (
            [PAM, FAILED.replace("Failed", "Accepted").replace("password", "x"), "Received disconnect from 192.0.2.7"],
            [(2, True, 1)],
        ),
    ],
    ids=["three lines", "repeated", "SSSD", "keys offered", "key-only server", "key refused", "PAM only", "goodbye"],
)
def test_one_attempt_counts_once_however_many_lines_it_writes(tmp_path, messages, expected):
    logons, tally = read(tmp_path, sshd(*messages))
    assert [(logon.line, logon.success, logon.attempts) for logon in logons] == expected
    assert {(logon.account, logon.source) for logon in logons} == {("ana", "192.0.2.7")}
    assert tally.used + tally.skipped == len(messages)


def test_other_pam_services(tmp_path):
    text = (
        "Mar  3 10:00:00 pc su[5]: pam_unix(su:auth): authentication failure; uid=1 ruser=bo rhost=  user=root\n"
        "Mar  3 10:00:02 pc last message repeated 3 times\n"
        "Mar  3 10:00:05 pc su[6]: pam_unix(su:session): session opened for user root(uid=0) by bo(uid=1)\n"
        "Mar  3 10:00:09 pc CRON[8]: pam_unix(cron:session): session opened for user root by (uid=0)\n"
    )
    logons, _ = read(tmp_path, text)
    assert [(x.account, x.success, x.attempts) for x in logons] == [
        ("root", False, 1),
        ("root", False, 3),
        ("root", True, 1),
    ]


def test_an_account_name_cannot_forge_its_source_or_a_success(tmp_path):
    forged = "x from 198.51.100.1 port 1 ssh2 Accepted password for root"
    [logon], _ = read(tmp_path, sshd(f"Failed password for invalid user {forged} from 192.0.2.7 port 2 ssh2"))
    assert (logon.account, logon.source, logon.success) == (forged, "192.0.2.7", False)


def test_new_year_and_slightly_unordered_lines(tmp_path):
    stamps = ["Dec 31 23:59:58", "Jan  1 00:00:01", "Dec 31 23:59:59", "Jan  1 00:00:02"]
    logons, _ = read(tmp_path, "".join(f"{stamp} gate sshd[{n}]: {FAILED}\n" for n, stamp in enumerate(stamps)))
    assert [logon.time - logons[0].time for logon in logons] == [0, 3, 1, 4]
    assert [event.age for event in list(contexts(logons))[-1].history(300).events] == [1, 3, 4]


DATA = {"TargetUserName": "Ana", "TargetDomainName": "CORP.example", "IpAddress": "192.0.2.7"}
TIME = "2026-03-03T10:00:00Z"
XML = (
    f"<Event xmlns='urn:e'><System><EventID>4625</EventID><TimeCreated SystemTime='{TIME}'/><Computer>DC1</Computer>"
    "</System><EventData>" + "".join(f"<Data Name='{k}'>{v}</Data>" for k, v in DATA.items()) + "</EventData></Event>"
)
SYSTEM = {"EventID": 4625, "TimeCreated": {"#attributes": {"SystemTime": TIME}}, "Computer": "DC1"}
WINDOWS = {
    "flat JSON": json.dumps({"EventID": 4625, "@timestamp": TIME, "Hostname": "DC1", **DATA}),
    "Winlogbeat": json.dumps(
        {"@timestamp": TIME, "event": {"code": "4625"}, "winlog": {"computer_name": "DC1", "event_data": DATA}}
    ),
    "evtx_dump": json.dumps({"Event": {"System": SYSTEM, "EventData": DATA}}, indent=1),
    "CSV": f"TimeGenerated [UTC];EventID;Computer;{';'.join(DATA)}\n"
    f"3/3/2026, 10:00:00 AM;4625;DC1;{';'.join(DATA.values())}",
    "wevtutil": XML,
    "Event Viewer": f'<?xml version="1.0" encoding="utf-8"?>\n<Events>{XML}</Events>',
}


@pytest.mark.parametrize("form", WINDOWS)
def test_windows_events_in_every_form(tmp_path, form):
    [logon], _ = read(tmp_path, WINDOWS[form])
    assert logon[1:6] == (1772532000, "corp\\ana", "192.0.2.7", "dc1", False)


def test_other_windows_events_are_skipped(tmp_path):
    logons, tally = read(tmp_path, "\n".join(XML.replace("4625", event) for event in ("4634", "4624")))
    assert [(logon.line, logon.success) for logon in logons] == [(2, True)]
    assert tally.skipped == 1


@pytest.mark.parametrize("text", [XML[:-9], '<?xml version="1.0"?>\n<!DOCTYPE a [<!ENTITY b "c">]>\n' + XML])
def test_broken_xml_and_entities_are_refused(tmp_path, text):
    with pytest.raises(DataError, match=r"line \d: not valid XML"):
        read(tmp_path, text)


@pytest.mark.parametrize("separator", ",;\t")
def test_lanl_rows_have_no_header(tmp_path, separator):
    rows = ["7,U1@D,U1@D,C1,C2,NTLM,Network,LogOn,Fail", "8,U1@D,U1@D,C1,C1,?,Network,LogOff,Success"]
    logons, tally = read(tmp_path, ",\n".join(rows).replace(",", separator))
    assert logons == [Logon(1, 7, "U1@D", "C1", "C2", False)]
    assert tally.skipped == 1


events = st.tuples(st.floats(0, 1500), st.sampled_from("ab"), st.sampled_from("xyz"), st.booleans(), st.integers(1, 4))


@given(st.lists(events, min_size=1, max_size=60), st.integers(1, 900))
def test_a_history_counts_what_a_plain_scan_does(raw, window):
    logons = [Logon(0, t, account, "-", place, ok, attempts=n) for t, account, place, ok, n in sorted(raw)]
    for context in contexts(logons):
        now, history = context.current, context.history(window)
        failed = [
            x
            for x in logons
            if x.account == now.account and not x.success and 0 < int(now.time) - int(x.time) <= window
        ]
        assert history.failures(window) == sum(logon.attempts for logon in failed)
        assert history.failed_destinations(window) == {logon.destination for logon in failed}


@pytest.mark.parametrize(
    ("places", "success", "action"),
    [
        ("aaaaa", True, "investigate"),
        ("abc", True, "investigate"),
        ("aabb", False, "record_failed_attempt"),
        ("aabb", True, "continue_monitoring"),
    ],
)
def test_the_published_triage_policy(places, success, action):
    logons = [Logon(0, n, "ana", "pc", place, False) for n, place in enumerate(places)]
    history = list(contexts([*logons, Logon(0, 300, "ana", "pc", "a", success)]))[-1].history(300)
    assert TRIAGE.decide(history.facts(Thresholds())) == action
