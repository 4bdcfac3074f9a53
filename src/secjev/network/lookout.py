"""lookout's gate and reader. Attribute names are the checkpoint's tensor names."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.checkpoint.format import PACKED_SCALES, WORD_SCALES, WORDS, Architecture, Weights, packed, unpacked
from secjev.checkpoint.lookout import KERNEL, READER_ROWS, Convolutions
from secjev.encoding.layout import POSITIONS
from secjev.encoding.pieces import START, Ids
from secjev.network.batch import Group
from secjev.network.pointer import Layer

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


class LookoutModel(nn.Module):
    """Gives each token of each window its logits: the gate's rows, or the reader's."""

    words: Tensor
    word_scales: Tensor

    def __init__(self, architecture: Architecture, gate: dict[str, Convolutions], weights: Weights) -> None:
        """What `weights` lacks starts at random."""
        super().__init__()
        width = architecture.width
        self.register_buffer(WORDS, torch.empty(architecture.vocabulary, width, dtype=torch.int8))
        self.register_buffer(WORD_SCALES, torch.empty(architecture.vocabulary, 1))
        self.gate = _Gate(architecture.vocabulary, gate)
        self.positions = nn.Embedding(POSITIONS, width)
        self.embedding_norm = nn.LayerNorm(width, architecture.norm_epsilon)
        self.layers = nn.ModuleList(Layer(architecture) for _ in range(architecture.layers))
        self.probes = nn.ModuleDict({"signals": nn.Linear(width, len(READER_ROWS))})
        self._gap = max(dilation for branch in gate.values() for dilation in branch.dilations)
        names = (name for name in weights if not name.endswith(PACKED_SCALES))
        self.load_state_dict({name: torch.from_numpy(unpacked(weights, name)) for name in names}, strict=False)

    def forward(self, windows: Sequence[Ids], part: str) -> list[Tensor]:
        return self._gated(windows) if part == "gate" else self._read(windows)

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

    def _read(self, windows: Sequence[Ids]) -> list[Tensor]:
        sizes = [len(window) + 1 for window in windows]
        ids = self._tensor([part for window in windows for part in (np.array([START]), window)])
        embedded = self.words[ids] * self.word_scales[ids] + self.positions(self._tensor(list(map(np.arange, sizes))))
        hidden, groups = self.embedding_norm(embedded), [Group(size, [index]) for index, size in enumerate(sizes)]
        for layer in self.layers:
            hidden = layer(hidden, groups, hidden, sizes)
        return [logits[1:] for logits in self.probes["signals"](hidden).float().split(sizes)]

    def _tensor(self, parts: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(parts, dtype=np.int64)).to(self.words.device)

    def weights(self) -> Weights:
        """The reader's matrices are packed, so that the wheel has room for both models."""
        weights: Weights = {}
        for name, tensor in self.state_dict().items():
            array = tensor.detach().cpu().numpy().copy()
            weights |= packed(name, array) if name.startswith("layers.") and array.ndim == 2 else {name: array}
        return weights
