"""A scan's inputs, outputs and exit status."""

import csv
import gzip
import json
import os
import resource
import signal
import subprocess
import time

import pytest
from scanning import incidents, log, printed, sshd
from support import ATTACK, ROOT, SECJEV, run, write_lines

from secjev.scan import view
from secjev.scan.tail import followed_lines

BURST = list(map(sshd, range(6)))
HOSTILE = "=cmd|'/c'!A1<script>alert(1)</script>\x1b[2J[bold]"


def test_the_exit_status_and_the_lines(tmp_path):
    clean = run("scan", "--all", stdin=sshd(0))
    [line] = printed(clean)
    assert (clean.returncode, *list(line.values())[:5]) == (0, "-", 1, "logons", "ok", "rule")
    assert list(line)[:6] == ["file", "line", "pack", "verdict", "decided_by", "answers"]
    damaged = run("scan", log(tmp_path / "log", [*BURST[:3], "\0\0 torn\n", *BURST[3:]]))
    assert (damaged.returncode, [line["line"] for line in printed(damaged)]) == (1, [7])
    assert "log, line 4: zero bytes in place of a record" in damaged.stderr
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
    for name, text in {
        **unknown,
        "README.md": "Logs",
        "empty.log": "",
        "z.log": "".join(BURST).replace("web", "db"),
    }.items():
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
    [row] = csv.DictReader(run("scan", hostile, "--incidents", "--format", "csv").stdout.splitlines())
    assert all(row[column].startswith("'=cmd") for column in ("sources", "summary"))
    view.print_incidents(incidents(hostile))
    assert "\\x1b[2J[bold]" in capsys.readouterr().out


def test_ocsf_has_the_required_fields(tmp_path, hostile):
    events = printed(run("scan", hostile, log(tmp_path / "log", BURST), "--format", "ocsf"))
    assert len({event["finding_info"]["uid"] for event in events}) == 2
    assert [(event["severity_id"], event["severity"]) for event in events] == [(4, "High"), (3, "Medium")]
    assert events[1]["evidences"] == [{"src_endpoint": {"ip": "203.0.113.9"}}]
    for event in events:
        assert (event["category_uid"], event["class_uid"], event["activity_id"]) == (2, 2004, 1)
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
    for stop in (signal.SIGINT, signal.SIGTERM):
        with subprocess.Popen([*SECJEV, "scan", "-o", out], stdin=subprocess.PIPE) as process:
            while not list(tmp_path.glob(".*.draft")):
                time.sleep(0.02)
            time.sleep(0.1)
            process.send_signal(stop)
            assert process.wait() == 128 + stop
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


def test_follow_reports_an_incident_when_it_opens_and_when_it_grows_worse(tmp_path):
    first, second = log(tmp_path / "a.log", BURST[3:5]), log(tmp_path / "b.log", BURST[:3])
    command = [*SECJEV, "scan", "--follow", "--incidents", first, second, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            told = [json.loads(process.stdout.readline())]
            print(*map(sshd, range(5, 9)), sshd(9, result="Accepted"), sep="", file=process.stdin, flush=True)
            told += [json.loads(process.stdout.readline()) for _ in range(2)]
        finally:
            process.terminate()
        assert (process.wait(), process.stdout.read()) == (1, "")
    assert [(each["severity"], each["count"]) for each in told] == [("low", 5), ("medium", 6), ("critical", 9)]
    assert len({each["id"] for each in told}) == 1


def test_follow_loses_no_line_to_a_rotation(tmp_path):
    path, old = log(tmp_path / "auth.log", ["1\n"]), tmp_path / "auth.log.1"
    lines = followed_lines(path)

    def new():
        return "".join(iter(lambda: next(lines)[1], "")).split()

    assert new() == ["1"]
    with path.open("a", buffering=1) as still_open:
        path.rename(old)
        log(path, ["2\n"])
        assert new() == ["2"]
        print(3, file=still_open)
    assert new() == ["3"]
    log(path, ["4\n5\n"])  # truncated, and longer than before
    assert new() == ["4", "5"]
    old.unlink()
    log(old, ["4\n5\n6\n"])  # copied after one more line, then truncated
    log(path, ["7\n"])
    assert new() == ["6", "7"]
    lines.close()


def test_no_output_replaces_an_input(tmp_path):
    source, pack = log(tmp_path / "b.log", BURST), tmp_path / "p.toml"
    pack.write_bytes(before := (ROOT / "examples" / "own_pack.toml").read_bytes())
    with source.open() as file:
        assert subprocess.run([*SECJEV, "scan", "--out", source], stdin=file).returncode == 2
    assert run("scan", source, "--pack", pack, "--report", pack).returncode == 2
    assert (source.read_text(), pack.read_bytes()) == ("".join(BURST), before)


def test_nothing_to_scan_is_an_error(tmp_path):
    result = run("scan", log(tmp_path / "a", []), log(tmp_path / "b", ["\n"]), log(tmp_path / "c", ["[]"]))
    assert (result.returncode, "no records to scan" in result.stderr) == (2, True)


def test_a_huge_line_stops_no_other_file(tmp_path):
    log(tmp_path / "a.log", ["x." * 8_500_000])
    log(tmp_path / "b.log", [BURST[0], BURST[0].replace("root", "x from " * 300_000), *BURST[1:]])
    result = run("scan", tmp_path, "--incidents")
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert [each["kind"] for each in printed(result)] == ["password_guessing", "unrecognised"]


def test_the_report_opens_with_what_succeeded_and_lists_every_file(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    log(folder / "auth.log", [*BURST, sshd(7, result="Accepted")])
    for name, text in {"empty.log": "", "README.md": "Logs", "odd.log": "?"}.items():
        log(folder / name, [text])
    page = run("scan", folder, "--format", "html").stdout.partition("<body>")[2]
    assert page.index("What succeeded") < page.index("then logged on as root") < page.index("records judged")
    assert all(
        word in page for word in ("empty.log", "README.md", "odd.log", "Legend", "--timezone", "--year", "<rect")
    )


def test_a_pipe_gets_utf_8_whatever_the_locale(tmp_path):
    path = log(tmp_path / "auth.log", [sshd(n, "zoë") for n in range(8)])
    command = [*SECJEV, "scan", path, "--format", "csv"]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=False)
    assert (result.returncode, "zoë".encode() in result.stdout) == (1, True)
