"""Logons from syslog, Windows security events and LANL's authentication files."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from secjev.files import Lines, numbered_lines
from secjev.packs.logons.event import Logon
from secjev.packs.logons.syslog import LINE, SyslogReader
from secjev.packs.logons.windows_xml import xml_events
from secjev.packs.reading.cells import count, name, required, seconds
from secjev.packs.reading.formats import Format
from secjev.packs.reading.json_stream import head_of
from secjev.packs.reading.rows import read_objects, read_rows
from secjev.packs.reading.tally import Tally

_SUCCESS_EVENT, _FAILURE_EVENT = 4624, 4625
_RESULTS = {"success": True, "fail": False}
_ORIENTATIONS = {spelling.lower(): spelling for spelling in ("LogOn", "TGT", "TGS", "AuthMap")}
_NOT_LOGONS = frozenset({"logoff", "screenlock", "screenunlock"})
_LEVEL = re.compile(r"\W*(trace|debug|info|notice|warn|warning|err|error|critical|fatal|severe)?\W*", re.IGNORECASE)
_LOCAL_ADDRESSES = frozenset({"-", "127.0.0.1", "::1"})


def _windows(line: int, event: Any, time: Any, account: Any, domain: Any, *places: Any) -> Logon | None:
    if (event_id := required(count(event), "the event id")) not in (_SUCCESS_EVENT, _FAILURE_EVENT):
        return None
    address, workstation, computer = (name(place).lower() for place in places)
    # Windows names ignore letter case, and one domain is written both `corp` and `corp.example`.
    user, realm = name(required(account, "TargetUserName")).lower(), name(domain).lower().partition(".")[0]
    source = workstation if address in _LOCAL_ADDRESSES else address.removeprefix("::ffff:")
    account = user if realm in ("", "-") else f"{realm}\\{user}"
    return Logon(line, seconds(time), account, source, computer, event_id == _SUCCESS_EVENT)


def _lanl(line: int, *cells: str) -> Logon | None:
    time, account, _, source, destination, _, _, orientation, result = cells
    if (success := _RESULTS.get(name(result).lower())) is None:
        raise ValueError(f"the result {name(result)[:40]!r} is neither Success nor Fail")
    if name(orientation).lower() in _NOT_LOGONS:
        return None
    if (kind := _ORIENTATIONS.get(name(orientation).lower())) is None:
        raise ValueError(f"{name(orientation)[:40]!r} is not an authentication orientation")
    return Logon(line, required(count(time), "the time"), name(account), name(source), name(destination), success, kind)


_LANL_FIELDS = (
    "*time", "*source_user source_user@domain", "destination_user", "*source_computer", "*destination_computer",
    "authentication_type", "logon_type", "*authentication_orientation orientation",
    "*success/fail success/failure result",
)  # fmt: skip

_WINDOWS_FIELDS = {
    "event": "*EventID EventID.#text event.code EventCode",
    "time": "*SystemTime TimeCreated TimeGenerated @timestamp EventTime time",
    "account": "TargetUserName",
    "domain": "TargetDomainName",
    "address": "IpAddress source.ip",
    "workstation": "WorkstationName source.domain",
    "computer": "Computer computer_name MachineName Hostname",
}

FORMATS: list[Format[Logon]] = [
    Format(
        "Windows security events with EventID, a time and their EventData fields",
        _WINDOWS_FIELDS,
        _windows,
    ),
    Format(
        "Get-WinEvent's objects with those fields",
        _WINDOWS_FIELDS | {"event": "*Id", "time": "*TimeCreated", "account": "*TargetUserName"},
        _windows,
    ),
    Format(
        "LANL's auth.txt",
        {field: field for field in _LANL_FIELDS},
        _lanl,
        headerless=lambda cells: len(cells) >= len(_LANL_FIELDS) and cells[8].strip().lower() in _RESULTS,
    ),
]


def _names_a_program(line: str) -> bool:
    """Any program's log can start with a time and a level. Syslog has a host there, and then a program."""
    found = LINE.match(line)
    return bool(found and (found["program2"] or (found["program"] and not _LEVEL.fullmatch(found["host"]))))


def read_logons(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[Logon]:
    tally, rest = tally or Tally(), lines or numbered_lines(path)
    head = head_of(rest)
    is_syslog = any(_names_a_program(line) for _, line in head)
    for index, (_, line) in enumerate(head):  # what stands above the first record is a title
        if is_syslog and LINE.match(line):
            return SyslogReader(path, tally).read(chain(head[index:], rest))
        if line.lstrip().lower().startswith(("<?xml", "<event")):
            return read_objects(path, xml_events(path, chain(head[index:], rest)), FORMATS, tally)
        if "{" in line or max(map(line.count, ",;\t|")) > 3:
            break  # JSON, or a table's header
    return read_rows(path, chain(head, rest), FORMATS, tally)
