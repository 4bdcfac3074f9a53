"""lookout's gate and reader. Attribute names are the checkpoint's tensor names."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.checkpoint.format import Architecture, Weights
from secjev.checkpoint.lookout import KERNEL, READER_ROWS, Convolutions
from secjev.encoding.pieces import START, Ids
from secjev.network.tagger import TaggerModel

_WORD_DROPOUT = 0.08  # the gate must fire on attacks that it has not seen, so it may not lean on single words


class _Branch(nn.Module):
    def __init__(self, sizes: Convolutions) -> None:
        super().__init__()
        width = sizes.width
        self.first, self.last = nn.Conv1d(sizes.inputs, width, 1), nn.Conv1d(width, sizes.outputs, 1)
        self.steps = nn.ModuleList(nn.Conv1d(width, width, KERNEL, padding=d, dilation=d) for d in sizes.dilations)

    def forward(self, vectors: Tensor, present: Tensor) -> Tensor:
        """[token, channel] to [token, row]. Plain products take any length, where convolutions compile for each."""
        hidden = functional.linear(vectors, self.first.weight[..., 0], self.first.bias) * present
        for step in self.steps:
            assert isinstance(step, nn.Conv1d)
            gap = step.dilation[0]
            padded = functional.pad(hidden, (0, 0, gap, gap))
            around = torch.cat([padded[: -2 * gap], hidden, padded[2 * gap :]], 1)
            hidden = hidden + functional.linear(around, step.weight.mT.flatten(1), step.bias).relu() * present
        return functional.linear(hidden, self.last.weight[..., 0], self.last.bias)


class _Gate(nn.Module):
    def __init__(self, vocabulary: int, branches: dict[str, Convolutions]) -> None:
        super().__init__()
        self.meaning, self.language = _Branch(branches["meaning"]), _Branch(branches["language"])
        self.language_words = nn.Embedding(vocabulary, branches["language"].inputs)
        nn.init.normal_(self.language_words.weight, std=0.02)


class LookoutModel(TaggerModel):
    """Gives each token of each window its logits: the gate's rows, or the reader's."""

    def __init__(self, architecture: Architecture, gate: dict[str, Convolutions], weights: Weights) -> None:
        super().__init__(architecture, len(READER_ROWS))
        self.gate = _Gate(architecture.vocabulary, gate)
        self._gap = max(dilation for branch in gate.values() for dilation in branch.dilations)
        self.load(weights)

    def forward(self, texts: Sequence[Ids], part: str = "reader") -> list[Tensor]:
        if part == "gate":
            return self._gated(texts)
        return [logits[1:] for logits in super().forward([np.insert(window, 0, START) for window in texts])]

    def _gated(self, windows: Sequence[Ids]) -> list[Tensor]:
        """The windows lie end to end, with gaps of zeros that no convolution reaches across."""
        gap = np.full(self._gap, -1)
        ids = self._tensor([part for window in windows for part in (window, gap)])
        present, ids = (ids >= 0)[:, None].float(), ids.clamp(0)
        vectors = self.words[ids] * self.word_scales[ids]
        if self.training:
            vectors *= torch.rand_like(present) > _WORD_DROPOUT
        parts = self.gate.meaning(vectors, present), self.gate.language(self.gate.language_words(ids), present)
        return list(torch.cat(parts, 1).split([size for window in windows for size in (len(window), self._gap)])[::2])
