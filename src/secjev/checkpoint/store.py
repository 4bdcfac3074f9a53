"""Checkpoints on disk: a folder of JSON and safetensors files, listed with their checksums."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.numpy

from secjev.checkpoint.format import Architecture, Checkpoint, TrainedTask, stored_precision
from secjev.files import new_folder
from secjev.protocol.errors import CheckpointError

FORMAT = "secjev-checkpoint"
VERSION = 3  # earlier versions lack some fields, whose defaults describe them
MANIFEST = "manifest.json"
_CONFIG, _TOKENIZER, _WEIGHTS = _PARTS = ("config.json", "tokenizer.json", "weights.safetensors")


def read_checkpoint(folder: Path) -> Checkpoint:
    """Read a checkpoint whole, or raise a `CheckpointError` that names the part at fault."""
    checksums = _checksums(folder)
    parts = {name: _read(folder / name) for name in _PARTS}
    for name, content in parts.items():
        if hashlib.sha256(content).hexdigest() != checksums[name]:
            raise CheckpointError(f"{folder / name} is damaged: its checksum is not the one in {MANIFEST}")
    try:
        config = json.loads(parts[_CONFIG])
        config["architecture"] = Architecture(**config["architecture"])
        config["tasks"] = {name: TrainedTask(**task) for name, task in config["tasks"].items()}
        weights = safetensors.numpy.load(parts[_WEIGHTS])
        checkpoint = Checkpoint(**config, tokenizer_json=parts[_TOKENIZER].decode(), weights=weights)
    except (ValueError, TypeError, KeyError, safetensors.SafetensorError) as error:
        raise CheckpointError(f"{folder} is not a valid checkpoint: {error!r}") from None
    for name, shape in checkpoint.shapes().items():
        if name not in weights or weights[name].shape != shape:
            raise CheckpointError(f"{folder / _WEIGHTS} lacks the tensor {name} of shape {shape}")
    return checkpoint


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CheckpointError(f"the checkpoint part {path} can't be read: {error.strerror}") from None


def _checksums(folder: Path) -> dict[str, str]:
    try:
        manifest = json.loads(_read(folder / MANIFEST))
        if manifest["format"] != FORMAT or manifest["version"] not in range(1, VERSION + 1):
            raise CheckpointError(
                f"{folder} has the format {manifest['format']!r}, version {manifest['version']!r}; "
                f"this secjev reads {FORMAT!r}, up to version {VERSION}"
            )
        return {name: manifest["sha256"][name] for name in _PARTS}
    except (ValueError, TypeError, KeyError) as error:
        raise CheckpointError(f"{folder / MANIFEST} is damaged: {error!r}") from None


def write_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """Create `folder`. It appears whole or not at all."""
    config = {
        "name": checkpoint.name,
        "released": checkpoint.released,
        "architecture": asdict(checkpoint.architecture),
        "temperature": checkpoint.temperature,
        "general_temperatures": checkpoint.general_temperatures,
        "training": checkpoint.training,
        "probes": checkpoint.probes,
        "tasks": {name: asdict(task) for name, task in checkpoint.tasks.items()},
    }
    parts = {
        _CONFIG: _json(config),
        _TOKENIZER: checkpoint.tokenizer_json.encode(),
        _WEIGHTS: safetensors.numpy.save(stored_precision(checkpoint.weights)),
    }
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()}
    parts[MANIFEST] = _json({"format": FORMAT, "version": VERSION, "sha256": checksums})
    with new_folder(folder) as draft:
        for name, content in parts.items():
            (draft / name).write_bytes(content)


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode()
