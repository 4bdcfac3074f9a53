"""Optimisers and their schedule."""

import math
from collections import defaultdict

import torch

from secjev.training.recipe import Schedule
from secjev.training.resume import Optimizers

# Multiples of the recipe's rate. The first two have far to go; a full step of the others moves every logit at once.
_SPEEDS = {"relations": 40.0, "probes": 8.0, "pointer_query": 0.3, "pointer_key": 0.3}


class _MuonInFp32(torch.optim.Muon):
    """PyTorch's step always multiplies in bf16, which takes 30 times as long on a CPU without instructions for it."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (a, b, c), rate, momentum = group["ns_coefficients"], group["lr"], group["momentum"]
            for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
                past = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                update = matrix.grad.lerp(past.lerp_(matrix.grad, 1 - momentum), momentum)
                is_tall = len(matrix) > matrix.shape[1]
                update = (update.T if is_tall else update) / update.norm().clamp(min=group["eps"])
                for _ in range(group["ns_steps"]):
                    gram = update @ update.T
                    update = a * update + (b * gram + c * gram @ gram) @ update
                matrix.mul_(1 - rate * group["weight_decay"])
                matrix.add_(update.T if is_tall else update, alpha=-rate * 0.2 * math.sqrt(max(matrix.shape)))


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
        is_fast = matrices[0].is_cuda or torch.cpu._is_avx512_bf16_supported()
        muon = torch.optim.Muon if is_fast else _MuonInFp32
        optimizers["muon"] = muon(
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
