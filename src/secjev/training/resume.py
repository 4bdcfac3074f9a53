"""The state of a run in progress: one safetensors file, replaced atomically."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from secjev.files import replaced_file
from secjev.protocol.errors import CheckpointError

_VERSION = 3

Optimizers = Mapping[str, torch.optim.Optimizer]


@dataclass
class Progress:
    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry per development evaluation
    best: dict[str, Tensor] = field(default_factory=dict)  # the trained tensors at the best of them


def trained_tensors(model: nn.Module) -> dict[str, Tensor]:
    return {name: p.detach().cpu().clone() for name, p in model.named_parameters() if p.requires_grad}


@dataclass(frozen=True)
class ResumeFile:
    path: Path
    fingerprint: str  # of the recipe and the data

    def save(self, progress: Progress, model: nn.Module, optimizers: Optimizers) -> None:
        groups = {"model": trained_tensors(model), "best": progress.best}
        for kind, optimizer in optimizers.items():
            groups |= {f"{kind}.{index}": state for index, state in optimizer.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": t for group, named in groups.items() for name, t in named.items()}
        notes = {name: value for name, value in vars(progress).items() if name != "best"}
        metadata = {"version": str(_VERSION), "fingerprint": self.fingerprint, "progress": json.dumps(notes)}
        with replaced_file(self.path) as draft:
            save_file(tensors, draft, metadata)

    def restore(self, model: nn.Module, optimizers: Optimizers) -> Progress:
        """Load the saved state into `model` and `optimizers`; without one, start afresh."""
        if not self.path.exists():
            return Progress()
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise CheckpointError(f"{self.path} is damaged ({error}): remove it to start again") from None
        if (metadata.get("version"), metadata.get("fingerprint")) != (str(_VERSION), self.fingerprint):
            raise CheckpointError(
                f"{self.path} is an unfinished run of another recipe or other data: "
                "restore those to resume it, or remove it to start again"
            )
        model.load_state_dict(groups.pop("model"), strict=False)
        for kind, optimizer in optimizers.items():
            moments = {int(g.partition(".")[2]): state for g, state in groups.items() if g.startswith(f"{kind}.")}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        return Progress(**json.loads(metadata["progress"]), best=groups.get("best", {}))
