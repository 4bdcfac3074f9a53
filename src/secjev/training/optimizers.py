"""Optimisers and their schedule."""

import math
from collections import defaultdict

import torch

from secjev.training.recipe import Schedule
from secjev.training.resume import Optimizers

# Multiples of the recipe's rate. The first two have far to go; a full step of the others moves every logit at once.
_SPEEDS = {"relations": 40.0, "probes": 8.0, "pointer_query": 0.3, "pointer_key": 0.3}


def make_optimizers(network: torch.nn.Module, recipe: Schedule) -> Optimizers:
    """AdamW for everything, or Muon for the layers' matrices: it learns counting and matching in fewer steps."""
    matrices: list[torch.Tensor] = []
    others: dict[float, list[torch.Tensor]] = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            speed = math.prod(_SPEEDS.get(part, 1.0) for part in name.split("."))
            for_muon = recipe.optimizer == "muon" and name.startswith("layers.") and parameter.ndim == 2 and speed == 1
            (matrices if for_muon else others[speed]).append(parameter)
    decay = recipe.weight_decay
    groups = [{"params": own, "speed": speed, "weight_decay": decay / speed} for speed, own in others.items()]
    optimizers: dict[str, torch.optim.Optimizer] = {"adamw": torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)}
    if matrices:
        optimizers["muon"] = torch.optim.Muon(
            matrices, weight_decay=decay, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"
        )
    return optimizers


def take_step(optimizers: Optimizers, recipe: Schedule, step: int, steps: int) -> None:
    """The rate warms up linearly, then falls along a cosine to `final_rate` of its peak."""
    warm, final = round(recipe.warmup * steps), recipe.final_rate
    if step < warm:
        factor = (step + 1) / warm
    else:
        factor = final + (1 - final) * (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2
    for optimizer in optimizers.values():
        for group in optimizer.param_groups:
            group["lr"] = recipe.learning_rate * factor * group.get("speed", 1)
        optimizer.step()
        optimizer.zero_grad()
