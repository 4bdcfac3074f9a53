"""Observers' views, one a line, in the published Twins layout."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from secjev.files import Lines, numbered_lines
from secjev.packs.reading.cells import count, number, required
from secjev.packs.reading.formats import Format
from secjev.packs.reading.rows import read_rows
from secjev.packs.reading.tally import Tally
from secjev.packs.votes.view import Message, View


def _message(entry: Any) -> Message:
    fields = {str(key).lower(): value for key, value in dict(entry).items()}
    kind, author, round_number, block = (required(fields.get(k), f"a message's {k}") for k in Message._fields[:4])
    received = number(fields.get("received")) or 0
    return Message(str(kind).lower(), str(author), required(count(round_number), "a round"), str(block), received)


def _view(
    line: int, validators: Any, quorum: Any, block: Any, round_number: Any, time: Any, messages: Any
) -> tuple[int, View]:
    view = View(
        [str(validator) for validator in validators],
        required(count(quorum), "the quorum size"),
        str(required(block, "the candidate block")),
        required(count(round_number), "the candidate round"),
        number(time) or 0,
        [_message(entry) for entry in messages],
    )
    if outsiders := sorted({message.author for message in view.votes} - set(view.validators)):
        raise ValueError(f"{outsiders[0]!r} voted but is not in the validator set")
    return line, view


_FIELDS = (
    "*validator_set",
    "*quorum_size",
    "*candidate_block",
    "*candidate_round",
    "decision_time",
    "*received_messages",
)
FORMATS = [Format("Twins views", {field: field for field in _FIELDS}, _view)]


def read_views(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[tuple[int, View]]:
    """Each view with its line."""
    return read_rows(path, lines or numbered_lines(path), FORMATS, tally or Tally())
