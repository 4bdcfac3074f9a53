"""A checkpoint in Kev's layout to a converted folder. One layer is in memory at a time."""

import logging
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.checkpoint import base as bases
from secjev.checkpoint.kev import KevCheckpoint
from secjev.encoding.causal import CausalEncoded, CausalEncoder, CausalRow
from secjev.encoding.packing import Packed
from secjev.network.decoder import Layer, filled
from secjev.network.decoder_batch import blank_memory, collate
from secjev.protocol.request import validate_request
from secjev.protocol.values import parse_json
from secjev.runtime.decoder.converted import GRAPH, WEIGHTS, WORDS, Converted, OnnxBackend, write_description
from secjev.runtime.decoder.graph import ALWAYS_EXACT, GraphWriter
from secjev.runtime.decoder.passes import Reader, question_logits
from secjev.runtime.familiar import softmax
from secjev.runtime.onnx_graph import Graph
from secjev.runtime.onnx_products import Floats, Integer, plain_matrix, rotated
from secjev.terminal import progress_bar, say

_MOST_DRIFT = (0.01, 0.04)  # the mean and the largest change of a probability
_EXACT_SHARES = (0, 1 / 16, 1 / 4, 1 / 2, 1)  # of the products, worst first, that each try keeps in fp32
_SAMPLED_TOKENS = 96


def convert(checkpoint: KevCheckpoint, base: bases.Base, integer: Integer, threads: int, folder: Path) -> None:
    card, backbone = checkpoint.card, base.backbone
    words = base.tensor(bases.WORDS)
    np.save(folder / WORDS, (words.view(torch.uint16) if words.dtype == torch.bfloat16 else words.float()).numpy())
    del words
    if integer is None:
        _write_graph(checkpoint, base, None, [], folder)
        write_description(Converted(card, backbone, "fp32"), folder)
        return
    encoder = CausalEncoder(card.tokenizer_json, card.markers, card.interface)
    lines = files(__package__).joinpath("check_requests.jsonl").read_bytes().splitlines()
    requests = [encoder.encode(validate_request(parse_json(line))) for line in lines]
    expected, errors = _reference(checkpoint, base, integer, requests)
    worst = sorted(errors, key=errors.__getitem__, reverse=True)
    for share in _EXACT_SHARES:
        exact = sorted(worst[: round(share * len(worst))])
        _write_graph(checkpoint, base, integer, exact, folder)
        found = Reader(card, backbone, OnnxBackend(folder, backbone, threads), 0).logits(requests)
        changes = [
            np.abs(softmax(ours, card.temperature) - softmax(theirs, card.temperature)).max()
            for ours, theirs in zip((logits for own in found for logits in own), expected, strict=True)
        ]
        drift = [float(np.mean(changes)), float(np.max(changes))]
        say(
            f"With {len(exact)} of {len(worst)} products in fp32, the built-in requests' probabilities "
            f"move by {drift[0]:.4f} on average and {drift[1]:.4f} at most."
        )
        if all(own <= most for own, most in zip(drift, _MOST_DRIFT, strict=True)):
            break
    write_description(Converted(card, backbone, integer, exact, drift), folder)


def _write_graph(checkpoint: KevCheckpoint, base: bases.Base, integer: Integer, exact: list[str], folder: Path) -> None:
    def tensor(name: str) -> Floats:
        return checkpoint.merged(base, name).float().numpy()

    with (folder / WEIGHTS).open("wb") as file, progress_bar("Converting", len(base.backbone.recurrent)) as advance:
        graph = Graph(file)
        GraphWriter(graph, base.backbone, tensor, integer, exact).write(partial(advance, "layers"))
    (folder / GRAPH).write_bytes(graph.serialize())


@torch.no_grad()
def _reference(
    checkpoint: KevCheckpoint, base: bases.Base, integer: Integer, requests: Sequence[CausalEncoded]
) -> tuple[list[Floats], dict[str, float]]:
    """Each question's logits in fp32, by PyTorch and with no memory; and how much int8 would change each product."""
    backbone, card, errors = base.backbone, checkpoint.card, {}
    rows = [CausalRow([*r.state, *row.ids], [len(r.state) + at for at in row.read]) for r in requests for row in r.rows]
    batch, blank = collate(backbone, [Packed(0, rows=rows)], "cpu"), blank_memory(backbone, 1, "cpu")
    hidden = base.tensor(bases.WORDS)[batch.ids].float()
    logging.getLogger("transformers.integrations.hub_kernels").setLevel(logging.ERROR)  # it would advise GPU kernels

    def measure(name: str, linear: nn.Linear, inputs: tuple[Tensor], output: Tensor) -> None:
        sample = slice(None, None, max(1, output.shape[1] // _SAMPLED_TOKENS))
        rough = _rounded(inputs[0][0, sample], "int8").T @ _rounded(linear.weight, integer)
        errors[name] = float(((rough - output[0, sample]).norm(dim=1) / output[0, sample].norm(dim=1)).nanmean())

    with progress_bar("Measuring in fp32", len(backbone.recurrent)) as advance:
        for index, recurrent in enumerate(backbone.recurrent):
            prefix = f"layers.{index}"
            tensor = partial(lambda prefix, name: checkpoint.merged(base, f"{prefix}.{name}"), prefix)
            layer = filled(partial(Layer, backbone, recurrent), tensor, torch.float32, "cpu")
            for name, module in layer.named_modules(prefix=prefix):
                if isinstance(module, nn.Linear) and not name.endswith(ALWAYS_EXACT):
                    module.register_forward_hook(partial(measure, name))
            hidden, *_ = layer(hidden, batch, *blank[2 * index : 2 * index + 2])
            advance("layers")
    final = functional.rms_norm(
        hidden[0, batch.read], [backbone.width], base.tensor("norm.weight"), backbone.norm_epsilon
    )
    by_request = zip(requests, final.split([sum(len(row.read) for row in r.rows) for r in requests]), strict=True)
    return [logits for request, own in by_request for logits in question_logits(card, request, own.numpy())], errors


def _rounded(rows: Tensor, integer: Integer) -> Tensor:
    """[channel, row]."""
    values, scales = plain_matrix(rotated(rows.numpy()), integer)
    return torch.from_numpy(values * scales)
