"""Logons from Windows' security events: by their fields, their values in order, or only their text."""

import re
from functools import partial
from typing import Any, NamedTuple

from secjev.packs.logons.event import AUTOMATIC, PASSWORD, VALIDATION, Logon
from secjev.packs.reading.blocks import Layout
from secjev.packs.reading.cells import count, name, required, text
from secjev.packs.reading.envelopes import shipped
from secjev.packs.reading.formats import Foreign, Format
from secjev.packs.reading.message import Message
from secjev.packs.reading.tally import Tally


class _Data(NamedTuple):
    account: Any = None
    domain: Any = None
    address: Any = None
    workstation: Any = None
    status: Any = None
    substatus: Any = None
    logon_type: Any = None


class _Event(NamedTuple):
    orientation: str
    success: bool | None  # None: its status says
    places: _Data  # of each value among the event's properties


_EVENTS = {
    4624: _Event("LogOn", True, _Data(5, 6, 18, 11, logon_type=8)),
    4625: _Event("LogOn", False, _Data(5, 6, 19, 13, 7, 9, 10)),
    4768: _Event("TGT", None, _Data(0, 1, 9, status=6)),
    4771: _Event("TGT", False, _Data(0, None, 6, status=4)),
    4776: _Event(VALIDATION, None, _Data(1, workstation=2, status=3)),
}
# Failures that are not read: those of Windows 2003 and before, of the network policy server and of SQL Server.
_UNREAD = frozenset({*range(529, 538), 539, 675, 681, 6273, 18456})
# The labels in an event's text, in English and German.
_LABELS = _Data(
    "Account Name|Logon Account|Kontoname|Anmeldekonto",
    "Account Domain|Supplied Realm Name|Kontodom\\S{1,2}ne|Angegebener Bereichsname",
    "Source Network Address|Client Address|Quellnetzwerkadresse|Clientadresse",
    "Workstation Name|Source Workstation|Arbeitsstationsname|Arbeitsstation",
    "Status|Result Code|Failure Code|Error Code|Ergebniscode|Fehlercode",
    "Sub Status|Unterstatus:?",
    "Logon Type|Anmeldetyp",
)
# A value ends with its line, or at a wide gap where a shipper has joined the lines. A label follows an empty one.
_LABELLED = [
    re.compile(
        rf"(?:^|(?<=\s\s)|(?<=\t))(?:{labels}):[ \t]*+(?:(?![\w()]++(?: [\w()]++){{0,4}}:\s)(\S++(?: \S++)*+))?",
        re.I | re.M,
    )
    for labels in _LABELS
]
_TOO_DEEP = "System.Diagnostics.Eventing.Reader.EventProperty"  # what ConvertTo-Json writes by default for a value
_LOCAL_ADDRESSES = frozenset({"-", "127.0.0.1", "::1"})
_NO_SUCH_ACCOUNT = frozenset({0xC0000064, 0x6})
_ASKS_FOR_PASSWORD = 0x19  # Kerberos' usual first answer
_UNATTENDED_TYPES = frozenset({"0", "4", "5", "9"})  # the system, batch jobs, services, and a program's own credentials
_BUILT_IN = frozenset({"nt authority", "nt-autorität", "window manager", "font driver host", "nt service"})

TEXT_BLOCKS = (
    # wevtutil's text and Event Viewer's copy
    Layout(
        re.compile(r" {0,2}Log Name: "),
        re.compile(r" {0,2}(Source|Date|Event ID|Task|Task Category|Computer|Description): *(.*)"),
    ),
    # PowerShell's Format-List, where the first field depends on the command
    *(
        Layout(re.compile(f"{first} +: "), re.compile(r"(\w+) +: ?(.*)"))
        for first in ("TimeCreated", "TimeGenerated", "Index", "Message", "EventID", "Id", "MachineName")
    ),
    # Splunk's WinEventLog
    Layout(re.compile(r"(?P<time>\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d+)? [AP]M)$"), re.compile(r"(\w+)=(.*)")),
)


def _from_text(said: str) -> _Data:
    """The last of each label: the first account in an event's text is the one that asked."""
    said = said.replace("\xa0", " ")
    return _Data(*((pattern.findall(said) or [None])[-1] for pattern in _LABELLED))


def _from_properties(properties: list[Any], places: _Data) -> _Data:
    values = [each.get("Value") if type(each) is dict else each for each in properties]
    return _Data(*(None if place is None or place >= len(values) else values[place] for place in places))


def _code(cell: Any) -> int | None:
    """PowerShell gives a status as a signed number."""
    return None if (spelled := text(cell)) is None else int(spelled.lower(), 0) & 0xFFFFFFFF


def _windows(tally: Tally, line: int, event: Any, time: Any, computer: Any, *cells: Any) -> Logon | Message | None:
    *fields, properties, said, process, payload = cells
    try:
        number = required(count(event), "the event id")
    except ValueError as error:  # other logs' events have ids too
        if said is None or _from_text(str(said)).account is not None:
            raise Foreign(error) from None
        return shipped(tally, False, line, said, time, computer, None, None)
    tally.complete = True
    if payload and process:  # OpenSSH for Windows
        return shipped(tally, True, line, payload, time, computer, process, None)
    if number in _UNREAD:
        return shipped(tally, True, line, f"Windows event {number}: logon failed", time, computer, "Windows", None)
    if not (kind := _EVENTS.get(number)):
        return None
    data = _Data(*fields)
    if data.account is None and (said or properties or not any(data)):
        has_values = type(properties) is list and properties and properties[0] != _TOO_DEEP
        data = _from_properties(properties, kind.places) if has_values else _from_text(str(said or ""))
        if data.account is None:
            raise ValueError(f"event {number} names no account in English or German: save the log as .evtx or XML")
    return _logon(line, tally.calendar.seconds(time), name(computer).lower(), kind, data)


def _logon(line: int, time: float, computer: str, kind: _Event, data: _Data) -> Logon | None:
    status = None if kind.success else _code(data.status)
    if status == _ASKS_FOR_PASSWORD:
        return None
    success = required(status, "the status") == 0 if kind.success is None else kind.success
    if success:  # a failure can have an empty name, which some exports leave out
        required(data.account, "TargetUserName")
    # Windows names ignore letter case, and one domain is written both `corp` and `corp.example`.
    user, realm, address, workstation = (name(cell).lower() for cell in data[:4])
    realm, address, workstation = realm.partition(".")[0], address.removeprefix("::ffff:"), workstation.lstrip("\\")
    unattended = user.endswith("$") or realm in _BUILT_IN or text(data.logon_type) in _UNATTENDED_TYPES
    return Logon(
        line,
        time,
        user if realm in ("", "-") or "\\" in user or "@" in user else f"{realm}\\{user}",
        (workstation or "-") if address in _LOCAL_ADDRESSES else address,
        computer,
        success,
        kind.orientation,
        method=AUTOMATIC if unattended or user == "anonymous logon" else PASSWORD,
        weight=1 + (not success and not _NO_SUCH_ACCOUNT.isdisjoint((status, _code(data.substatus)))),
        workstation=workstation or "-",
    )


_FIELDS = {
    "event": "*EventID.#text event.code EventCode EventID Ereignis-ID",
    "time": "*SystemTime TimeCreated TimeGenerated @timestamp EventTime time _time Date",
    "computer": "Computer computer_name ComputerName MachineName Hostname",
    "account": "TargetUserName",
    "domain": "TargetDomainName",
    "address": "IpAddress source.ip",
    "workstation": "WorkstationName Workstation source.domain",
    "status": "EventData.Status event_data.Status Status",
    "substatus": "SubStatus",
    "logon_type": "LogonType",
    "properties": "Properties ReplacementStrings",
    "text": "Message Description _raw",
    "process": "EventData.process event_data.process process",
    "payload": "payload",
}


def windows_formats(tally: Tally) -> list[Format[Any]]:
    make = partial(_windows, tally)
    viewer = _FIELDS | {"time": "*Date_and_Time Datum_und_Uhrzeit"}
    powershell = _FIELDS | {"event": "*Id", "time": "*TimeCreated"}
    listed = _FIELDS | {"event": "*InstanceId", "time": "*TimeGenerated", "properties": "*ReplacementStrings"}
    return [
        Format("Windows events with EventID and a time", _FIELDS, make),
        Format("Event Viewer's CSV", viewer, make, unnamed="Message"),
        Format("Get-WinEvent's objects", powershell, make),
        Format("Get-EventLog's list", listed, make),
    ]


def whole_event_format(tally: Tally) -> Format[Any]:
    return Format("Windows events", _FIELDS | {"time": "*SystemTime"}, partial(_windows, tally))
