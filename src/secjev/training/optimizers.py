"""Optimisers and their schedule."""

import math

import torch

from secjev.network.pointer import PointerModel
from secjev.training.recipe import Recipe
from secjev.training.resume import Optimizers

_FINAL_RATE = 0.1


def make_optimizers(network: PointerModel, recipe: Recipe) -> Optimizers:
    """AdamW for everything, or Muon for the layers' matrices: it learns counting and matching in fewer steps."""
    matrices: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            for_muon = recipe.optimizer == "muon" and name.startswith("layers.") and parameter.ndim == 2
            (matrices if for_muon else others).append(parameter)
    decay = recipe.weight_decay
    optimizers: dict[str, torch.optim.Optimizer] = {"adamw": torch.optim.AdamW(others, weight_decay=decay, fused=True)}
    if matrices:
        optimizers["muon"] = torch.optim.Muon(
            matrices, weight_decay=decay, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"
        )
    return optimizers


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """Linear warm-up, then cosine decay to a tenth."""
    warm = round(warmup * steps)
    if step < warm:
        return (step + 1) / warm
    return _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2
