"""Times as logs spell them. What is ambiguous raises `ValueError`, and what is assumed is recorded."""

import re
import time
from calendar import timegm
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any

from secjev.packs.reading.cells import number

UNTIMED = -1e9  # a log without times counts its lines from here, as seconds

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_EARLIEST, _LATEST = 6e8, 4.2e9  # 1989 and 2103: a count in any unit from seconds to nanoseconds falls between once
_SPREADSHEET_DAYS = 36_526, 73_051  # the years 2000 to 2100
_DISORDER_SECONDS = 60
_JSON_DATE = re.compile(r"/Date\((\d{1,15})(?:[+-]\d{4})?\)/", re.IGNORECASE)  # Windows PowerShell's ConvertTo-Json
_COMPACT = re.compile(r"20\d{10}(\d\d)?")
_ROUNDED = re.compile(r"\d[.,]?\d{0,8}E\+\d+", re.IGNORECASE)
# dateutil reads GMT+2 as POSIX does, two hours behind. The rest is JavaScript's name of the zone, and Kibana's @.
_NOT_FOR_DATEUTIL = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|\([A-Z ]{6,}\)$|@|[\u200e\u200f]")
# Hours ahead of UTC. Abbreviations with several common meanings, such as CST, IST and BST, are left out.
_ZONES = {
    "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4, "WET": 0, "WEST": 1, "CET": 1,
    "CEST": 2, "EET": 2, "EEST": 3, "SAST": 2, "MSK": 3, "HKT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10,
    "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip
# journalctl writes the month in the reader's language: English, German, French, Spanish, Italian, Portuguese, Dutch,
# the Scandinavian languages and Russian.
_MONTH_NAMES = (
    "jan jän janv ene gen янв", "feb févr fév fev фев", "mar mär mrz mars mrt мар", "apr avr avril abr апр",
    "may mai mag mei maj мая май", "jun juin giu июн", "jul juil lug июл", "aug août ago авг", "sep sept set сен",
    "oct okt ott out окт", "nov ноя", "dec dez déc dic des дек",
)  # fmt: skip
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES, 1) for name in (*names.split(), f"{n}月", f"{n}월")}


@dataclass
class Calendar:
    """Reads the times of one log, in the order of its lines."""

    zone: tzinfo | None = None  # of times that name none
    year: int | None = None  # of the first line, if it names none
    day_first: bool | None = None
    written: float = field(default_factory=time.time)  # no line is later
    assumed: dict[str, str] = field(default_factory=dict)  # in words, by topic
    _month: int = 0
    _last: float = 0
    _descends: bool = False
    _own_clock: bool = False

    def seconds(self, cell: Any) -> float:
        """Seconds since 1970, from a count or a date."""
        if type(cell) is str and cell[4:5] == "-":
            with suppress(ValueError):
                return self._timestamp(datetime.fromisoformat(cell))
        try:
            value = number(cell)
        except ValueError:
            return self._spelled(str(cell).strip())
        if value is None:
            raise ValueError("the time is missing")
        if _COMPACT.fullmatch(digits := f"{value:.0f}"):
            self._refuse_rounded(cell)
            return self._spelled(digits)
        while value > _LATEST:
            value /= 1000
        if value < _EARLIEST:
            raise ValueError(f"the time {cell!r} is no date, or a spreadsheet's count of days: save it as ISO 8601")
        self._refuse_rounded(cell)
        return value

    def capture_seconds(self, cell: Any) -> float:
        """As `seconds`, or a capture's own clock, if that doesn't start where a spreadsheet's count of days does."""
        try:
            value = None if type(cell) is str and cell[4:5] == "-" else number(cell)
        except ValueError:
            value = None
        if value is None:
            return self.seconds(cell)
        if _EARLIEST <= value <= _LATEST and value % 1:
            return value
        if 0 <= value < _EARLIEST and (self._own_clock or not _SPREADSHEET_DAYS[0] <= value < _SPREADSHEET_DAYS[1]):
            self._own_clock = True
            return value
        return self.seconds(cell)

    def syslog_seconds(self, stamp: str) -> float:
        """As `seconds`, or `Oct 14 09:12:03`. The year is carried along, and goes up at New Year."""
        parts = stamp.split()
        if len(parts) != 3 or not parts[1].isdecimal():
            return self.seconds(stamp)
        if not (month := _MONTHS.get(parts[0].lower().rstrip("."))):
            raise ValueError(f"{parts[0]!r} is not a known month: export the log with ISO 8601 times")
        day, (hour, minute, second) = int(parts[1]), map(float, parts[2].split(":"))
        if not (1 <= day <= 31 and hour < 24 and minute < 60 and second < 61):
            raise ValueError(f"{stamp!r} is not a time")
        if self.year is None:
            self.year = time.gmtime(self.written + 2 * _DAY).tm_year
            self.year -= timegm((self.year, month, day, 0, 0, 0)) > self.written + 2 * _DAY
            self.assumed["year"] = f"The year is not in the log, and was taken to be {self.year}; --year sets it"
        elif self._month and not -6 <= month - self._month <= 9:
            self.year += 1 if month < self._month else -1
        self._month = month
        return self._local(timegm((self.year, month, day, 0, 0, 0)) + 3600 * hour + 60 * minute + second)

    def _refuse_rounded(self, cell: Any) -> None:
        if type(cell) is str and _ROUNDED.fullmatch(cell.strip()):
            raise ValueError(f"the time {cell!r} was rounded by a spreadsheet: save it as ISO 8601")

    def _timestamp(self, moment: datetime) -> float:
        return moment.timestamp() if moment.tzinfo else self._local((moment - _EPOCH).total_seconds())

    def _local(self, wall: float) -> float:
        """When clocks go back, an hour comes twice. The reading that keeps the log's direction is the right one."""
        if self.zone is None:
            self.assumed["zone"] = "The time zone is not in the log, and was taken to be UTC; --timezone sets it"
            return wall
        moment = _EPOCH + timedelta(seconds=wall)
        first, second = (moment.replace(tzinfo=self.zone, fold=fold).timestamp() for fold in (0, 1))
        if first >= second:
            if self._last and abs(first - self._last) > _DISORDER_SECONDS:
                self._descends = first < self._last
        elif second <= self._last + _DISORDER_SECONDS if self._descends else first < self._last - _DISORDER_SECONDS:
            first = second
        self._last = first
        return first

    def _spelled(self, cell: str) -> float:
        if milliseconds := _JSON_DATE.fullmatch(cell):
            return int(milliseconds[1]) / 1000
        month_first, day_first, abbreviation = _readings(cell)
        if self.day_first is None and month_first != day_first:
            if month_first and day_first:
                raise ValueError(f"day and month could be swapped in {cell!r}: give --date-order, or use ISO 8601")
            self.day_first = bool(day_first)  # one file has one order
        if not (moment := day_first if self.day_first else month_first):
            raise ValueError(f"{cell!r} has day and month in another order than was given, or than earlier dates have")
        return self._abbreviated(moment, abbreviation) if abbreviation else self._timestamp(moment)

    def _abbreviated(self, moment: datetime, abbreviation: str) -> float:
        for local in (moment.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1)):
            if local.tzname() == abbreviation:
                return local.timestamp()
        if abbreviation not in _ZONES:
            raise ValueError(f"the zone {abbreviation} is unknown or has several meanings: name it with --timezone")
        return moment.replace(tzinfo=timezone(timedelta(hours=_ZONES[abbreviation]))).timestamp()


@lru_cache(maxsize=256)
def _readings(cell: str) -> tuple[datetime | None, datetime | None, str]:
    """With the month first and with the day first, where each is possible, and a zone that has only a name."""
    from dateutil import parser

    spelled, abbreviations = _NOT_FOR_DATEUTIL.sub(" ", cell[:100].upper()).strip(), [""]

    def zone(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is None:
            abbreviations.append(name or "")
            return None
        return timezone(timedelta(seconds=offset)) if offset else UTC

    swappable = re.match(r"(\d\d?)[./-](\d\d?)[./-]\d", spelled)
    try:
        # Two readings with other defaults agree only on a whole date with its hour.
        first, second = (
            parser.parse(spelled, default=default, tzinfos=zone)
            for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1))
        )
    except (ValueError, ArithmeticError):
        raise ValueError(f"{cell[:40]!r} is not a time") from None
    if first != second or len(cell) > 100:
        raise ValueError(f"the time {cell[:40]!r} is incomplete: save it as ISO 8601")
    if not swappable:
        return first, first, abbreviations[-1]
    if int(swappable[1]) > 12:
        return None, first, abbreviations[-1]
    return first, first.replace(month=first.day, day=first.month) if first.day <= 12 else None, abbreviations[-1]
