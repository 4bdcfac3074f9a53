"""The values of a JSON file, one at a time: JSON Lines, an array, or indented documents in a row."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

from secjev.files import PAUSE, Lines
from secjev.packs.reading.tally import Tally, Unparsable
from secjev.protocol.values import without_repeats

HEAD_LINES = 30  # a file's format must show within this many non-empty lines
_JSON_START = re.compile(r'\s*+(\[\s*+\]?\s*+$|(\[\s*+|data: )?\{\s*+("|$))')
_FRAMES = ("\x1e", "data: ")  # before each value of a JSON text sequence, and of server-sent events
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")
_CHUNK_LINES = 512


def head_of(lines: Lines) -> list[tuple[int, str]]:
    """Take the first non-empty lines, and the empty ones among them."""
    head, filled = [], 0
    for entry in dropwhile(lambda entry: not entry[1].strip(), lines):
        head.append(entry)
        filled += bool(entry[1].strip())
        if filled == HEAD_LINES or entry[1] == PAUSE:
            break
    return head


def json_start(head: Sequence[tuple[int, str]]) -> int | None:
    """The index of the line where JSON begins, if the file is JSON. A record that lost its start is no title."""
    start = next((index for index, (_, line) in enumerate(head) if _JSON_START.match(line)), None)
    return next((index for index, (_, line) in enumerate(head[: start or 0]) if line.rstrip().endswith("}")), start)


def json_values(
    path: Path, head: Sequence[tuple[int, str]], rest: Lines, tally: Tally, loads: Callable[[str], Any]
) -> Iterator[tuple[int, Any]]:
    """Each value with its first line. `head` starts where the JSON does."""
    if head[0][1].startswith(_FRAMES):
        bare = ((number, line.lstrip(_FRAMES[0]).removeprefix(_FRAMES[1])) for number, line in chain(head, rest))
        return _one_per_line(path, bare, tally, loads)
    if any(line.startswith(("{", "[{")) and _is_whole(line, loads) for _, line in head):
        return _one_per_line(path, chain(head, rest), tally, loads)
    return _documents(path, head[0][0], chain(head, rest))


def _is_whole(line: str, loads: Callable[[str], Any]) -> bool:
    try:
        loads(line)
    except ValueError:
        return False
    return True


def _one_per_line(path: Path, lines: Lines, tally: Tally, loads: Callable[[str], Any]) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        try:
            value = loads(line)
        except ValueError as error:
            if bare := line.strip().removesuffix(","):  # an array with one value a line
                if _is_whole(bare, loads):
                    yield number, loads(bare)
                elif bare not in ("[", "]"):
                    tally.damage(path, number, f"not valid JSON: {str(error).removeprefix('not valid JSON: ')}")
        else:
            yield number, value


def _documents(path: Path, number: int, lines: Lines) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    buffer = ""
    while True:
        # An unfinished value doubles the next read, so a long one is parsed a few times only.
        chunk = []
        for _, line in islice(lines, max(_CHUNK_LINES, buffer.count("\n"))):
            chunk.append(line)
            if line == PAUSE:
                break
        buffer, position = buffer + "".join(chunk), 0
        while (start := _BETWEEN_VALUES.match(buffer, position).end()) < len(buffer):  # type: ignore[union-attr]
            first_line = number + buffer.count("\n", position, start)
            try:
                value, end = decoder.raw_decode(buffer, start)
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", start)
                if chunk and at >= len(buffer.rstrip()):
                    break
                place = f"{path}, line {number + buffer.count(chr(10), position, at)}"
                cause = getattr(error, "msg", error)
                raise Unparsable(f"{place}: not valid JSON ({cause}), so the rest can't be read") from None
            yield first_line, value
            number, position = first_line + buffer.count("\n", start, end), end
        if not chunk:
            return
        buffer = buffer[position:]
