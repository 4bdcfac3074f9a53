"""One failed logon in several spellings, for the tests of log formats."""

import json

from secjev.packs.logons import read_logons
from secjev.packs.reading.tally import Tally
from secjev.packs.reading.times import Calendar

SAID = "Failed password for ana from 192.0.2.7 port 4022 ssh2"
ISO, SECONDS = "2026-10-14T09:12:03Z", 1791969123
BSD = f"Oct 14 09:12:03 gate sshd[7]: {SAID}"
JOURNAL = {
    "__REALTIME_TIMESTAMP": f"{SECONDS}000000",
    "_HOSTNAME": "gate",
    "SYSLOG_IDENTIFIER": "sshd",
    "MESSAGE": SAID,
}
FLOW = f"2 1 eni-0a 192.0.2.7 192.0.2.1 50000 22 6 1 44 {SECONDS} {SECONDS + 9} REJECT OK"


def read(tmp_path, content, reader=read_logons):
    text = content if isinstance(content, str) else json.dumps(content)
    (tmp_path / "log").write_text(f"{text}\n", encoding="utf-8")
    return list(reader(tmp_path / "log", Tally(calendar=Calendar(year=2026))))
