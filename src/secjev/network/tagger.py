"""A BERT encoder with a linear read-out at every token. Attribute names are the checkpoint's tensor names."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from secjev.checkpoint.format import PACKED_SCALES, WORD_SCALES, WORDS, Architecture, Weights, packed, unpacked
from secjev.encoding.layout import POSITIONS
from secjev.encoding.pieces import Ids
from secjev.network.batch import Group
from secjev.network.pointer import Layer


class TaggerModel(nn.Module):
    words: Tensor
    word_scales: Tensor

    def __init__(self, architecture: Architecture, rows: int) -> None:
        super().__init__()
        width = architecture.width
        self.register_buffer(WORDS, torch.empty(architecture.vocabulary, width, dtype=torch.int8))
        self.register_buffer(WORD_SCALES, torch.empty(architecture.vocabulary, 1))
        self.positions = nn.Embedding(POSITIONS, width)
        self.embedding_norm = nn.LayerNorm(width, architecture.norm_epsilon)
        self.layers = nn.ModuleList(Layer(architecture) for _ in range(architecture.layers))
        self.probes = nn.ModuleDict({"signals": nn.Linear(width, rows)})

    def load(self, weights: Weights) -> None:
        """What `weights` lacks stays at random."""
        names = (name for name in weights if not name.endswith(PACKED_SCALES))
        self.load_state_dict({name: torch.from_numpy(unpacked(weights, name)) for name in names}, strict=False)

    def forward(self, texts: Sequence[Ids]) -> list[Tensor]:
        """Each text's logits, [token, row]. A text sees only itself."""
        sizes, ids = list(map(len, texts)), self._tensor(texts)
        embedded = self.words[ids] * self.word_scales[ids] + self.positions(self._tensor(list(map(np.arange, sizes))))
        hidden, groups = self.embedding_norm(embedded), [Group(size, [index]) for index, size in enumerate(sizes)]
        for layer in self.layers:
            hidden = layer(hidden, groups, hidden, sizes)
        return list(self.probes["signals"](hidden).float().split(sizes))

    def _tensor(self, parts: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(parts, dtype=np.int64)).to(self.words.device)

    def weights(self, steps: int = 127) -> Weights:
        """The layers' matrices are packed, with `steps` on each side of zero, so that the wheel has room for them."""
        weights: Weights = {}
        for name, tensor in self.state_dict().items():
            array = tensor.detach().cpu().numpy().copy()
            weights |= packed(name, array, steps) if name.startswith("layers.") and array.ndim == 2 else {name: array}
        return weights
