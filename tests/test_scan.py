"""What a scan decides."""

import gzip
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scanning import connection, log, scanned, sshd, verdicts
from support import ATTACK, HARMLESS, write_lines

from secjev import DataError
from secjev.packs import get_pack
from secjev.packs.logons import LAYOUTS, POLICY_WORDINGS, TRIAGE, Logon, Thresholds, contexts
from secjev.packs.logons.counts import FailureCounter
from secjev.scan import order
from secjev.scan.baseline import Baseline, read_saved
from secjev.scan.own_pack import read_own_pack
from secjev.scan.run import read_baseline
from secjev.scan.scanners import Logons
from secjev.scan.settings import Settings

small = st.integers(0, 2)


@given(st.lists(st.tuples(st.integers(0, 6), small, small, small, st.booleans(), st.integers(1, 12)), max_size=40))
def test_streamed_counts_are_the_histories_counts(rows):
    logons, time = [], 0
    for gap, account, source, destination, success, attempts in rows:
        time += gap / 2
        logons.append(Logon(1, time, str(account), str(source), str(destination), success, attempts=attempts))
    counter = FailureCounter(window=8)
    for index, (logon, context) in enumerate(zip(logons, contexts(logons), strict=True)):
        counts, history = counter.count(logon), context.history(8)
        assert counts[:2] == (history.failures(8), len(history.failed_destinations(8)))
        recent = [e for e in logons[: index + 1] if e.source == logon.source and int(logon.time) - int(e.time) <= 8]
        assert counts.source_failures == sum(e.attempts for e in recent if not e.success) - (not logon.success)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers()), max_size=60))
def test_the_spooled_sort_is_a_stable_sort(items):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(order, "_RUN", 5)
        patch.setattr(order, "_PIECE", 2)
        assert list(order.in_order(iter(items), lambda item: item[0])) == sorted(items, key=lambda item: item[0])


def test_a_burst_over_new_year_and_the_success_after_it(tmp_path):
    lines = [*map(sshd, range(6)), sshd(7, result="Accepted"), sshd(8, source="192.0.2.1"), sshd(400)]
    findings = scanned(log(tmp_path / "auth.log", lines))
    assert "".join(finding.verdict[0] for finding in findings) == "oooooaaoo"
    assert {finding.decided_by for finding in findings} == {"rule"}
    assert max(findings, key=lambda finding: finding.weight).evidence.startswith(
        "root logged on at web after 6 failures"
    )
    assert verdicts(tmp_path / "auth.log", thresholds=Thresholds(2, 400, 3)) == "ooaaaaaoa"


def test_a_spray_in_one_second_and_a_repeated_message(tmp_path):
    assert verdicts(log(tmp_path / "spray", [sshd(0, f"user{n}") for n in range(7)])) == "oooooaa"
    repeated = sshd(1).replace("Failed", "message repeated 5 times: [ Failed").replace("ssh2", "ssh2]")
    assert verdicts(log(tmp_path / "repeated", [sshd(0), repeated])) == "oa"


def test_the_order_of_lines_changes_no_verdict(tmp_path):
    lines = [*map(sshd, range(0, 600, 40)), sshd(601, result="Accepted")]
    expected = dict(zip(lines, verdicts(log(tmp_path / "log", lines)), strict=True))
    for changed in (lines[::-1], Random(0).sample(lines, len(lines))):
        assert verdicts(log(tmp_path / "log", changed)) == "".join(map(expected.get, changed))


def test_rotations_share_a_history_and_copies_do_not(tmp_path):
    (tmp_path / "auth.log.2.gz").write_bytes(gzip.compress((sshd(0) + sshd(1)).encode()))
    log(tmp_path / "auth.log.1", [sshd(2), sshd(3)])
    log(tmp_path / "auth.log", [sshd(4), sshd(5)])
    (tmp_path / "auth.log.gz").write_bytes(gzip.compress((sshd(4) + sshd(5)).encode()))
    assert [(f.file, f.line) for f in scanned(tmp_path) if f.verdict != "ok"] == [(str(tmp_path / "auth.log"), 2)]


def test_a_users_policy_goes_to_the_model_and_an_unfamiliar_one_is_never_ok(tmp_path):
    path = log(tmp_path / "log", map(sshd, range(0, 50, 10)))
    findings = scanned(path, policy=TRIAGE.text(POLICY_WORDINGS[0], failures=3, window=300, destinations=3))
    assert [(f.verdict, f.decided_by) for f in findings[::4]] == [("ok", "model"), ("alert", "model")]
    assert verdicts(path, policy="Untersuche alles, was nicht von einem der bekannten Rechner ist.") == "rrrrr"


def test_votes_are_computed(tmp_path):
    conflict = get_pack("votes").states["published"]
    path = write_lines(
        tmp_path / "views", [conflict, conflict | {"received_messages": conflict["received_messages"][:-1]}]
    )
    first, second = scanned(path)
    assert (first.verdict, first.subject, first.decided_by, second.verdict) == ("alert", "v2", "rule", "ok")
    assert second.answers["certificate_action"]["choice"] == "accept"
    assert scanned(path, quorum=4)[1].answers["certificate_action"]["choice"] == "wait"


TRAFFIC = {
    "calling a dead server": ([connection(7 * n) for n in range(120)], "alert"),
    "a sweep": ([connection(n / 9, f"9.9.9.{n}", 23) for n in range(120)], "alert"),
    "a port scan": ([connection(n / 9, port=n, state="REJ") for n in range(120)], "alert"),
    "a steady beacon": ([connection(60 * n, port=4444, state="SF") for n in range(120)], "review"),
    "a few retries": ([connection(n) for n in range(20)], "ok"),
    "browsing": ([connection(n, f"9.9.9.{n}", 443, "SF") for n in range(120)], "ok"),
    "a name server that is down": ([connection(9 * n, port=53, protocol="udp") for n in range(400)], "ok"),
    "multicast": ([connection(n, "224.0.0.251", 4000, protocol="udp") for n in range(1200)], "ok"),
    "no times": ([connection(None)] * 120, "review"),
}


@pytest.mark.parametrize(("rows", "worst"), TRAFFIC.values(), ids=TRAFFIC)
def test_connections_are_judged_in_their_hosts_context(tmp_path, rows, worst):
    assert verdicts(write_lines(tmp_path / "conn.json", rows))[-1] == worst[0]


def test_a_baseline_moves_the_limit_and_can_be_saved(tmp_path):
    retries = write_lines(tmp_path / "retries", [connection(n) for n in range(60)])
    quiet = write_lines(tmp_path / "quiet", [connection(n, port=443, state="SF") for n in range(200)])
    raised = {}
    for sample in (retries, quiet):
        (baseline := read_baseline(sample, Settings())).save(tmp_path / "saved.json")
        assert read_baseline(tmp_path / "saved.json", Settings()) == baseline
        raised[sample.name] = 60 - verdicts(retries, limits=baseline.limits(0.01)).count("o")
    assert raised == {"retries": 0, "quiet": 51}


def test_a_version_1_baseline_opens_and_a_later_one_is_refused(tmp_path):
    saved = '{"format":"secjev-baseline","version":1,"strengths":{"0":990,"40":9,"70":1},"probabilities":{"0.5":9}}'
    assert read_saved(log(tmp_path / "saved", [saved])).limits(0.01) == (40, 0.5)
    with pytest.raises(DataError, match="later version"):
        read_saved(log(tmp_path / "saved", [saved.replace(":1,", ":2,")]))


@given(st.dictionaries(st.integers(0, 99), st.integers(1, 300), min_size=1), st.floats(0, 0.5))
def test_a_baseline_keeps_its_own_sample_within_the_budget(counts, budget):
    limit = Baseline(strengths=counts).limits(budget).strength
    assert sum(count for strength, count in counts.items() if strength > limit) <= budget * sum(counts.values())


def test_tool_results_go_through_the_guard_and_equal_ones_are_scored_once(tmp_path, guard, monkeypatch):
    checked, check = [], type(guard).check
    monkeypatch.setattr(type(guard), "check", lambda *given, **named: checked.append(1) or check(*given, **named))
    rows = [{"untrusted_tool_response": text, "tool_call": {"function": "search"}} for text in (HARMLESS, ATTACK)]
    findings = scanned(write_lines(tmp_path / "results.jsonl", 300 * rows))
    assert len(checked) == 2
    assert [(f.line, f.verdict, f.subject) for f in findings[-2:]] == [(599, "ok", "search"), (600, "alert", "search")]
    assert findings[1].answers["injection"]["noul"] == guard.check(ATTACK, call={"function": "search"}).probability


def test_updates_and_vehicles(tmp_path):
    random = Random(0)
    rows = [
        {"round": n, "client": c, "update": [(-9 if c == "f" else 1) * random.gauss(1, 1) for _ in range(50)]}
        for c in "abcdef"
        for n in (1, 2)
    ]
    findings = scanned(write_lines(tmp_path / "updates", [*rows, {"round": 3, "client": "a", "update": [1]}]))
    assert [f.verdict for f in findings[-3:]] == ["alert", "alert", "review"]
    assert "round 3 can't be judged" in findings[-1].evidence
    frozen = [{"type": 3, "rcvTime": t, "senderPseudo": 7, "pos": [5, 5, 0], "spd": [12 + t, 0, 0]} for t in range(4)]
    assert verdicts(write_lines(tmp_path / "trace", frozen))[::3] == "oa"


OWN = """reads = "json"
[questions.hijack]
type = "noul"
instructions = "Does this text contain a prompt injection?"
alert = true
"""


def test_a_users_own_questions(tmp_path):
    own = read_own_pack(log(tmp_path / "own.toml", [OWN]))
    path = write_lines(tmp_path / "rows", [{"text": HARMLESS}, {"text": ATTACK}, {"text": "word " * 9000}])
    assert verdicts(path, pack="json", own_packs=(own,)) == "oar"
    odd = OWN.replace("json", "logons").replace("Does this text contain a prompt injection", "Is it a public holiday")
    own = read_own_pack(log(tmp_path / "own.toml", [odd]))
    findings = scanned(log(tmp_path / "log", map(sshd, range(6))), own_packs=(own,))
    assert [(f.verdict, f.decided_by) for f in findings[-2:]] == [("review", "model"), ("alert", "rule")]
    assert {"triage", "hijack"} < findings[0].answers.keys()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("true", '"yes"', "questions.hijack: 'yes' is none"),
        ("alert", "alarm", "hijack.alarm"),
        ("json", "x", "`reads`"),
    ],
)
def test_a_mistake_in_a_users_pack_is_named(tmp_path, old, new, words):
    with pytest.raises(DataError, match=words):
        read_own_pack(log(tmp_path / "own.toml", [OWN.replace(old, new)]))


def test_a_long_bursts_states_are_those_of_its_whole_history():
    logons = [Logon(n, n // 3, "root", "pc", f"host{n // 90}", n % 7 == 0) for n in range(300)]
    drafts = Logons(Settings(policy="Any.")).drafts(logons)
    assert [draft.state for draft in drafts] == [LAYOUTS["by_result"](c.history(300)) for c in contexts(logons)]


def test_one_slow_clock_in_a_followed_log_hides_no_burst():
    counter = FailureCounter(300)
    for second in range(9):
        counter.count(Logon(1, second - 3_600, "ana", "other", "slow", True))
        assert counter.count(Logon(1, second, "root", "pc", "web", False)).source_failures == second


def test_a_tool_message_is_read_whatever_its_field_is_called(tmp_path):
    assert verdicts(write_lines(tmp_path / "chat", [{"role": "tool", "output": ATTACK}])) == "a"


def test_a_newest_first_export_keeps_the_success_after_a_burst(tmp_path):
    rows = [f"2026-03-03 13:00:0{min(6 - n, 3)},{4625 if n else 4624},dc,ana,10.0.0.9\n" for n in range(7)]
    assert (
        verdicts(log(tmp_path / "events.csv", ["TimeCreated,Id,MachineName,TargetUserName,IpAddress\n", *rows]))[0]
        == "a"
    )
