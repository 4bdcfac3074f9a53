"""Several requests' packed tokens as the tensors of one pass. All padding is on the right."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from secjev.checkpoint.decoder import Backbone
from secjev.encoding.packing import Packed


class DecoderBatch(NamedTuple):
    ids: Tensor  # [request, token]
    cosines: Tensor  # [request, token, frequency]
    sines: Tensor
    visible: Tensor  # [request, 1, token, past token and then token]
    read: Tensor  # indexes among all tokens
    # For recurrent layers:
    state_lengths: Tensor  # by request
    taps: Tensor  # [tap, request, token]
    steps: Tensor  # [row, step]: indexes among all tokens
    owners: Tensor  # by row: its request
    places: Tensor  # [request, token]: indexes among all tokens and then all steps

    @property
    def past(self) -> int:
        """The length that each request's past keys and values must be padded to."""
        return self.visible.shape[3] - self.visible.shape[2]


def collate(
    backbone: Backbone, packs: Sequence[Packed], device: torch.device | str, padded: Callable[[int], int] = int
) -> DecoderBatch:
    """`padded` may round sizes up, so that fewer shapes occur."""
    tokens, past = padded(max(map(len, packs))), padded(max(pack.past for pack in packs))
    longest = padded(max((len(row.ids) for pack in packs for row in pack.rows), default=1))
    ids, positions = np.zeros((2, len(packs), tokens), np.int64)
    taps = np.zeros((backbone.delta.taps, *ids.shape), np.int64)
    places, steps, owners = np.arange(ids.size).reshape(ids.shape), [], list[int]()
    visible = np.zeros((len(packs), 1, tokens, past + tokens), np.bool_)
    visible[..., past] = True  # padding must see something; for the others, this is overwritten
    for index, pack in enumerate(packs):
        size, (own_steps, taken) = len(pack), pack.row_steps(longest)
        ids[index, :size], positions[index, :size] = pack.ids(), pack.positions()
        visible[index, ..., : pack.past] = True
        visible[index, 0, :size, past : past + size] = pack.visible()
        taps[:, index, :size] = pack.taps(len(taps))
        places[index, len(pack.state) : size] = ids.size + len(owners) * longest + np.flatnonzero(taken)
        steps.append(index * tokens + own_steps)
        owners += [index] * len(own_steps)
    read = np.concatenate([index * tokens + pack.read() for index, pack in enumerate(packs)])
    read = np.pad(read, (0, padded(len(read)) - len(read)))
    recurrent = np.array([len(pack.state) for pack in packs]), taps, np.concatenate(steps), np.array(owners), places
    arrays = (ids, *backbone.rotation(positions), visible, read, *recurrent)
    return DecoderBatch(*(torch.from_numpy(array).to(device) for array in arrays))


def blank_memory(backbone: Backbone, requests: int, device: torch.device | str) -> list[Tensor]:
    return [torch.zeros(part.shape, device=device).expand(requests, *part.shape) for part in backbone.blank_memory()]
