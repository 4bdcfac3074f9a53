"""Logons from syslog and the journal, Windows' events, cloud services and LANL's authentication files."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from secjev.files import Lines
from secjev.packs.logons.attempts import Attempts
from secjev.packs.logons.cloud import cloud_formats, elastic_formats
from secjev.packs.logons.event import AUTOMATIC, PASSWORD, Logon
from secjev.packs.logons.matching import shows_logons
from secjev.packs.logons.windows import TEXT_BLOCKS, whole_event_format, windows_formats
from secjev.packs.logons.windows_xml import xml_events
from secjev.packs.reading.binary import log_lines, written_at
from secjev.packs.reading.blocks import block_objects
from secjev.packs.reading.cells import count, name, required
from secjev.packs.reading.envelopes import (
    JOURNAL_BLOCKS,
    names_a_program,
    opened,
    shipped_formats,
    text_messages,
    wazuh_format,
)
from secjev.packs.reading.formats import Format
from secjev.packs.reading.json_stream import head_of, json_start
from secjev.packs.reading.message import Message
from secjev.packs.reading.rows import read_objects, read_rows, unpacked
from secjev.packs.reading.tables import has_header
from secjev.packs.reading.tally import Tally

_RESULTS = {"success": True, "fail": False}
_ORIENTATIONS = {spelling.lower(): spelling for spelling in ("LogOn", "TGT", "TGS", "AuthMap")}
_TICKETS = frozenset({"TGS", "AuthMap"})
_NOT_LOGONS = frozenset({"logoff", "screenlock", "screenunlock"})


def _lanl(line: int, *cells: str) -> Logon | None:
    time, account, _, source, destination, _, _, orientation, result = cells
    if (success := _RESULTS.get(name(result).lower())) is None:
        raise ValueError(f"the result {name(result)[:40]!r} is neither Success nor Fail")
    if name(orientation).lower() in _NOT_LOGONS:
        return None
    if (kind := _ORIENTATIONS.get(name(orientation).lower())) is None:
        raise ValueError(f"{name(orientation)[:40]!r} is not an authentication orientation")
    places, method = (name(account), name(source), name(destination)), AUTOMATIC if kind in _TICKETS else PASSWORD
    return Logon(line, required(count(time), "the time"), *places, success, kind, method=method)


_LANL_FIELDS = (
    "*time", "*source_user source_user@domain", "destination_user", "*source_computer", "*destination_computer",
    "authentication_type", "logon_type", "*authentication_orientation orientation",
    "*success/fail success/failure result",
)  # fmt: skip

_LANL = Format(
    "LANL's auth.txt",
    {field: field for field in _LANL_FIELDS},
    _lanl,
    headerless=lambda cells: len(cells) >= len(_LANL_FIELDS) and cells[8].strip().lower() in _RESULTS,
)


def _formats(tally: Tally) -> list[Format[Any]]:
    """The later ones accept more."""
    sshd, *elastic = elastic_formats(tally)
    return [*cloud_formats(tally), sshd, *windows_formats(tally), _LANL, *shipped_formats(tally), *elastic]


def read_logons(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[Logon]:
    return read_logons_and(None, path, tally or Tally(), lines or log_lines(path))


def read_logons_and(
    other: Callable[[Message], Any] | None, path: Path, tally: Tally, lines: Lines, live: bool = False
) -> Iterator[Any]:
    """The logons, and what `other` makes of the messages that are about something else."""
    tally.calendar.written = written_at(path)
    # Only formats that can't be mistaken: any other JSON stays a text, in which an unknown logon can still be noticed.
    packed = [*cloud_formats(tally), whole_event_format(tally), wazuh_format(tally)]
    return Attempts(tally, other, live).read(unpacked(path, _contents(path, tally, lines), packed, tally))


def _contents(path: Path, tally: Tally, rest: Lines) -> Iterator[Logon | Message | None]:
    head, formats = head_of(rest), _formats(tally)
    start = json_start(head)
    if start != 0 and not has_header(head, formats):
        if (blocks := block_objects(path, head, rest, (*JOURNAL_BLOCKS, *TEXT_BLOCKS), tally)) is not None:
            return read_objects(path, blocks, formats, tally)
        for index, (_, line) in enumerate(head[:start]):
            if line.lstrip().lower().startswith(("<?xml", "<event", "- <event")):
                tally.titles(path, head[:index])
                return read_objects(path, xml_events(path, chain(head[index:], rest)), formats, tally)
            if names_a_program(line) or shows_logons(*opened(line)):
                tally.complete = True
                return text_messages(path, head, rest, tally)
    return read_rows(path, chain(head, rest), formats, tally)
