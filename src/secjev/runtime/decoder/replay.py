"""CUDA graphs. A short pass takes a GPU less time than launching its kernels, so one that recurs is recorded."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from secjev.terminal import say

Tensors = Sequence[Tensor]
# Records a function, and gives what replays it and the tensors that each replay fills.
Recorder = Callable[[Callable[[], Tensors]], tuple[Callable[[], object], Tensors]]

_MOST_TOKENS = 1_024  # a longer pass keeps the GPU busy anyway
_MOST_BYTES = 2**30  # of the recordings' inputs and outputs
_MOST_SHAPES = 256


def bucket(size: int) -> int:
    """The next of 0, 32, 64, 96, 128, 160, 192, 224, 256, 320, 384..., which wastes at most a fifth of a long pass."""
    step = max(32, 2 ** (size.bit_length() - 3))
    return -(-size // step) * step


class CudaRecorder:
    def __init__(self, device: torch.device) -> None:
        self._device, self._pool = device, torch.cuda.graph_pool_handle()

    def __call__(self, function: Callable[[], Tensors]) -> tuple[Callable[[], object], Tensors]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device), torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            outputs = function()
        return graph.replay, outputs


class _Recording(NamedTuple):
    inputs: Tensors
    replay: Callable[[], object]
    outputs: Tensors

    def __call__(self, inputs: Tensors) -> Tensors:
        for own, given in zip(self.inputs, inputs, strict=True):
            own.copy_(given)
        self.replay()
        return [output.clone() for output in self.outputs]  # the next replay overwrites them

    @property
    def bytes(self) -> int:
        return sum(tensor.nbytes for tensor in (*self.inputs, *self.outputs))


class Replayer:
    """`function`, replayed from the second time that its inputs have some shapes. The first input is the tokens.

    A recording must give the function's own result before it is used. Call it from one thread at a time.
    """

    def __init__(self, function: Callable[..., Tensors], recorder: Recorder) -> None:
        self._function = function
        self._recorder: Recorder | None = recorder
        self._recordings: OrderedDict[tuple[torch.Size, ...], _Recording | None] = OrderedDict()

    def __call__(self, *inputs: Tensor) -> Tensors:
        if self._recorder is None or inputs[0].numel() > _MOST_TOKENS:
            return self._function(*inputs)
        shapes, recordings = tuple(tensor.shape for tensor in inputs), self._recordings
        seen, recording = shapes in recordings, recordings.pop(shapes, None)
        outputs = recording(inputs) if recording else self._function(*inputs)
        if seen and not recording and sum(tensor.nbytes for tensor in (*inputs, *outputs)) <= _MOST_BYTES // 4:
            recording = self._record(self._recorder, inputs, outputs)
        recordings[shapes] = recording
        while len(recordings) > _MOST_SHAPES or sum(own.bytes for own in recordings.values() if own) > _MOST_BYTES:
            recordings.popitem(last=False)
        return outputs

    def _record(self, recorder: Recorder, inputs: Tensors, expected: Tensors) -> _Recording | None:
        own = [tensor.clone() for tensor in inputs]
        try:
            recording = _Recording(own, *recorder(lambda: self._function(*own)))
            if not torch.allclose(recording(inputs)[0], expected[0], rtol=0.02, atol=0.02):
                raise RuntimeError("a replay gave another result")
        except RuntimeError as error:
            say(f"Running without CUDA graphs, which is slower: {error}")
            self._recorder = None
            self._recordings.clear()
            return None
        return recording
