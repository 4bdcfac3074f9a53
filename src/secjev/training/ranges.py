"""The activation ranges that the int8 back end needs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from secjev.checkpoint.format import ATTENTION_RANGE, UP_RANGE

_INPUT_OF = {ATTENTION_RANGE: "key_value", UP_RANGE: "up"}


@contextmanager
def measured_ranges(layers: nn.ModuleList) -> Iterator[None]:
    """Set the layers' ranges from the forward passes inside the block.

    A channel's range is the fourth root of its mean fourth power: rare large values count, but no single one decides.
    """
    seen: dict[Tensor, list[Tensor]] = {}

    def note(buffer: Tensor, _: nn.Module, inputs: tuple[Tensor]) -> None:
        seen.setdefault(buffer, []).append(inputs[0].float().square().square().mean(0))

    with ExitStack() as hooks:
        for layer in layers:
            for name, module in _INPUT_OF.items():
                hook = partial(note, layer.get_buffer(name))
                hooks.enter_context(layer.get_submodule(module).register_forward_pre_hook(hook))
        yield
    for buffer, moments in seen.items():
        buffer.copy_(torch.stack(moments).mean(0) ** 0.25)
