"""A scan's inputs, outputs and exit status."""

import csv
import gzip
import json
import resource
import signal
import subprocess
import time

import pytest
from scanning import log, printed, scanned, sshd
from support import ATTACK, SECJEV, run, write_lines

from secjev.scan import view
from secjev.scan.finding import Batch
from secjev.scan.summary import Summary

BURST = list(map(sshd, range(6)))
HOSTILE = "=cmd|'/c'!A1<script>alert(1)</script>\x1b[2J[bold]"


def test_the_exit_status_and_the_lines(tmp_path):
    clean = run("scan", "--all", stdin=sshd(0))
    [line] = printed(clean)
    assert (clean.returncode, *list(line.values())[:5]) == (0, "-", 1, "logons", "ok", "rule")
    assert list(line)[:6] == ["file", "line", "pack", "verdict", "decided_by", "answers"]
    damaged = run("scan", log(tmp_path / "log", [*BURST[:3], "\0\0 torn\n", *BURST[3:]]))
    assert (damaged.returncode, [line["line"] for line in printed(damaged)]) == (1, [7])
    assert "log, line 4: not a syslog line" in damaged.stderr
    assert "1 damaged" in damaged.stderr
    assert run("scan", stdin=sshd(0) + "torn\n").returncode == 2


def test_a_file_that_cannot_be_read_is_an_error_and_the_others_are_scanned(tmp_path):
    unknown = {
        "app.log": "2026-01-01T10:00:00 INFO the service is up\n",
        "events.json": '{"type": "click", "x": 1}\n',
        "notice.log": "2026-03-03 10:00:10 WARNING auth: failed login for root\n",
        "okta.json": '{"eventType": "user.session.start"}\n',
        "other.json": '{"a": 1}\n',
        "table.csv": "a,b\n1,2\n",
    }
    for name, text in {**unknown, "README.md": "Logs", "empty.log": "", "z.log": "".join(BURST)}.items():
        log(tmp_path / name, [text])
    (tmp_path / "cut.gz").write_bytes(gzip.compress("".join(map(sshd, range(5000))).encode())[:-9])
    result = run("scan", tmp_path)
    errors = [line for line in result.stderr.splitlines() if line.startswith("secjev: ")]
    assert all(name in error for name, error in zip(sorted([*unknown, "cut.gz"]), errors, strict=True))
    assert result.returncode == 2
    assert {line["file"].rpartition("/")[2] for line in printed(result)} == {"cut.gz", "z.log"}


@pytest.fixture
def hostile(tmp_path):
    return write_lines(tmp_path / "results", [{"untrusted_tool_response": f"{ATTACK} {HOSTILE}", "tool_call": HOSTILE}])


def test_log_text_stays_text(tmp_path, hostile, capsys):
    assert run("scan", hostile, "--out", tmp_path / "out.csv", "--report", tmp_path / "out.html").returncode == 1
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert row["subject"] == "'" + HOSTILE.replace("\x1b", "\\x1b")
    page = (tmp_path / "out.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<rect" in page
    (summary := Summary(grouped=True)).add(Batch(scanned(hostile)))
    view.print_groups(summary)
    assert "\\x1b[2J[bold]" in capsys.readouterr().out


def test_ocsf_has_the_required_fields(tmp_path, hostile):
    events = printed(run("scan", hostile, log(tmp_path / "log", BURST), "--format", "ocsf"))
    assert len({event["finding_info"]["uid"] for event in events}) == 2
    for event in events:
        assert (event["category_uid"], event["class_uid"], event["activity_id"], event["severity_id"]) == (
            2,
            2004,
            1,
            4,
        )
        assert event["type_uid"] == 100 * event["class_uid"] + event["activity_id"]
        assert type(event["time"]) is int
        assert event["time"] > 1e12
        assert all(
            [event["metadata"]["version"], event["metadata"]["product"]["vendor_name"], event["finding_info"]["title"]]
        )


def test_ctrl_c_a_full_disk_and_a_failed_scan_leave_files_as_they_were(tmp_path):
    out, source = log(tmp_path / "out.jsonl", ["kept"]), log(tmp_path / "log", map(sshd, range(900)))
    full = run("scan", source, "-o", out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    assert (full.returncode, "too large" in full.stderr) == (2, True)
    assert run("scan", "-o", out, stdin="no log").returncode == 2
    assert "read or written already" in run("scan", source, "-o", source).stderr
    with subprocess.Popen([*SECJEV, "scan", "-o", out], stdin=subprocess.PIPE) as process:
        while not list(tmp_path.glob(".*.draft")):
            time.sleep(0.02)
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert out.read_text() == "kept"
    assert sorted(tmp_path.iterdir()) == [source, out]


def test_follow_sees_new_lines_and_a_rotation(tmp_path):
    path = log(tmp_path / "auth.log", BURST[:4])
    with subprocess.Popen([*SECJEV, "scan", "--follow", "--all", path], stdout=subprocess.PIPE) as process:

        def next_line():
            line = json.loads(process.stdout.readline())
            return line["line"], line["verdict"]

        try:
            assert [next_line() for _ in range(4)] == [(n, "ok") for n in (1, 2, 3, 4)]
            with path.open("a") as file:
                for half in (BURST[4][:40], BURST[4][40:]):
                    time.sleep(0.3)
                    print(half, end="", file=file, flush=True)
            assert next_line() == (5, "ok")
            path.rename(tmp_path / "auth.log.1")
            log(path, BURST[5:])
            assert next_line() == (1, "alert")
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait() == 1
