"""The encoder and its pointer head. Attribute names are the checkpoint's tensor names."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.checkpoint.format import RANGES, WORD_SCALES, WORDS, Architecture, Checkpoint, Weights
from secjev.encoding.layout import KINDS, POSITIONS
from secjev.network.batch import Batch, Group


class Layer(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.width
        self.heads = architecture.heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.mix = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, architecture.norm_epsilon)
        self.up = nn.Linear(width, architecture.inner_width)
        self.down = nn.Linear(architecture.inner_width, width)
        self.output_norm = nn.LayerNorm(width, architecture.norm_epsilon)
        for name in RANGES:
            self.register_buffer(name, torch.empty(width))

    def forward(self, hidden: Tensor, groups: Sequence[Group], context: Tensor, sizes: list[int]) -> Tensor:
        """The next values of the tokens in `hidden`. They attend to segments of `context`, which has all tokens."""
        memory = self.key_value(context).split(sizes)
        attended = []
        for group, queries in zip(groups, self.query(hidden).split([g.size for g in groups]), strict=True):
            seen = [memory[segment] for segment in group.segments]
            attended.append(self._attend(queries, seen[0] if len(seen) == 1 else torch.cat(seen), group.visible))
        hidden = self.attention_norm(hidden + self.mix(torch.cat(attended)))
        output: Tensor = self.output_norm(hidden + self.down(functional.gelu(self.up(hidden))))
        return output

    def _attend(self, queries: Tensor, memory: Tensor, visible: Tensor | None) -> Tensor:
        # Plain products on contiguous [head, token, head width] tensors: with heads this narrow, they train
        # twice as fast on a CPU as the fused kernel does.
        q = queries.view(len(queries), self.heads, -1).transpose(0, 1).contiguous()
        k, v = memory.view(len(memory), 2, self.heads, -1).permute(1, 2, 0, 3).contiguous()
        scores = (q * q.shape[-1] ** -0.5) @ k.transpose(1, 2)
        if visible is not None:
            scores = scores.masked_fill(~visible, -torch.inf)
        attended: Tensor = scores.softmax(-1, dtype=v.dtype) @ v
        return attended.transpose(0, 1).reshape(queries.shape)


class PointerModel(nn.Module):
    """Gives each option a logit: its marker's key against its question's decide marker's query."""

    words: Tensor
    word_scales: Tensor

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        architecture = checkpoint.architecture
        width = architecture.width
        self._state_layers = architecture.state_layers
        self.register_buffer(WORDS, torch.empty(architecture.vocabulary, width, dtype=torch.int8))
        self.register_buffer(WORD_SCALES, torch.empty(architecture.vocabulary, 1))
        self.positions = nn.Embedding(POSITIONS, width)
        self.kinds = nn.Embedding(KINDS, width)
        self.embedding_norm = nn.LayerNorm(width, architecture.norm_epsilon)
        self.layers = nn.ModuleList(Layer(architecture) for _ in range(architecture.layers))
        self.pointer_query = nn.Linear(width, architecture.pointer_width)
        self.pointer_key = nn.Linear(width, architecture.pointer_width)
        self.load_state_dict({name: torch.tensor(array) for name, array in checkpoint.weights.items()})

    def forward(self, batch: Batch) -> Tensor:
        """The logits of all options of all questions, end to end."""
        words = self.words[batch.ids] * self.word_scales[batch.ids]
        hidden = self.embedding_norm(words + self.positions(batch.positions) + self.kinds(batch.kinds))
        state_tokens = sum(block.size for block in batch.blocks)
        for index, layer in enumerate(self.layers):
            if index < self._state_layers:
                hidden = layer(hidden, batch.blocks + batch.rows, hidden, batch.sizes)
            elif index < len(self.layers) - 1:
                rows = layer(hidden[state_tokens:], batch.rows, hidden, batch.sizes)
                hidden = torch.cat([hidden[:state_tokens], rows])
            else:  # only the markers are read after the last layer
                hidden = layer(hidden[batch.markers], batch.row_markers, hidden, batch.sizes)
        with torch.autocast(hidden.device.type, enabled=False):
            hidden = hidden.float()
            queries: Tensor = self.pointer_query(hidden)[batch.deciders]
            keys: Tensor = self.pointer_key(hidden)[batch.options]
            logits: Tensor = (queries * keys).sum(-1) * keys.shape[-1] ** -0.5
        return logits

    def weights(self) -> Weights:
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.state_dict().items()}
