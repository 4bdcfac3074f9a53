"""Checkpoints in Kev's layout: a LoRA adapter, `head.pt` and a tokenizer, on a base that is kept elsewhere."""

import json
import math
import pickle
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError
from safetensors import SafetensorError
from torch import Tensor

from secjev.checkpoint.base import Base, find_base
from secjev.checkpoint.decoder import HEAD_FILE, Card, head_shapes, is_secjev_release
from secjev.checkpoint.format import TrainedTask
from secjev.checkpoint.hub import is_hub_id
from secjev.encoding.causal import KEV_MARKERS, CausalEncoder, Interface
from secjev.files import new_folder
from secjev.protocol.errors import CheckpointError
from secjev.protocol.request import problems_of

_ADAPTER_CONFIG, _ADAPTER, _TOKENIZER = "adapter_config.json", "adapter_model.safetensors", "tokenizer.json"
_PREFIX = "base_model.model."
# Kev's code would load a model with another head or other markers, and answer nonsense. This value makes it refuse.
_ONLY_HERE = "lora+secjev"
_OTHER_ADAPTERS = (
    "use_dora", "rank_pattern", "alpha_pattern", "lora_bias", "fan_in_fan_out", "modules_to_save",
    "trainable_token_indices", "layer_replication", "alora_invocation_tokens",
)  # fmt: skip


class Notes(BaseModel):
    """What this project's trainer adds to `head.pt`, under the key `secjev`."""

    version: Literal[1] = 1
    name: str | None = None
    released: str | None = None
    interface: Interface = "pointer"
    markers: list[str] = Field(default=list(KEV_MARKERS), min_length=len(KEV_MARKERS), max_length=len(KEV_MARKERS))
    tasks: dict[str, TrainedTask] = {}
    base_fingerprint: str | None = None
    training: dict[str, Any] = {}  # a record for people


class _Head(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)

    head: dict[str, Tensor] = Field(min_length=1)
    base: str
    base_revision: str | None = None
    temperature: PositiveFloat = 1.0
    weights: Literal["lora", "full", "lora+secjev"] = "lora"
    option_isolation: Literal[False] = False
    special_embeddings: Literal[False] = False
    secjev: Notes | None = None


class _AdapterConfig(BaseModel):
    model_config = ConfigDict(extra="allow")

    peft_type: Literal["LORA"]
    r: PositiveInt
    lora_alpha: PositiveFloat
    use_rslora: bool = False


@dataclass(frozen=True)
class Adapter:
    tensors: dict[str, Tensor] = field(default_factory=dict)  # `MODULE.lora_A.weight` and `MODULE.lora_B.weight`
    rank: int = 1
    alpha: float = 1.0

    @property
    def modules(self) -> list[str]:
        return sorted({name.partition(".lora_")[0] for name in self.tensors})

    def factors(self, module: str) -> tuple[Tensor, Tensor]:
        return self.tensors[f"{module}.lora_B.weight"], self.tensors[f"{module}.lora_A.weight"]


@dataclass(frozen=True)
class KevCheckpoint:
    card: Card
    base: str  # a folder, or a Hub id with an optional `@revision`
    adapter: Adapter
    base_fingerprint: str | None = None
    training: dict[str, Any] = field(default_factory=dict)

    def open_base(self, other: str | None) -> Base:
        """The checkpoint's base, or the user's copy of it. One that can't be the same is refused."""
        names = [name.partition("@")[0].rpartition("/")[2].lower() for name in (self.base, other or self.base)]
        if other and is_hub_id(other) and is_hub_id(self.base) and names[0] != names[1]:
            raise CheckpointError(f"{other} is the wrong base: {self.card.name} was trained on {self.base}")
        base = Base(find_base(other or self.base))
        if fault := self._misfit(base):
            raise CheckpointError(f"{base.folder} is the wrong base: {fault}. {self.card.name} needs {self.base}")
        return base

    def _misfit(self, base: Base) -> str | None:
        backbone, card = base.backbone, self.card
        shapes, head = backbone.shapes(), {name: array.shape for name, array in card.head.items()}
        if head != head_shapes(card.interface, backbone.width, next(iter(head.values()))[0]):
            return f"its width of {backbone.width} doesn't fit the head"
        for module in self.adapter.modules:
            up, down = self.adapter.factors(module)
            if shapes.get(f"{module}.weight") != (len(up), down.shape[1]):
                return f"it has no {module} of the adapter's shape"
        layers = {module.split(".")[1] for module in self.adapter.modules}
        if layers and len(layers) != len(backbone.recurrent):
            return f"it has {len(backbone.recurrent)} layers, and the adapter {len(layers)}"
        if CausalEncoder(card.tokenizer_json, card.markers, card.interface).vocabulary > backbone.vocabulary:
            return "it has fewer tokens than the tokenizer"
        if self.base_fingerprint not in (None, base.fingerprint()):
            return "its weights are not those that the adapter was trained on"
        return None

    def merged(self, base: Base, name: str) -> Tensor:
        """One of the base's tensors. One that the adapter changes is in fp32."""
        tensor, module = base.tensor(name), name.removesuffix(".weight")
        if f"{module}.lora_A.weight" not in self.adapter.tensors:
            return tensor
        return torch.addmm(tensor.float(), *self.adapter.factors(module), alpha=self.adapter.alpha / self.adapter.rank)


def read_kev(folder: Path) -> KevCheckpoint:
    path = folder / HEAD_FILE
    head = _read_head(path)
    notes, full = head.secjev or Notes(), head.weights == "full"
    card = Card(
        name=notes.name or folder.resolve().name,
        released=notes.released or date.fromtimestamp(path.stat().st_mtime).isoformat(),
        tokenizer_json=read_tokenizer(folder),
        head={name: tensor.detach().float().numpy() for name, tensor in head.head.items()},
        temperature=head.temperature,
        interface=notes.interface,
        markers=notes.markers,
        tasks=notes.tasks,
        all_packs=head.secjev is None and is_secjev_release(folder),
    )
    base = f"{head.base}@{head.base_revision}" if head.base_revision and is_hub_id(head.base) else head.base
    if full or (folder.parent / base / "config.json").exists():
        base = str(folder if full else folder.parent / base)
    adapter = Adapter() if full else _read_adapter(folder)
    return KevCheckpoint(card, base, adapter, notes.base_fingerprint, notes.training)


def read_tokenizer(folder: Path) -> str:
    try:
        return (folder / _TOKENIZER).read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        raise CheckpointError(f"{folder / _TOKENIZER} can't be read: {error}") from None


def _read_head(path: Path) -> _Head:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise CheckpointError(f"{path} is refused: it holds code or objects, or is no PyTorch file") from None
    except Exception as error:  # the unpickler lets any class of error out of a damaged file
        raise CheckpointError(f"{path} is damaged: {error!r}") from None
    try:
        return _Head.model_validate(content)
    except ValidationError as error:
        raise CheckpointError(f"{path} can't be used: {'; '.join(map(str, problems_of(error)))}") from None


def _read_adapter(folder: Path) -> Adapter:
    try:
        config = _AdapterConfig.model_validate_json((folder / _ADAPTER_CONFIG).read_bytes())
        stored = safetensors.torch.load_file(folder / _ADAPTER)
    except ValidationError as error:
        problems = "; ".join(map(str, problems_of(error)))
        raise CheckpointError(f"{folder / _ADAPTER_CONFIG} can't be used: {problems}") from None
    except (OSError, SafetensorError) as error:
        raise CheckpointError(f"{folder / _ADAPTER} or its config can't be read: {error}") from None
    if other := [key for key in _OTHER_ADAPTERS if getattr(config, key, None)]:
        raise CheckpointError(f"{folder / _ADAPTER_CONFIG} sets {other[0]}; secjev reads plain LoRA only")
    tensors = {name.removeprefix(_PREFIX): tensor.float() for name, tensor in stored.items()}
    adapter = Adapter(tensors, config.r, config.lora_alpha * (math.sqrt(config.r) if config.use_rslora else 1))
    for module in adapter.modules:
        up, down = (tensors.get(f"{module}.lora_{side}.weight", torch.empty(0)).shape for side in "BA")
        if not module.startswith("layers.") or (up[1:], down[:-1]) != ((config.r,), (config.r,)):
            raise CheckpointError(f"{folder / _ADAPTER} has {module}, which is no LoRA pair of rank {config.r}")
    if not tensors or len(tensors) != 2 * len(adapter.modules):
        raise CheckpointError(f"{folder / _ADAPTER} must hold LoRA pairs, and nothing else")
    return adapter


def write_kev(checkpoint: KevCheckpoint, folder: Path, dropout: float) -> None:
    """Create `folder`. It appears whole or not at all."""
    card, adapter = checkpoint.card, checkpoint.adapter
    base, _, revision = checkpoint.base.partition("@") if is_hub_id(checkpoint.base) else (checkpoint.base, "", "")
    notes = {key: value for key, value in asdict(card).items() if key in Notes.model_fields}
    notes |= {"base_fingerprint": checkpoint.base_fingerprint, "training": checkpoint.training}
    head = {
        "head": {name: torch.from_numpy(array) for name, array in card.head.items()},
        "temperature": card.temperature,
        "base": base,
        "base_revision": revision or None,
        "lora": adapter.rank,
        "head_dim": len(next(iter(card.head.values()))),
        "weights": "lora" if (card.interface, tuple(card.markers)) == ("pointer", KEV_MARKERS) else _ONLY_HERE,
        "args": {"lora_targets": "all"},
        "secjev": json.loads(Notes(**notes).model_dump_json()),
    }
    config = {
        "peft_type": "LORA",
        "task_type": "FEATURE_EXTRACTION",
        "base_model_name_or_path": base,
        "revision": revision or None,
        "r": adapter.rank,
        "lora_alpha": adapter.alpha,
        "lora_dropout": dropout,
        "bias": "none",
        "target_modules": sorted({module.rpartition(".")[2] for module in adapter.modules}),
    }
    with new_folder(folder) as draft:
        torch.save(head, draft / HEAD_FILE)
        (draft / _ADAPTER).write_bytes(safetensors.torch.save({_PREFIX + n: t for n, t in adapter.tensors.items()}))
        (draft / _ADAPTER_CONFIG).write_text(json.dumps(config, indent=1), encoding="utf-8")
        (draft / _TOKENIZER).write_text(card.tokenizer_json, encoding="utf-8")
        (draft / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}', encoding="utf-8")
