"""Checkpoints on disk: a folder of JSON and safetensors files, listed with their checksums."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import safetensors.numpy

from secjev.checkpoint.format import Checkpoint, stored_precision
from secjev.checkpoint.interpreter import Interpreter
from secjev.checkpoint.lookout import Lookout
from secjev.checkpoint.migration import migrated
from secjev.files import new_folder
from secjev.protocol.errors import CheckpointError

_Model = TypeVar("_Model", Checkpoint, Lookout, Interpreter)

FORMAT = "secjev-checkpoint"
VERSION = 4
MANIFEST = "manifest.json"
_KINDS = {Checkpoint: "pointer", Lookout: "lookout", Interpreter: "interpreter"}
_JOBS = {"pointer": "answers questions", "lookout": "only finds injections", "interpreter": "only reads wordings"}
_CONFIG, _TOKENIZER, _WEIGHTS = _PARTS = ("config.json", "tokenizer.json", "weights.safetensors")


def read_checkpoint(folder: Path) -> Checkpoint:
    """Read a pointer model whole, or raise a `CheckpointError` that names the part at fault."""
    return _read_whole(folder, Checkpoint)


def read_lookout(folder: Path) -> Lookout:
    return _read_whole(folder, Lookout)


def read_interpreter(folder: Path) -> Interpreter:
    return _read_whole(folder, Interpreter)


def is_lookout(folder: Path) -> bool:
    return bool(_manifest(folder)["kind"] == _KINDS[Lookout])


def read_config(folder: Path) -> dict[str, Any]:
    """A checkpoint's settings, without reading its weights."""
    return dict(json.loads(_checked(folder, _CONFIG)))


def _read_whole(folder: Path, model: type[_Model]) -> _Model:
    if (kind := _manifest(folder)["kind"]) != _KINDS[model]:
        raise CheckpointError(f"{folder} holds a model that {_JOBS[kind]}, not one that {_JOBS[_KINDS[model]]}")
    config, tokenizer, tensors = (_checked(folder, name) for name in _PARTS)
    try:
        settings, weights = migrated(json.loads(config), safetensors.numpy.load(tensors), _manifest(folder)["version"])
        checkpoint = model.from_config(**settings, tokenizer_json=tokenizer.decode(), weights=weights)
    except (ValueError, TypeError, KeyError, AttributeError, safetensors.SafetensorError) as error:
        raise CheckpointError(f"{folder} is not a valid checkpoint: {error!r}") from None
    for name, shape in checkpoint.shapes().items():
        if name not in weights or weights[name].shape != shape:
            raise CheckpointError(f"{folder / _WEIGHTS} lacks the tensor {name} of shape {shape}")
    return checkpoint


def _checked(folder: Path, name: str) -> bytes:
    checksum, content = _manifest(folder)["sha256"][name], _read(folder / name)
    if hashlib.sha256(content).hexdigest() != checksum:
        raise CheckpointError(f"{folder / name} is damaged: its checksum is not the one in {MANIFEST}")
    return content


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CheckpointError(f"the checkpoint part {path} can't be read: {error.strerror}") from None


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(_read(folder / MANIFEST))
        if manifest["format"] != FORMAT or manifest["version"] not in range(1, VERSION + 1):
            raise CheckpointError(
                f"{folder} has the format {manifest['format']!r}, version {manifest['version']!r}; "
                f"this secjev reads {FORMAT!r}, up to version {VERSION}"
            )
        kind = manifest.get("kind", _KINDS[Checkpoint])
        if kind not in _JOBS:
            raise CheckpointError(f"{folder} holds a model of the unknown kind {kind!r}")
        return {**manifest, "kind": kind, "sha256": {name: manifest["sha256"][name] for name in _PARTS}}
    except (ValueError, TypeError, KeyError) as error:
        raise CheckpointError(f"{folder / MANIFEST} is damaged: {error!r}") from None


def write_checkpoint(checkpoint: Checkpoint | Lookout | Interpreter, folder: Path) -> None:
    """Create `folder`. It appears whole or not at all."""
    config = asdict(replace(checkpoint, tokenizer_json="", weights={}))
    del config["tokenizer_json"], config["weights"]
    parts = {
        _CONFIG: _json(config),
        _TOKENIZER: checkpoint.tokenizer_json.encode(),
        _WEIGHTS: safetensors.numpy.save(stored_precision(checkpoint.weights)),
    }
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()}
    kind = _KINDS[type(checkpoint)]
    parts[MANIFEST] = _json({"format": FORMAT, "version": VERSION, "kind": kind, "sha256": checksums})
    with new_folder(folder) as draft:
        for name, content in parts.items():
            (draft / name).write_bytes(content)


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode()
