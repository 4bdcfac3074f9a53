"""Logs that are not text: Windows' event files, and those that another tool must convert first."""

import io
import time
from calendar import timegm
from pathlib import Path

from secjev.files import Lines, as_text, open_input, zip_around, zip_members
from secjev.protocol.errors import DataError

_EVTX = b"ElfFile\0"
_CHUNK_COUNT_AT, _HEADER_BYTES, _CHUNK_BYTES = 42, 4_096, 65_536
_CAPTURE = "a packet capture (pcap): convert it with `zeek -r FILE`, and scan the conn.log that this writes"
_COMPRESSED = "compressed with {}: end its name in {}, or pipe it in decompressed"
# Each format's mark, where it stands, and what to do.
_REFUSED = (
    ((b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d"), 0, _CAPTURE),
    ((b"\x4d\x3c\x2b\x1a", b"\x1a\x2b\x3c\x4d"), 8, _CAPTURE.replace("pcap", "pcapng")),
    ((b"LPKSHHRH",), 0, "a systemd journal: convert it with `journalctl --file FILE -o json`"),
    ((b"ustar\0", b"ustar  \0"), 257, "a tar archive: unpack it with `tar xf FILE`, and scan the folder"),
    ((b"7z\xbc\xaf",), 0, "a 7-Zip archive: unpack it with `7z x FILE`, and scan the folder"),
    ((b"PK\x03\x04",), 0, "a spreadsheet, or a zip file that is damaged or not named .zip: unpack it, or save as CSV"),
    ((b"PAR1",), 0, "a Parquet file: export it as CSV or JSON"),
    ((b"\x1f\x8b",), 0, _COMPRESSED.format("gzip", ".gz")),
    ((b"1AY&SY",), 4, _COMPRESSED.format("bzip2", ".bz2")),
    ((b"\xfd7zXZ",), 0, _COMPRESSED.format("xz", ".xz")),
    ((b"\x28\xb5\x2f\xfd",), 0, _COMPRESSED.format("zstd", ".zst")),
)


def log_lines(path: Path) -> Lines:
    """A text file's lines, or an event file's records as lines of JSON. `-` is stdin."""
    with open_input(path) as file:
        start = file.peek(512)
        refuse_binary(path, start)
        if start.startswith(_EVTX):
            yield from _events(path, file)
        else:
            with as_text(file) as text:
                yield from enumerate(text, 1)


def written_at(path: Path) -> float:
    if archive := zip_around(path):
        return timegm(zip_members(archive)[path].date_time)
    return path.stat().st_mtime if path.is_file() else time.time()


def refuse_binary(path: Path, start: bytes) -> None:
    for marks, offset, advice in _REFUSED:
        if start.startswith(marks, offset):
            raise DataError(f"{path} is {advice}")


def _events(path: Path, file: io.BufferedReader) -> Lines:
    from evtx import PyEvtxParser

    number, source = 0, file if file.seekable() else io.BytesIO(file.read())
    size = source.seek(0, io.SEEK_END)
    source.seek(_CHUNK_COUNT_AT)
    is_cut = size < _HEADER_BYTES + _CHUNK_BYTES * int.from_bytes(source.read(2), "little")
    source.seek(0)
    try:
        for number, record in enumerate(PyEvtxParser(source, number_of_threads=1, indent=False).records_json(), 1):
            yield number, record["data"] + "\n"  # type: ignore[index]
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{path}, record {number + 1}: damaged ({cause}), so the rest can't be read") from None
    if is_cut:  # of which the library says nothing
        raise DataError(f"{path} is cut off after {number:,} records")
