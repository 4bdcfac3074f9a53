"""Scans of public logs."""

from scanning import incidents, scanned

from secjev.packs.connections import read_connections


def test_every_log_is_recognised(data):
    for path in (data / "logs").rglob("*.gz"):
        findings = scanned(path)
        assert len({finding.line for finding in findings}) == len(findings) > 0


def test_the_one_successful_guess_comes_first(data):
    found = incidents(data / "logs" / "sshd", data / "logs" / "windows")
    assert len(found) <= 150
    assert [each.compromised for each in found if each.severity == "critical"] == [("elastic_user_0",)]
    assert [(each.sources[0], each.count) for each in found[:3]] == [
        ("24.151.103.17", 147),
        ("192.168.198.149", 3_561),
        ("183.62.140.253", 287),
    ]
    assert [(each.kind, len(each.accounts)) for each in found if "workstation5" in each.sources] == [("spray", 7)]
    assert not incidents(data / "logs" / "windows" / "sentinel_logons.csv.gz")


def test_infected_hosts_get_alerts_and_honeypots_nothing(data):
    for path in (data / "iot23").glob("*Honeypot*"):
        assert {finding.verdict for finding in scanned(path)} == {"ok"}
    [path] = (data / "iot23").glob("*-8-1*")
    pairs = [(c.label, f.verdict) for c, f in zip(read_connections(path), scanned(path), strict=True)]
    assert pairs.count(("malicious", "alert")) > 0.9 * 8_222
    assert pairs.count(("benign", "ok")) > 0.99 * 2_181
