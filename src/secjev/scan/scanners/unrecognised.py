"""Lines that look like authentication or firewall events, but that no rule knows. They must not pass as clean."""

import re
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from secjev.packs.reading.addresses import packed
from secjev.packs.reading.message import Message
from secjev.scan.finding import REVIEW, Finding, counted
from secjev.scan.incident import LOW, Incident, Trail, by_count, listed
from secjev.scan.scanners.scanner import Result, Scanner

_LOGON = r"(?:passw(?:or)?d|log[ -]?[io]n|logged [io]n|sign[ -]?in|auth(?!or\b)|credential|sasl)"
_BAD = r"(?:fail|invalid|incorrect|wrong|bad\b|den(?:y|ied)|reject|unsuccessful|refus|mismatch|illegal|unknown user)"
_FAILURE = re.compile(
    r"(?:fail(?:ed|ure)|invalid|incorrect|wrong|bad|unsuccessful)\W{1,3}(?:\w++\W){0,2}?(?:password|log[ -]?[io]n\b|"
    r"auth(?:entication)?\b|credentials)|(?:password|log[ -]?[io]n|auth\w*+)\W{1,3}(?:\w++\W){0,2}?(?:fail|mismatch|"
    r"incorrect|denied|rejected)|(?:invalid|illegal) user|access denied for user"
)
_SUBJECT = re.compile(rf"{_LOGON}|user|account|src=|\b(?:block|drop|den[yi]|reject|pass\b|accept|allow|permit)")
_OUTCOME = re.compile(rf"{_BAD}|succe|accept|no such|not found|locked|error|unauthori[sz]ed")
_ABOUT_ACCOUNTS = re.compile(rf"{_LOGON}|(?<![\w./-])(?:user|account)")
_ABOUT_LOGONS = re.compile(r"(?<![\w/=.-])(?:log[ -]?in|logon|logged in|password|authenticat\w+|auth)(?![\w/.=-])")
_FIREWALL = re.compile(r"src(?:ip)?=|\b(?:block(?:ed)?|drop(?:ped)?|den(?:y|ied)|reject(?:ed)?|pass|permitted)\b")
_PROTOCOL = re.compile(r"\b(?:tcp|udp|icmp|proto)")
_ADDRESS = re.compile(r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)|[\da-f]{1,4}(?::[\da-f]{0,4}){2,7}(?![\w.]))")
# Refusals without any such word: OpenLDAP's wrong password, HTTP's 401, and those of TCP wrappers, xinetd and scanlogd.
_CODED = re.compile(r'tag=97 err=49\b|(?:/-?\d++|") 401 \d|^refused connect from |^fail: .* from=|^\S+ to \S+ ports \d')
_QUOTED, _SEARCHED = 240, 2_000


class Unrecognised(NamedTuple):
    line: int
    time: float
    source: str  # the first address in it
    host: str
    program: str
    text: str


def unrecognised(message: Message) -> Unrecognised | None:
    text = message.text[:_SEARCHED].lower()
    is_coded = _CODED.search(text)
    if not (is_coded or _SUBJECT.search(text)):
        return None
    addresses = [found for found in _ADDRESS.findall(text) if packed(found)]
    is_logon = _FAILURE.search(text) or (
        addresses and (_ABOUT_LOGONS.search(text) or (_ABOUT_ACCOUNTS.search(text) and _OUTCOME.search(text)))
    )
    if not (is_coded or is_logon or (len(addresses) > 1 and _FIREWALL.search(text) and _PROTOCOL.search(text))):
        return None
    quoted = message.text if len(text) <= _QUOTED else f"{message.text[:_QUOTED]}\N{HORIZONTAL ELLIPSIS}"
    quoted = f"{message.program}: {quoted}" if message.program else quoted
    return Unrecognised(*message[:2], next(iter(addresses), "-"), message.host or "-", message.program, quoted)


class UnrecognisedLines(Scanner):
    name, record = "logons", Unrecognised

    def scan(self, records: Iterable[tuple[str, Unrecognised]]) -> Iterator[Result]:
        """One incident for each file."""
        trails: dict[str, tuple[Trail, dict[str, int]]] = {}
        for file, record in records:
            if self.settings.is_too_old(record.time):
                continue
            trail, programs = trails.get(file) or trails.setdefault(file, (Trail(record), {}))
            trail.add(file, record, record.time, 1, record.source, record.host)
            trail.name(programs, record.program or "-", 1)
            if self.settings.wants_findings:
                time, evidence = record.time if record.time >= 0 else None, f"not understood: {record.text}"
                yield Finding(
                    record.line, time, record.program or "unnamed program", evidence, REVIEW, {}, file, self.name
                )
            if self.settings.follow and trail.count == 1:
                yield self._incident(trail, programs)
        yield from (self._incident(*each) for each in trails.values())

    def _incident(self, trail: Trail, programs: dict[str, int]) -> Incident:
        origin = f" from {listed(by_count(programs))}" if programs else ""
        summary = f"{counted(trail.count, 'line')}{origin} may tell of logons or a firewall, but no rule reads them"
        return trail.frozen(self.name, "unrecognised", LOW, summary, attrgetter("text"))
