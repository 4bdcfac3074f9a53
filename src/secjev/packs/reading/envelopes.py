"""The envelopes around a program's messages: syslog's layouts, journalctl's outputs, and log shippers' JSON."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from secjev.files import PAUSE, Lines
from secjev.packs.reading.blocks import Layout
from secjev.packs.reading.cells import cleaned, required, text
from secjev.packs.reading.formats import Foreign, Format
from secjev.packs.reading.message import Message
from secjev.packs.reading.tally import Tally
from secjev.packs.reading.times import UNTIMED

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_ISO = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| ?[+-]\d\d(?::?\d\d)?\b| (?:UTC|GMT)\b)?"
_TIMES = (
    rf"(?:[A-Z]{{3}} )?[A-Z]{{3}} +\d\d? (?:{_CLOCK} (?:19|20)\d\d|(?:19|20)\d\d {_CLOCK})(?= )",  # OpenWrt, vsftpd
    rf"(?:[^\W\d_]{{3,5}}\.?|\d\d?[月월]) +\d\d? {_CLOCK}",  # BSD syslog, and journalctl's default
    rf"(?<=[^\W\d] )\d{{4}}-\d\d-\d\d {_CLOCK} (?:[A-Z]{{3,5}}|[+-]\d+)",  # journalctl's short-full and with-unit
    _ISO,
    r"\d{9,10}\.\d+",  # short-unix
    r"\[ *\d+\.\d{6}(?: <[ \d.*]+>| +)?\]",  # short-monotonic, short-delta and dmesg
    rf"\[[A-Z]{{3}} [A-Z]{{3}} +\d\d? {_CLOCK} \d{{4}}\]",  # dmesg -T
    r"@4[\dA-F]{23}",  # TAI64N, of daemontools and runit
)
# What may stand before the time: grep's file name or Compose's service, a priority, a weekday, a process id.
_BEFORE = (
    r"\s*+(?:[\w./-]{1,200}+:(?:\d++:)?(?!\d\d[ :])|[\w.-]{1,64}+ ++\| )??(?:<\d+>)?(?:[^\W\d]{2,4} |\[?\d{1,7}\]? )??"
)
_LEVELS = r"(?:emerg|alert|crit(?:ical)?|err(?:or)?|warn(?:ing)?|notice|info|debug\d?|fatal|trace|severe)"
_FACILITY = rf"(?:(?:<[\w.]+>|\[?[\w|]+[.:]{_LEVELS}\]?|std(?:out|err) [FP]) +)?"  # BSD, BusyBox, AIX and Kubernetes
_TAG = rf"(?!{_LEVELS}:|pam_|PAM:|IN=)\[?(?P<program>[\w/.@()-]{{1,100}}+)(?:\[(?P<pid>\d+)\]:?|\]:?|:)(?: |$)"
_RELAY = (
    r"(?:\d[\d.]{6,14}+ (?=[\w.-]++ [\w/.-]++\[\d++\]: )(?!\w+\.[a-z]+ ))?"  # a collector adds the sender's address
)
# Solaris adds a message's id. Dropbear in the foreground repeats its process id and the time.
_INSERT = rf"(?:\[ID \d+ \w+\.\w+\] |\[\d+\] [A-Z]{{3}} +\d\d? {_CLOCK} )?"
# Each has the groups `time`, `host`, `program`, `pid` and `text`, in this order. The first is only a short cut.
_COMMON = re.compile(
    r"(?P<time>[A-Z][a-z][a-z] [ \d]\d \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT[\d:.+Z-]++) (?P<host>[\w.-]++) "
    r"(?P<program>[\w/-]++)(?:\[(?P<pid>\d++)\]|): (?!\[(?:ID|\d++\]) )(?P<text>.*)",
    re.ASCII,
)
_WAZUH = re.compile(  # Wazuh's archives.log: the agent and the file, then the line as it stood there
    rf"(?P<time>\d{{4}} [A-Z]{{3}} \d\d {_CLOCK}) \(?(?P<host>[\w.-]{{1,255}}?)(?:\) \S{{1,64}}?)?->\S++ ?"
    rf"(?:(?:{'|'.join(_TIMES)}) \S++ {_TAG})?(?P<text>.*)",
    re.IGNORECASE,
)
_LAYOUTS = (
    _WAZUH,
    re.compile(  # RFC 5424
        r"\s*+(?:\d+ )?(?:<\d+>)?1 (?P<time>\d{4}-\S+) (?P<host>\S+) (?P<program>\S+) (?P<pid>\S+) \S+ "
        r'(?:-|(?:\[(?:[^]"]|"(?:[^"\\]|\\.)*+")*+\])++)(?: \ufeff?|$)(?P<text>.*)'
    ),
    re.compile(
        rf"{_BEFORE}(?P<time>{'|'.join(_TIMES)}):?\s++{_FACILITY}{_RELAY}"
        rf"(?:(?:(?P<host>[\w.:-]{{1,255}}+)(?<!:)\s++{_FACILITY})?(?:{_TAG}|(?=(?:last message|---) )))?"
        rf"{_INSERT}(?P<text>.*)",
        re.IGNORECASE,
    ),
)
_LEVEL = re.compile(_LEVELS, re.IGNORECASE)
_TAI_EPOCH = 2**62 + 10
_REMARKS = ("-- ", "Hint: ", " ", "\t")  # journalctl's own, and the further lines of a message

JOURNAL_BLOCKS = (
    Layout(re.compile(r"__CURSOR="), re.compile(r"(\w+)(?:=|$)(.*)")),  # export
    Layout(  # verbose
        re.compile(rf"\w+ (?P<__REALTIME_TIMESTAMP>\d\S+ {_CLOCK} \S+) \[s="), re.compile(r"    (\w+)=(.*)")
    ),
)


def _enveloped(line: str) -> re.Match[str] | None:
    line = cleaned(line)
    return _COMMON.match(line) or next(filter(None, (layout.match(line) for layout in _LAYOUTS)), None)


def names_a_program(line: str) -> bool:
    """Any program's log can start with a time and a level. Syslog has a host there, or a process id after it."""
    found = _enveloped(line.lstrip("\0"))
    if found and found.re is _WAZUH:
        return True
    return bool(found and found["program"] and (found["pid"] or found["host"]) and not _is_level(found["host"]))


def has_envelope(line: str) -> bool:
    return bool(_enveloped(line))


def _is_level(word: str | None) -> bool:
    return bool(word and _LEVEL.fullmatch(word))


def opened(line: str) -> tuple[str, str]:
    """The program, if the line names one, and its text."""
    return (found["program"] or "", found["text"]) if (found := _enveloped(line)) else ("", cleaned(line).strip())


def _seconds(stamp: str, tally: Tally) -> float:
    if stamp.startswith("@"):
        return int(stamp[1:17], 16) - _TAI_EPOCH
    if stamp.startswith("[") and not stamp[1].isalpha():
        tally.calendar.assumed["clock"] = "The log's times count from the start of the machine"
        return float(stamp[1:-1].split()[0])
    return tally.calendar.syslog_seconds(stamp.strip("[]").upper())


def text_messages(path: Path, head: Sequence[tuple[int, str]], rest: Lines, tally: Tally) -> Iterator[Message | None]:
    """The messages of a text log. None stands for a pause in a log that is followed."""
    first = next((index for index, (_, line) in enumerate(head) if _enveloped(line.lstrip("\0"))), None)
    if first is None:
        tally.calendar.assumed["clock"] = "The log has no times, so its lines were taken to be a second apart"
        for lines in (head, rest):
            for number, line in lines:
                if line.strip() or line == PAUSE:
                    yield Message(number, UNTIMED + number, "", "", "", cleaned(line).strip()) if line else None
        return
    tally.titles(path, head[:first])
    common, new = _COMMON.match, tuple.__new__
    last_stamp, minute, time, start = "", None, 0.0, 0.0
    for lines in (head[first:], rest):
        for number, line in lines:
            found = common(line) if line.isascii() and "\x1b" not in line else None
            if not (found := found or _uncommon(path, number, line, tally)):
                if line == PAUSE:
                    yield None
                continue
            stamp, host, program, pid, said = found.groups("")
            if stamp != last_stamp:
                try:
                    if stamp[:-2] == minute:
                        time = start + int(stamp[-2:])
                    else:
                        time = _seconds(stamp, tally)
                        minute = stamp[:-2] if stamp[-3] == stamp[-6] == ":" else None
                        start = time - int(stamp[-2:]) if minute else 0
                except ValueError as error:
                    tally.damage(path, number, error)
                    continue
                last_stamp = stamp
            yield new(Message, (number, time, host, program, pid, said))


def _uncommon(path: Path, number: int, line: str, tally: Tally) -> re.Match[str] | None:
    if line.startswith("\0"):  # what a crash or a truncation leaves before the next record
        tally.damage(path, number, "zero bytes in place of a record")
        return _enveloped(line.lstrip("\0"))
    found = _enveloped(line)
    if not found and line.strip() and not line.startswith(_REMARKS):
        tally.damage(path, number, "not a syslog line")
    return found


def shipped(tally: Tally, own_time: bool, line: int, said: Any, time: Any, *origin: Any) -> Message | None:
    """A shipper's record. Its text may be a whole syslog line, whose time is older than the shipper's."""
    if type(said) is list and all(type(byte) is int for byte in said):  # the journal's form of what isn't printable
        said = bytes(said).decode(errors="replace")
    if said is None:
        return None
    said, seconds = cleaned(str(said)).strip(), tally.calendar.seconds(required(time, "the time"))
    host, program, pid = (text(cell) or "" for cell in origin)
    if found := _enveloped(said):
        stamp, *inner, said = found.groups("")
        host, program, pid = (own or outer for own, outer in zip(inner, (host, program, pid), strict=True))
        if not own_time and not stamp.startswith("["):
            tally.calendar.written = seconds
            with suppress(ValueError):  # the shipper's time stands in for one that can't be read
                seconds = _seconds(stamp, tally)
    tally.complete |= bool(program)
    tally.vague = not tally.complete
    return Message(line, seconds, host, program, pid, said)


def _fields(said: str, time: str, host: str, program: str, pid: str) -> dict[str, str]:
    return {"text": said, "time": time, "host": host, "program": program, "pid": pid}


def wazuh_format(tally: Tally) -> Format[Any]:
    fields = _fields("full_log", "*timestamp", "*agent.name", "predecoder.program_name", "predecoder.pid")
    return Format("Wazuh's alerts", fields | {"rule": "*decoder.name rule.level"}, partial(_wazuh, tally))


def shipped_formats(tally: Tally) -> list[Format[Any]]:
    journal = _fields("MESSAGE", "*__REALTIME_TIMESTAMP", "_HOSTNAME", "SYSLOG_IDENTIFIER _COMM", "SYSLOG_PID _PID")
    others = _fields(
        "*event.original _raw full_log message log msg SyslogMessage textPayload line",
        "*@timestamp timestamp time _time EventTime TimeGenerated date ts",
        "host.hostname host.name hostname Computer host container.name container_name",
        "process.name SYSLOG_IDENTIFIER appname ident program ProcessName",
        "process.pid procid pid ProcessID",
    )
    return [
        Format("the systemd journal", journal, partial(shipped, tally, True)),
        wazuh_format(tally),
        Format("Zeek's notices", {"time": "*ts", "note": "*note"}, _foreign),
        Format("messages with their times, as Docker and Filebeat write them", others, partial(shipped, tally, False)),
    ]


def _foreign(*_: Any) -> None:
    raise Foreign("a record for the pack connections")


def _wazuh(tally: Tally, line: int, *cells: Any) -> Message | None:
    return shipped(tally, True, line, *cells[:-1])
