"""A decoder with its head, as training runs it: whole requests to logits, with gradients through the shared states."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from secjev.checkpoint.decoder import Backbone, Card, option_logits
from secjev.checkpoint.format import Weights
from secjev.encoding.causal import CausalEncoded
from secjev.encoding.packing import Packed
from secjev.network.decoder import Decoder
from secjev.network.decoder_batch import blank_memory, collate


class DecisionModel(nn.Module):
    def __init__(self, decoder: Decoder, backbone: Backbone, card: Card) -> None:
        super().__init__()
        self.decoder, self._backbone, self._interface = decoder, backbone, card.interface
        self._head_names = list(card.head)
        trained = card.interface != "answer_key"  # the keys are the base's own output embeddings
        self.head = nn.ParameterList(nn.Parameter(torch.tensor(array), trained) for array in card.head.values())

    def forward(self, requests: Sequence[CausalEncoded]) -> list[Tensor]:
        """The logits of each question of each request."""
        backbone, device = self._backbone, self.decoder.norm.weight.device
        memory = blank_memory(backbone, len(requests), device)
        packs = [Packed(0, request.state, request.rows) for request in requests]
        hidden, *_ = self.decoder(collate(backbone, packs, device), memory)
        head, logits = dict(zip(self._head_names, self.head, strict=True)), []
        with torch.autocast(device.type, enabled=False):
            for request, own in zip(requests, hidden.split([len(pack.read()) for pack in packs]), strict=True):
                together = option_logits(self._interface, head, own, request.readouts, torch.einsum)
                logits += together.split(request.option_counts)
        return logits

    def head_weights(self) -> Weights:
        return {name: own.detach().cpu().numpy().copy() for name, own in zip(self._head_names, self.head, strict=True)}
