"""Encoded requests laid end to end, with no padding: first every state block, then every question row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from secjev.encoding.encoder import Encoded
from secjev.encoding.layout import Indexes, Tokens


class Group(NamedTuple):
    """Tokens that attend to the same segments."""

    size: int
    segments: Sequence[int]
    visible: Tensor | None  # [token, token of those segments]; None when all are


@dataclass(frozen=True)
class Batch:
    ids: Tensor
    kinds: Tensor
    positions: Tensor
    sizes: list[int]  # of every segment, block or row, in order
    blocks: list[Group]
    rows: list[Group]
    row_markers: list[Group]  # of each row, only its markers
    markers: Tensor  # indexes into the batch's tokens
    deciders: Tensor  # for each option, its decide marker's index in `markers`
    options: Tensor  # for each option, its own marker's index in `markers`


def collate(requests: Sequence[Encoded], device: torch.device) -> Batch:
    def tensor(arrays: Sequence[Indexes]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(device, torch.long)

    segments: list[Tokens] = [block for request in requests for block in request.blocks]
    blocks = [Group(len(block), [index], None) for index, block in enumerate(segments)]
    rows, row_markers, markers, deciders, options = [], [], [], [], []
    tokens_before, markers_before, blocks_before = sum(map(len, segments)), 0, 0
    for request in requests:
        state = range(blocks_before, blocks_before + len(request.blocks))
        blocks_before = state.stop
        for row in request.rows:
            own_markers, own_deciders, own_options = row.readouts()
            mask = np.pad(row.visible(), ((0, 0), (sum(map(len, request.blocks)), 0)), constant_values=True)
            seen, visible = [*state, len(segments)], torch.from_numpy(mask).to(device)
            rows.append(Group(len(row), seen, visible))
            row_markers.append(Group(len(own_markers), seen, visible[tensor([own_markers])]))
            segments.append(row)
            markers.append(own_markers + tokens_before)
            deciders.append(own_deciders + markers_before)
            options.append(own_options + markers_before)
            tokens_before += len(row)
            markers_before += len(own_markers)
    return Batch(
        ids=tensor([s.ids for s in segments]),
        kinds=tensor([s.kinds for s in segments]),
        positions=tensor([s.positions for s in segments]),
        sizes=[len(s) for s in segments],
        blocks=blocks,
        rows=rows,
        row_markers=row_markers,
        markers=tensor(markers),
        deciders=tensor(deciders),
        options=tensor(options),
    )
