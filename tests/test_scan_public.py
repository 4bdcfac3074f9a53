"""Scans of public logs."""

from scanning import scanned

from secjev.packs.connections import read_connections
from secjev.scan.finding import Batch
from secjev.scan.summary import Summary


def test_every_log_is_recognised_and_the_guessing_runs_come_first(data):
    first = {}
    for path in (data / "logs").rglob("*.gz"):
        (summary := Summary(grouped=True)).add(Batch(findings := scanned(path)))
        assert len({finding.line for finding in findings}) == len(findings) > 0
        first[path.name.partition(".")[0]] = summary.groups and summary.groups[0].worst[0]
    assert first["OpenSSH_2k"].subject == "183.62.140.253"
    assert "3,561 failures" in first["smb_password_guessing"].evidence
    assert "on 7 accounts" in first["otrf_logons"].evidence
    assert not first["sentinel_logons"]


def test_infected_hosts_get_alerts_and_honeypots_nothing(data):
    for path in (data / "iot23").glob("*Honeypot*"):
        assert {finding.verdict for finding in scanned(path)} == {"ok"}
    [path] = (data / "iot23").glob("*-8-1*")
    pairs = [(c.label, f.verdict) for c, f in zip(read_connections(path), scanned(path), strict=True)]
    assert pairs.count(("malicious", "alert")) > 0.9 * 8_222
    assert pairs.count(("benign", "ok")) > 0.99 * 2_181
