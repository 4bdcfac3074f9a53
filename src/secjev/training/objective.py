"""The loss, and predictions, over scenes."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from secjev.evaluation.metrics import Prediction
from secjev.network.batch import collate
from secjev.training.data import Example

_TOKENS_PER_PASS = 6_000  # bounds memory; a longer scene gets a pass of its own


def passes(examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    """Consecutive runs of examples that fit one forward pass."""
    start = tokens = 0
    for index, example in enumerate(examples):
        if tokens and tokens + example.encoded.tokens > _TOKENS_PER_PASS:
            yield examples[start:index]
            start, tokens = index, 0
        tokens += example.encoded.tokens
    if examples:
        yield examples[start:]


def _question_logits(model: nn.Module, examples: Sequence[Example]) -> Sequence[Tensor]:
    device = next(model.parameters()).device
    logits: Tensor = model(collate([example.encoded for example in examples], device))
    questions: Sequence[Tensor] = logits.split([n for e in examples for n in e.encoded.option_counts])
    return questions


def summed_scene_loss(model: nn.Module, examples: Sequence[Example]) -> Tensor:
    """Cross-entropy, averaged within each scene so that a scene with many questions counts once."""
    logits = nn.utils.rnn.pad_sequence(list(_question_logits(model, examples)), True, -torch.inf)
    right = torch.tensor([label.option for e in examples for label in e.labels], device=logits.device)
    weights = torch.tensor([1 / len(e.labels) for e in examples for _ in e.labels], device=logits.device)
    return functional.cross_entropy(logits, right, reduction="none") @ weights


@torch.no_grad()
def predict(model: nn.Module, examples: Sequence[Example]) -> list[Prediction]:
    predictions = []
    for part in passes(examples):
        labels = [label for example in part for label in example.labels]
        for logits, label in zip(_question_logits(model, part), labels, strict=True):
            predictions.append(Prediction(logits.cpu().numpy(), label))
    return predictions
