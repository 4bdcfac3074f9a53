"""Which token sees which, and at what position.

- A state is cut into blocks. A block's tokens see that block only, so cost is linear in the state's length.
- A question's stem (its decide marker and instructions) sees every block and itself.
- An option sees every block, its stem and itself. Options share their positions, so their order can't matter.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.render import KEY, MARK, ROLES, Rendering

Indexes = NDArray[np.int32]

HIDDEN = np.float32(-1e30)  # added to the attention score of a token that must not be seen

STATE, STEM, OPTION = range(3)
KINDS = 3 * ROLES  # a token's kind is its part times ROLES, plus its role

POSITIONS = 512
STATE_POSITIONS = 384  # questions take the rest, so that heads which follow position never mix the two
_QUESTION_POSITIONS = POSITIONS - STATE_POSITIONS
# Records are compared with each other, so they stay in one block while they fit. A document is read a passage at a
# time, and smaller blocks cost less.
_RECORD_BLOCK_TOKENS = 256
_PASSAGE_TOKENS = 128  # a state with a longer string is a document
_PROSE_RECORD_TOKENS = 192  # but so short a state is still a record
_BREAK_SEARCH = 24
_REPEATED_KEY_TOKENS = 8
_ROW_TOKENS = 256


@dataclass(frozen=True)
class Tokens:
    """Three arrays of equal length, whose embeddings are added."""

    ids: Indexes
    kinds: Indexes
    positions: Indexes

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Block(Tokens):
    covers: range  # the state's tokens, which follow the block's marker and repeated key


@dataclass(frozen=True)
class Row(Tokens):
    """Questions, or parts of a question with many options, that are computed in one pass."""

    stems: Indexes  # for each token, the index of its question's decide marker
    owners: Indexes  # for each token, the index of the marker that opens its stem or option

    def visible(self) -> NDArray[np.bool_]:
        """[token, token]: whether the first may attend to the second."""
        mask: NDArray[np.bool_] = (self.owners == self.owners[:, None]) | (self.owners == self.stems[:, None])
        return mask

    def bounds(self) -> list[int]:
        """Where each question starts, and where the last ends."""
        return [*dict.fromkeys(self.stems.tolist()), len(self)]

    def readouts(self) -> tuple[Indexes, Indexes, Indexes]:
        """The markers' indexes; then, for each option, where its decide marker and its own are among them."""
        markers = np.unique(self.owners)
        options = np.flatnonzero(self.stems[markers] != markers).astype(np.int32)
        return markers, np.searchsorted(markers, self.stems[markers[options]]).astype(np.int32), options


class RenderedQuestion(NamedTuple):
    stem: Rendering
    options: list[Rendering]


def _indexes(values: Sequence[int]) -> Indexes:
    return np.array(values, dtype=np.int32)


def is_record(state: Rendering) -> bool:
    """Whether this state is read in one block, with its structure."""
    size = len(state.ids)
    return size <= _PROSE_RECORD_TOKENS or (size < STATE_POSITIONS and state.longest_text <= _PASSAGE_TOKENS)


def state_blocks(state: Rendering, start_token: int, break_after: frozenset[int], whole: bool) -> list[Block]:
    """Cut a state into blocks. Each opens with a marker and, if it continues a field, that field's key."""
    blocks = []
    for start, end in pairwise([0, len(state.ids)] if whole else _cuts(state, break_after)):
        key_start, key_end = max((f for f in state.fields if f[0] <= start), default=(0, 0))
        key = state.ids[key_start:key_end][:_REPEATED_KEY_TOKENS] if key_end <= start else []
        ids = [start_token, *key, *state.ids[start:end]]
        kinds = [MARK, *[KEY] * len(key), *state.roles[start:end]]
        blocks.append(Block(_indexes(ids), _indexes(kinds), np.arange(len(ids), dtype=np.int32), range(start, end)))
    return blocks


def _cuts(state: Rendering, break_after: frozenset[int]) -> list[int]:
    """Even cuts, each moved to the nearest end of a line, sentence or object if one is close."""
    ids = state.ids
    if state.longest_text > _PASSAGE_TOKENS:
        count = math.ceil(len(ids) / _PASSAGE_TOKENS)
    else:
        count = 1 if len(ids) < STATE_POSITIONS else round(len(ids) / _RECORD_BLOCK_TOKENS)
    shifts = sorted(range(-_BREAK_SEARCH, _BREAK_SEARCH + 1), key=abs)
    even = (len(ids) * i // count for i in range(1, count))
    moved = (next((cut + s for s in shifts if ids[cut + s - 1] in break_after), cut) for cut in even)
    return [0, *moved, len(ids)]


def question_rows(questions: Sequence[RenderedQuestion]) -> list[Row]:
    """Pack questions into rows. The rows' options, read in order, are the questions' options in order."""
    groups: list[list[RenderedQuestion]] = []
    room = 0
    for part in (part for question in questions for part in _parts(question)):
        size = len(part.stem.ids) + sum(len(option.ids) for option in part.options)
        if size > room:
            groups.append([])
            room = _ROW_TOKENS
        groups[-1].append(part)
        room -= size
    return [_row(group) for group in groups]


def _parts(question: RenderedQuestion) -> Iterator[RenderedQuestion]:
    """Options don't see each other, so many of them can be spread over rows that each repeat the stem."""
    options: list[Rendering] = []
    size = 0
    for option in question.options:
        if options and size + len(option.ids) > _ROW_TOKENS:
            yield RenderedQuestion(question.stem, options)
            options, size = [], 0
        options.append(option)
        size += len(option.ids)
    yield RenderedQuestion(question.stem, options)


def _row(questions: Sequence[RenderedQuestion]) -> Row:
    ids: list[int] = []
    kinds: list[int] = []
    offsets: list[int] = []
    stems: list[int] = []
    owners: list[int] = []
    for stem, options in questions:
        decide = len(ids)
        for piece in (stem, *options):
            part, first = (STEM, 0) if piece is stem else (OPTION, len(stem.ids))
            size = len(piece.ids)
            owners += [len(ids)] * size
            stems += [decide] * size
            offsets += range(first, first + size)
            kinds += [part * ROLES + role for role in piece.roles]
            ids += piece.ids
    positions = STATE_POSITIONS + _indexes(offsets) % _QUESTION_POSITIONS
    return Row(_indexes(ids), _indexes(kinds), positions, _indexes(stems), _indexes(owners))
