"""Encoded requests laid end to end, with no padding: first every state block, then every question row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secjev.encoding.encoder import Encoded
from secjev.encoding.layout import HIDDEN, Indexes, Tokens
from secjev.encoding.structure import TRAITS, Structure


class Group(NamedTuple):
    """Tokens that attend to the same segments."""

    size: int
    segments: Sequence[int]
    mask: Tensor | None = None  # [token, token of the last segment], added to the scores
    relations: Tensor | None = None  # [relation, token, token of those segments]

    def only(self, tokens: Tensor) -> "Group":
        mask, relations = (None if t is None else t[..., tokens, :] for t in (self.mask, self.relations))
        return Group(len(tokens), self.segments, mask, relations)


@dataclass(frozen=True)
class EncoderBatch:
    ids: Tensor
    kinds: Tensor
    positions: Tensor
    traits: Tensor
    sizes: list[int]  # of every segment, block or row, in order
    blocks: list[Group]
    rows: list[Group]
    row_markers: list[Group]  # of each row, only its markers
    markers: Tensor  # indexes into the batch's tokens
    deciders: Tensor  # for each option, its decide marker's index in `markers`
    options: Tensor  # for each option, its own marker's index in `markers`
    questions: Tensor  # for each question, its (first) decide marker's index in `markers`


def collate(
    requests: Sequence[Encoded], device: torch.device, companions: Mapping[int, Sequence[int]] | None = None
) -> EncoderBatch:
    """`companions` names, for some requests, others whose states their questions see as well as their own."""

    def tensor(arrays: Sequence[NDArray[Any]]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(device)

    def indexes(arrays: Sequence[Indexes]) -> Tensor:
        return tensor(arrays).long()

    def relations(own: Structure | None, seen: Structure | None) -> Tensor | None:
        return torch.from_numpy(own.relations(seen)).to(device, torch.float32) if own and seen else None

    segments: list[Tokens] = []
    blocks, traits, states = [], [], []
    for request in requests:
        states.append(range(len(segments), len(segments) + len(request.blocks)))
        for block in request.blocks:
            own = request.structures[0][: len(block)] if request.structures else None
            blocks.append(Group(len(block), [len(segments)], None, relations(own, own)))
            traits.append(own.traits() if own else np.zeros((len(block), TRAITS), np.float32))
            segments.append(block)

    rows, row_markers, markers, deciders, options = [], [], [], [], []
    tokens_before, markers_before = sum(map(len, segments)), 0
    for index, request in enumerate(requests):
        others = (companions or {}).get(index, ())
        for number, row in enumerate(request.rows):
            own_markers, own_deciders, own_options = row.readouts()
            seen = [*(segment for state in (*others, index) for segment in states[state]), len(segments)]
            whole = request.structures[number] if request.structures and not others else None
            own = whole and whole[-len(row) :]
            mask = tensor([np.where(row.visible(), np.float32(0), HIDDEN)])
            rows.append(Group(len(row), seen, mask, relations(own, whole)))
            row_markers.append(rows[-1].only(indexes([own_markers])))
            traits.append(own.traits() if own else np.zeros((len(row), TRAITS), np.float32))
            segments.append(row)
            markers.append(own_markers + tokens_before)
            deciders.append(own_deciders + markers_before)
            options.append(own_options + markers_before)
            tokens_before += len(row)
            markers_before += len(own_markers)
    first_options = np.cumsum([0, *(count for request in requests for count in request.option_counts)])[:-1]
    return EncoderBatch(
        ids=indexes([s.ids for s in segments]),
        kinds=indexes([s.kinds for s in segments]),
        positions=indexes([s.positions for s in segments]),
        traits=tensor(traits),
        sizes=[len(s) for s in segments],
        blocks=blocks,
        rows=rows,
        row_markers=row_markers,
        markers=indexes(markers),
        deciders=indexes(deciders),
        options=indexes(options),
        questions=indexes([np.concatenate(deciders)[first_options]]),
    )
