"""Packet windows from CICIoT2023's feature files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from secjev.files import Lines, numbered_lines
from secjev.packs.reading.cells import number, text
from secjev.packs.reading.formats import Format
from secjev.packs.reading.rows import read_rows
from secjev.packs.reading.tally import Tally

FLAGS = ("fin", "syn", "rst", "psh", "ack")
PROTOCOLS = ("tcp", "udp", "icmp", "arp", "http", "https", "dns", "ssh", "telnet", "dhcp")


class Window(NamedTuple):
    line: int
    release: int  # 39 or 46, by its number of features. Columns of one name differ in meaning between the two.
    measures: tuple[float | None, ...]  # header length, TTL, rate, seconds apart; least, most, mean, spread of size
    flags: tuple[float | None, ...]  # shares of the packets, in the order of FLAGS
    protocols: tuple[float | None, ...]
    label: str | None = None


def _format(release: int, time_to_live: str) -> Format[Window]:
    measures = ("header_length", time_to_live, "rate", "iat", "min", "max", "avg", "std")
    columns = (*measures, *(f"{flag}_flag_number" for flag in FLAGS), *PROTOCOLS)
    flags_end = len(measures) + len(FLAGS)

    def make(line: int, label: Any, *cells: Any) -> Window:
        values = tuple(map(number, cells))
        parts = values[: len(measures)], values[len(measures) : flags_end], values[flags_end:]
        return Window(line, release, *parts, text(label))

    fields = {"label": "label true_binary_label"} | {column: f"*{column}" for column in columns}
    return Format(f"CICIoT2023's {release}-feature CSV", fields, make)


FORMATS = [_format(39, "time_to_live"), _format(46, "duration")]


def read_windows(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[Window]:
    return read_rows(path, lines or numbered_lines(path), FORMATS, tally or Tally())
