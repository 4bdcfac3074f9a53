"""Choosing a decoder's back end, and converting it if that needs it."""

import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from secjev.checkpoint.cache import cache_path, cached, sha256, stamp
from secjev.checkpoint.decoder import DESCRIPTION, HEAD_FILE, is_secjev_release
from secjev.extras import needs_extra
from secjev.files import replaced_file
from secjev.protocol.errors import SecjevError
from secjev.runtime.decoder.converted import VERSION, FirstVersionBackend, OnnxBackend, read_description
from secjev.runtime.decoder.engine import DecoderEngine
from secjev.runtime.onnx_products import Integer
from secjev.runtime.onnx_session import int8_saturates
from secjev.runtime.options import Options
from secjev.terminal import say

_TORCH_CPU = "torch-cpu"


def load_decoder(folder: Path, name: str | None, options: Options) -> DecoderEngine:
    """`name` is for a checkpoint whose folder's name says nothing."""
    converted = (folder / DESCRIPTION).exists()
    device = options.device
    if device == "auto":
        device = "cuda" if not converted and options.precision != "int8" and _has_gpu() else "cpu"
    if device == "cpu" and options.precision != "bf16":
        return _on_onnx(folder if converted else _convert(folder, options), name, options)
    if converted:
        raise SecjevError(f"{folder} is converted for the CPU, in int8 or fp32: for anything else, use its checkpoint")
    if options.precision == "int8":
        raise SecjevError(f"int8 runs on the device cpu only: on {device}, use bf16 or fp32")
    with needs_extra("torch"):
        from secjev.checkpoint.kev import read_kev
        from secjev.runtime.decoder.torch_backend import TorchBackend, usable_device

        usable, precision = usable_device("cpu" if device == _TORCH_CPU else device), options.precision or "bf16"
        checkpoint = read_kev(folder)
        base = checkpoint.open_base(options.base)
        backend = TorchBackend(checkpoint, base, precision, usable)
    card = replace(checkpoint.card, name=name or checkpoint.card.name)
    return DecoderEngine(card, base.backbone, backend, precision, options)


def _has_gpu() -> bool:
    if not (shutil.which("nvidia-smi") and find_spec("torch")):  # importing PyTorch takes seconds
        return False
    import torch

    return torch.cuda.is_available()


def _on_onnx(folder: Path, name: str | None, options: Options) -> DecoderEngine:
    converted = read_description(folder)
    precision = "fp32" if converted.weights == "fp32" else "int8"
    if options.precision not in (None, precision):
        raise SecjevError(f"{folder} is converted to {precision}: for {options.precision}, use its checkpoint")
    if converted.weights == "int8" and int8_saturates():
        raise SecjevError(f"{folder} was converted for a CPU with VNNI, which this one lacks: use its checkpoint")
    backend = (FirstVersionBackend if converted.version == 1 else OnnxBackend)(
        folder, converted.backbone, options.threads
    )
    card = replace(converted.card, name=name or converted.card.name)
    return DecoderEngine(card, converted.backbone, backend, precision, options)


def _stamps(folder: Path) -> list[list[object]]:
    return [stamp(path) for path in sorted(folder.iterdir()) if path.suffix in (".pt", ".json", ".safetensors")]


def _convert(folder: Path, options: Options) -> Path:
    """The converted folder. Finding an earlier one takes no PyTorch, so a note says where the base was then."""
    integer: Integer = None if options.precision == "fp32" else "paired" if int8_saturates() else "int8"
    key = [VERSION, integer, _stamps(folder), sha256(folder / HEAD_FILE), is_secjev_release(folder)]
    local = options.base and Path(options.base).expanduser().resolve()
    note = cache_path("bases", [key, str(local) if local and local.is_dir() else options.base])
    if note.exists() and (known := Path(note.read_text(encoding="utf-8"))).is_dir():
        found = cache_path("converted", [key, _stamps(known)])
        if found.exists():
            return found
    with needs_extra("torch"):
        from secjev.checkpoint.kev import read_kev
        from secjev.runtime.decoder.convert import convert

        checkpoint = read_kev(folder)
        base = checkpoint.open_base(options.base)

        def fill(draft: Path) -> None:
            say(f"Converting {checkpoint.card.name} for this CPU. That is done once, into {target}")
            convert(checkpoint, base, integer, options.threads, draft)

        target = cache_path("converted", whole_key := [key, _stamps(base.folder)])
        cached("converted", whole_key, fill)
    with replaced_file(note) as draft:
        draft.write_text(str(base.folder.resolve()), encoding="utf-8")
    return target
