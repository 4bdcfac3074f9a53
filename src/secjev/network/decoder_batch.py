"""Several requests' packed tokens as the tensors of one pass. All padding is on the right."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from secjev.checkpoint.decoder import Backbone
from secjev.encoding.packing import Packed


class Batch(NamedTuple):
    ids: Tensor  # [request, token]
    cosines: Tensor  # [request, token, frequency]
    sines: Tensor
    visible: Tensor  # [request, 1, token, past token and then token]
    read: Tensor  # indexes among all tokens
    # For recurrent layers, which give each segment a line of its own:
    segments: Tensor  # [segment, step]: indexes among all tokens
    lengths: Tensor  # by segment
    owners: Tensor  # by segment: its request
    firsts: Tensor  # by request: its first segment
    places: Tensor  # [request, token]: indexes among all steps

    @property
    def past(self) -> int:
        """The length that each request's past keys and values must be padded to."""
        return self.visible.shape[3] - self.visible.shape[2]


def collate(
    backbone: Backbone, packs: Sequence[Packed], device: torch.device | str, padded: Callable[[int], int] = int
) -> Batch:
    """`padded` may round sizes up, so that fewer shapes occur."""
    tokens, past = padded(max(map(len, packs))), padded(max(pack.past for pack in packs))
    lengths = np.concatenate([pack.lengths for pack in packs])
    counts = [len(pack.lengths) for pack in packs]
    ids, positions, places = np.zeros((3, len(packs), tokens), np.int64)
    visible = np.zeros((len(packs), 1, tokens, past + tokens), np.bool_)
    visible[..., past] = True  # padding must see something; for the others, this is overwritten
    real = np.arange(tokens) < np.array(list(map(len, packs)))[:, None]
    for index, pack in enumerate(packs):
        ids[index, : len(pack)], positions[index, : len(pack)] = pack.ids(), pack.positions()
        visible[index, ..., : pack.past] = True
        visible[index, 0, : len(pack), past : past + len(pack)] = pack.visible()
    tables = [pack.steps(padded(int(lengths.max()))) for pack in packs]
    segments = np.concatenate([index * tokens + steps for index, (steps, _) in enumerate(tables)])
    places[real] = np.flatnonzero(np.concatenate([taken for _, taken in tables]))
    read = np.concatenate([index * tokens + pack.read() for index, pack in enumerate(packs)])
    read = np.pad(read, (0, padded(len(read)) - len(read)))
    owners, firsts = np.repeat(np.arange(len(packs)), counts), np.cumsum([0, *counts[:-1]])
    arrays = (ids, *backbone.rotation(positions), visible, read, segments, lengths, owners, firsts, places)
    return Batch(*(torch.from_numpy(array).to(device) for array in arrays))


def blank_memory(backbone: Backbone, requests: int, device: torch.device | str) -> list[Tensor]:
    return [torch.zeros(part.shape, device=device).expand(requests, *part.shape) for part in backbone.blank_memory()]
