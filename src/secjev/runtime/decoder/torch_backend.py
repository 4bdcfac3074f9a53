"""The PyTorch back end: for a GPU, or for bf16 on a CPU."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock

import torch
from torch import Tensor

from secjev.checkpoint.base import Base
from secjev.checkpoint.kev import KevCheckpoint
from secjev.network.decoder import Decoder, filled
from secjev.network.decoder_batch import DecoderBatch, collate
from secjev.protocol.errors import SecjevError
from secjev.runtime.decoder.passes import Memory, Result, Step
from secjev.runtime.decoder.replay import CudaRecorder, Recorder, Replayer, bucket

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # as PyTorch reports a missing GPU
        raise SecjevError(f"the device {name!r} can't be used: {str(error).splitlines()[0]}") from None


class TorchBackend:
    rows_apart = False

    def __init__(
        self,
        checkpoint: KevCheckpoint,
        base: Base,
        precision: str,
        device: torch.device,
        recorder: Recorder | None = None,
    ) -> None:
        self._backbone, self._device, self._lock = base.backbone, device, Lock()
        self.pass_tokens, self.batch_tokens = (512, 1_024) if device.type == "cpu" else (2_048, 8_192)
        self._decoder = filled(
            partial(Decoder, base.backbone), partial(checkpoint.merged, base), _DTYPES[precision], device
        )
        self.blank: Memory = [
            torch.from_numpy(part).to(device, torch.float32 if part.size else _DTYPES[precision])
            for part in base.backbone.blank_memory()
        ]
        recorder = recorder or (CudaRecorder(device) if device.type == "cuda" else None)
        self._forward = Replayer(self._flat_forward, recorder) if recorder else self._flat_forward
        self._padded: Callable[[int], int] = bucket if recorder else int

    def run(self, steps: Sequence[Step]) -> list[Result]:
        packs, memories = zip(*steps, strict=True)
        batch = collate(self._backbone, packs, self._device, self._padded)
        with self._lock, torch.inference_mode():
            stacked = []
            for index, parts in enumerate(zip(*memories, strict=True)):
                length = len(parts[0]) if self._backbone.recurrent[index // 2] else batch.past
                stacked.append(parts[0].new_zeros((len(parts), length, *parts[0].shape[1:])))
                for line, part in zip(stacked[-1], parts, strict=True):
                    line[: len(part)] = part
            hidden, *added = self._forward(*batch, *stacked)
        counts = [len(pack.read()) for pack in packs]
        by_request = hidden[: sum(counts)].cpu().split(counts)
        return [(own.numpy(), [part[index] for part in added]) for index, own in enumerate(by_request)]

    def join(self, *arrays: Tensor) -> Tensor:
        return torch.cat(arrays)

    def _flat_forward(self, *tensors: Tensor) -> Sequence[Tensor]:
        count = len(DecoderBatch._fields)
        outputs: list[Tensor] = self._decoder(DecoderBatch(*tensors[:count]), tensors[count:])
        return outputs
