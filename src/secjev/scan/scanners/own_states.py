"""Each JSON value of a file, as a state for a user's own questions."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from secjev.files import Lines
from secjev.packs.reading.json_stream import head_of, json_values
from secjev.packs.reading.tally import Tally
from secjev.protocol.values import parse_json
from secjev.scan.finding import Draft, Finding
from secjev.scan.own_pack import JSON
from secjev.scan.scanners.scanner import RecordScanner


def _read_states(path: Path, tally: Tally, lines: Lines) -> Iterator[tuple[int, Any]]:
    if not (head := head_of(lines)):
        return
    for line, value in json_values(path, head, lines, tally, parse_json):
        tally.used += 1
        yield line, value


class OwnStates(RecordScanner):
    name, kind, read = JSON, "own_question", staticmethod(_read_states)

    def drafts(self, records: Iterable[tuple[int, Any]]) -> Iterator[Draft]:
        for line, state in records:
            yield Draft(Finding(line, None, "records"), [] if state is None else state, asks=False)
