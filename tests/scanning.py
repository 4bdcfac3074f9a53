"""Logs for tests, and scans of them."""

import json
from datetime import datetime, timedelta

from secjev.scan.run import scan
from secjev.scan.settings import Settings
from secjev.scan.sources import find_streams
from secjev.scan.summary import Summary


def scanned(*paths, **settings):
    batches = scan(find_streams(paths)[0], Settings(keep_ok=True, **settings))
    return [finding for batch in batches for finding in batch.findings]


def outcome(*paths, **settings):
    summary = Summary()
    for batch in scan(find_streams(paths)[0], Settings(wants_findings=False, **settings)):
        summary.add(batch)
    return summary, list(summary.incidents())


def incidents(*paths, **settings):
    summary, found = outcome(*paths, **settings)
    assert not (summary.errors or summary.damaged)
    return found


def verdicts(*paths, **settings):
    return "".join(finding.verdict[0] for finding in scanned(*paths, **settings))


def printed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def sshd(second, account="root", source="203.0.113.9", result="Failed", host="web"):
    moment = datetime(2025, 12, 31, 23, 59, 57) + timedelta(seconds=second)
    message = f"{result} password for {account} from {source} port 1 ssh2"
    return f"{moment:%b %e %H:%M:%S} {host} sshd[{second + 100}]: {message}\n"


def connection(time, destination="8.8.4.4", port=6667, state="S0", source="10.0.0.5", protocol="tcp"):
    answered = state == "SF"
    return {
        **({} if time is None else {"ts": 1.7e9 + time}),
        "id.orig_h": source,
        "id.resp_h": destination,
        "id.resp_p": port,
        "proto": protocol,
        "conn_state": state,
        "duration": 3.1,
        "orig_bytes": 300 * answered,
        "resp_bytes": 900 * answered,
        "orig_pkts": 3,
        "resp_pkts": 4 * answered,
        "orig_ip_bytes": 180,
        "resp_ip_bytes": 1100 * answered,
    }


def log(path, lines):
    path.write_text("".join(lines), encoding="utf-8")
    return path
