"""A pretrained decoder in the Hugging Face layout. Its tensors are read one at a time."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from secjev.checkpoint.decoder import Backbone, Delta
from secjev.checkpoint.hub import hub_folder, is_hub_id
from secjev.protocol.errors import CheckpointError

WORDS = "embed_tokens.weight"
_KINDS = ("llama", "qwen3", "qwen3_5", "qwen3_5_text")
_PREFIXES = ("model.language_model.", "model.", "")
_REQUIRED = {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False, "use_sliding_window": False}
_FIXED_ROTATIONS = ("linear", "llama3", "yarn")  # the others change with a text's length


def find_base(base: str) -> Path:
    """The folder of a path, or of a Hub id with an optional `@revision`."""
    if (path := Path(base).expanduser()).is_dir():
        return path
    if not (is_hub_id(base) or is_hub_id(f"no-owner/{base}")):  # the oldest ids, such as BERT's, have none
        raise CheckpointError(f"the base {base!r} is neither a folder nor a Hub id: name its folder with --base")
    return hub_folder(base, read_base_config)


def read_base_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise CheckpointError(f"the base {folder} has no readable config.json: {error}") from None


class Base:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.backbone = _backbone(folder)
        self._files: dict[str, Path] = {}
        shapes: dict[str, tuple[int, ...]] = {}
        for path in sorted(folder.glob("model*.safetensors")):
            try:
                with safe_open(path, "pt") as file:
                    shapes |= {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
                    self._files |= dict.fromkeys(file.keys(), path)
            except (SafetensorError, OSError) as error:
                raise CheckpointError(f"{path} is damaged: {error}") from None
        self._prefix = next((prefix for prefix in _PREFIXES if prefix + WORDS in shapes), "")
        for name, shape in self.backbone.shapes().items():
            if shapes.get(self._prefix + name) != shape:
                raise CheckpointError(f"the base {folder} lacks {name} of shape {shape} in model*.safetensors")

    def tensor(self, name: str) -> Tensor:
        """A matrix as it is stored, anything else in fp32. A norm's weight is its whole gain."""
        tensor = self._read(self._prefix + name)
        if tensor.ndim == 2:
            return tensor
        centred = self.backbone.gated and name.endswith("norm.weight") and ".linear_attn." not in name  # Qwen3.5's
        return tensor.float() + centred

    def output_words(self) -> Tensor:
        return self._read("lm_head.weight") if "lm_head.weight" in self._files else self.tensor(WORDS)

    def fingerprint(self) -> str:
        """Tells bases of one architecture apart, from a little of each layer."""
        names = ["norm.weight", *(name for name in self.backbone.shapes() if name.endswith("up_proj.weight"))]
        samples = torch.cat([self.tensor(name).flatten()[:256].bfloat16() for name in names])
        return hashlib.sha256(samples.float().numpy().tobytes()).hexdigest()

    def _read(self, name: str) -> Tensor:
        with safe_open(self._files[name], "pt") as file:
            tensor: Tensor = file.get_tensor(name)
        if tensor.dtype not in (torch.float32, torch.bfloat16, torch.float16):
            raise CheckpointError(f"{self._files[name]} is quantised ({tensor.dtype}): secjev needs the original base")
        return tensor


def _backbone(folder: Path) -> Backbone:
    if (kind := read_base_config(folder).get("model_type")) not in _KINDS:
        raise CheckpointError(f"the base {folder} is a {kind!r} model; secjev runs Llama, Qwen3 and Qwen3.5")
    from transformers import AutoConfig

    try:
        config = AutoConfig.from_pretrained(folder).get_text_config()  # fills in defaults and older spellings
    except Exception as error:  # its validators' errors have no common class
        raise CheckpointError(f"{folder / 'config.json'} is not valid: {error}") from None
    for key, value in _REQUIRED.items():
        if getattr(config, key, value) != value:
            raise CheckpointError(f"the base {folder} has {key} = {getattr(config, key)!r}; secjev needs {value!r}")
    hybrid = kind.startswith("qwen3_5")
    sizes = ("num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim", "conv_kernel_dim")
    frequencies, scale = _frequencies(config, folder)
    return Backbone(
        vocabulary=config.vocab_size,
        width=config.hidden_size,
        inner_width=config.intermediate_size,
        recurrent=[hybrid and config.layer_types[n] == "linear_attention" for n in range(config.num_hidden_layers)],
        heads=config.num_attention_heads,
        key_heads=config.num_key_value_heads,
        head_width=config.head_dim,
        head_norms=kind != "llama",
        gated=hybrid,
        norm_epsilon=config.rms_norm_eps,
        frequencies=frequencies.tolist(),
        rotary_scale=float(scale),
        delta=Delta(*(getattr(config, f"linear_{size}") if hybrid else 0 for size in sizes)),
    )


def _frequencies(config: Any, folder: Path) -> tuple[Tensor, float]:
    rotary = config.rope_parameters
    if rotary["rope_type"] == "default":
        turned = int(config.head_dim * rotary.get("partial_rotary_factor", 1))
        return 1 / rotary["rope_theta"] ** (torch.arange(0, turned, 2) / turned), 1.0
    if rotary["rope_type"] not in _FIXED_ROTATIONS:
        raise CheckpointError(f"the base {folder} has {rotary['rope_type']!r} rotary positions, which secjev lacks")
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    result: tuple[Tensor, float] = ROPE_INIT_FUNCTIONS[rotary["rope_type"]](config)
    return result
