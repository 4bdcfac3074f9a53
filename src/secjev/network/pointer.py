"""The encoder and its pointer head. Attribute names are the checkpoint's tensor names."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.checkpoint.format import HINTS, MARKS, RANGES, TASKS, WORD_SCALES, WORDS, Architecture, Checkpoint, Weights
from secjev.encoding.layout import KINDS, POSITIONS
from secjev.encoding.structure import RELATIONS, TRAITS
from secjev.network.attention import attend
from secjev.network.batch import EncoderBatch, Group


class Logits(NamedTuple):
    logits: Tensor  # of all options of all questions, end to end
    probes: dict[str, Tensor]  # [state token or question, row]


class Layer(nn.Module):
    def __init__(self, architecture: Architecture, related: bool = False) -> None:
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
        self.relations = nn.Parameter(torch.empty(self.heads, len(RELATIONS))) if related else None
        for name in RANGES:
            self.register_buffer(name, torch.empty(width))

    def forward(self, hidden: Tensor, groups: Sequence[Group], context: Tensor, sizes: list[int]) -> Tensor:
        """The next values of the tokens in `hidden`. They attend to segments of `context`, which has all tokens."""
        queries = self.query(hidden).unflatten(1, (self.heads, -1))
        memory = self.key_value(context).unflatten(1, (2, self.heads, -1))
        attended = attend(queries, memory, self.relations, groups, sizes).flatten(1)
        hidden = self.attention_norm(hidden + self.mix(attended))
        output: Tensor = self.output_norm(hidden + self.down(functional.gelu(self.up(hidden))))
        return output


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
        self.traits = nn.Parameter(torch.empty(TRAITS, width))
        self.embedding_norm = nn.LayerNorm(width, architecture.norm_epsilon)
        self.layers = nn.ModuleList(Layer(architecture, related=True) for _ in range(architecture.layers))
        self.pointer_query = nn.Linear(width, architecture.pointer_width)
        self.pointer_key = nn.Linear(width, architecture.pointer_width)
        self.probes = nn.ModuleDict({name: nn.Linear(width, len(rows)) for name, rows in checkpoint.probes.items()})
        self.load_state_dict({name: torch.tensor(array) for name, array in checkpoint.weights.items()})

    def forward(self, batch: EncoderBatch) -> Logits:
        embedded = self.words[batch.ids] * self.word_scales[batch.ids]
        embedded = embedded + self.positions(batch.positions) + self.kinds(batch.kinds) + batch.traits @ self.traits
        hidden, device = self.embedding_norm(embedded), embedded.device.type
        if torch.is_autocast_enabled(device):  # else every sum and norm would convert its tokens twice
            hidden = hidden.to(torch.get_autocast_dtype(device))
        state_tokens = sum(block.size for block in batch.blocks)
        *layers, last = self.layers
        for index, layer in enumerate(layers):
            if index < self._state_layers:
                hidden = layer(hidden, batch.blocks + batch.rows, hidden, batch.sizes)
            else:
                rows = layer(hidden[state_tokens:], batch.rows, hidden, batch.sizes)
                hidden = torch.cat([hidden[:state_tokens], rows])
        markers = hidden[batch.markers]  # only they are read after the last layer
        final = last(markers, batch.row_markers, hidden, batch.sizes).float()
        # Hints are read a layer early, so that the last layer can build on them.
        read = {MARKS: hidden[:state_tokens], HINTS: markers[batch.questions], TASKS: final[batch.questions]}
        with torch.autocast(device, enabled=False):
            queries, keys = self.pointer_query(final)[batch.deciders], self.pointer_key(final)[batch.options]
            probes = {name: probe(read[name].float()) for name, probe in self.probes.items()}
            return Logits((queries * keys).sum(-1) * keys.shape[-1] ** -0.5, probes)

    def weights(self) -> Weights:
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.state_dict().items()}
