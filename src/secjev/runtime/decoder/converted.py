"""A decoder that is converted for ONNX Runtime: its folder, and the back end that runs it. No PyTorch is needed."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from secjev.checkpoint.decoder import DESCRIPTION, Backbone, Card, Delta
from secjev.checkpoint.format import TrainedTask
from secjev.encoding.layout import HIDDEN
from secjev.encoding.packing import Packed
from secjev.protocol.errors import CheckpointError
from secjev.runtime.decoder.graph import memory_name, tap_name
from secjev.runtime.decoder.passes import Memory, Result, Step
from secjev.runtime.onnx_segments import segment_mask, spans_of
from secjev.runtime.onnx_session import Session

FORMAT, VERSION = "secjev-converted", 2
GRAPH, WEIGHTS, WORDS = "graph.onnx", "weights.bin", "words.npy"
_HEAD, _TOKENIZER = "head.safetensors", "tokenizer.json"


@dataclass(frozen=True)
class Converted:
    card: Card
    backbone: Backbone
    weights: str  # fp32, or an `Integer`. Version 1 has uint8 in place of paired
    exact: list[str] = field(default_factory=list)  # the products that int8 made drift, and that stayed in fp32
    drift: list[float] = field(default_factory=list)  # the mean and the largest change of a probability in the check
    version: int = VERSION


def write_description(converted: Converted, folder: Path) -> None:
    """The last of a folder's files: it lists the others' sizes."""
    described = asdict(converted)
    (folder / _TOKENIZER).write_text(described["card"].pop("tokenizer_json"), encoding="utf-8")
    (folder / _HEAD).write_bytes(safetensors.numpy.save(described["card"].pop("head")))
    sizes = {path.name: path.stat().st_size for path in sorted(folder.iterdir())}
    content = {"format": FORMAT, "sizes": sizes, **described}
    (folder / DESCRIPTION).write_text(json.dumps(content, indent=1), encoding="utf-8")


def read_description(folder: Path) -> Converted:
    try:
        content = json.loads((folder / DESCRIPTION).read_bytes())
        if (found := (content.pop("format"), content["version"])) not in [(FORMAT, 1), (FORMAT, VERSION)]:
            raise ValueError(f"it has the format {found}, and this secjev reads up to {(FORMAT, VERSION)}")
        for name, size in content.pop("sizes").items():
            if (folder / name).stat().st_size != size:
                raise ValueError(f"{name} has the wrong size")
        card, backbone = content.pop("card"), content.pop("backbone")
        card["tasks"] = {name: TrainedTask(**task) for name, task in card["tasks"].items()}
        card["tokenizer_json"] = (folder / _TOKENIZER).read_text(encoding="utf-8")
        card["head"] = safetensors.numpy.load_file(folder / _HEAD)
        return Converted(Card(**card), Backbone(**backbone | {"delta": Delta(*backbone["delta"])}), **content)
    except (OSError, ValueError, TypeError, KeyError, safetensors.SafetensorError) as error:
        raise CheckpointError(f"{folder} is damaged ({error}): remove it, and its model is converted again") from None


class OnnxBackend:
    pass_tokens = 384  # more would only take more memory: the products are as fast as they get
    batch_tokens = 0  # so requests run one at a time
    rows_apart = False

    def __init__(self, folder: Path, backbone: Backbone, threads: int) -> None:
        self._backbone = backbone
        self._words = np.load(folder / WORDS, mmap_mode="r")  # uint16 stands for bf16
        self._session = Session(lambda: folder / GRAPH, threads)
        self.blank: Memory = backbone.blank_memory()

    def run(self, steps: Sequence[Step]) -> list[Result]:
        return [self._run(pack, memory) for pack, memory in steps]

    def join(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(arrays)

    def _run(self, pack: Packed, memory: Memory) -> Result:
        words = self._words[pack.ids()]
        words = (words.astype(np.uint32) << 16).view(np.float32) if words.dtype == np.uint16 else words
        cosines, sines = self._backbone.rotation(pack.positions()[None])
        inputs = {
            "embedded": words[None],
            "cosines": cosines,
            "sines": sines,
            "read": pack.read(),
            **self._layout(pack),
        }
        inputs |= {memory_name(index): part[None] for index, part in enumerate(memory)}
        *added, hidden = (output[0] for output in self._session.run(None, inputs))
        return hidden, added

    def _layout(self, pack: Packed) -> dict[str, NDArray[Any]]:
        """The inputs that say which token sees which."""
        state, bounds, taps = len(pack.state), pack.bounds(), self._backbone.delta.taps
        rows = spans_of(bounds, bounds)
        # The state's tokens are shared keys, so its own segment brings none.
        segments = np.concatenate([[(0, state, 0, 0)], rows]) if state else rows
        mask = segment_mask(visible := pack.visible(), segments, pack.past + state)
        mask[:state, pack.past : pack.past + state][~visible[:state, :state]] = HIDDEN
        read = spans_of(np.searchsorted(pack.read(), bounds), bounds) if pack.rows else np.array([(0, 1, 0, 0)])
        inputs = {"mask": mask, "state": np.array([state]), "segments": segments, "read_segments": read}
        if any(self._backbone.recurrent):
            inputs |= {tap_name(tap): own[None] for tap, own in enumerate(pack.taps(taps)[:-1])}
            inputs |= {"rows": rows, "latest": state + np.arange(taps - 1)}
        return inputs


class FirstVersionBackend(OnnxBackend):
    """For a folder of version 1, whose graph keeps rows apart by a mask. In int8, they need passes of their own."""

    rows_apart = True

    def _layout(self, pack: Packed) -> dict[str, NDArray[Any]]:
        mask = np.zeros((len(pack), pack.past + len(pack)), np.float32)
        mask[:, pack.past :][~pack.visible()] = HIDDEN
        if not any(self._backbone.recurrent):
            return {"mask": mask}
        (steps, taken), state, taps = pack.row_steps(), len(pack.state), self._backbone.delta.taps
        return {
            "mask": mask,
            **{tap_name(tap): own[None] for tap, own in enumerate(pack.taps(taps))},
            "places": np.concatenate([np.arange(state), len(pack) + np.flatnonzero(taken)])[None],
            "in_state": (np.arange(len(pack)) < state).astype(np.float32)[None, :, None],
            "latest": state + np.arange(taps - 1),
            "steps": steps,
            "copies": np.zeros(len(steps), np.int64),
        }
