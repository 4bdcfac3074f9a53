"""Attention over many short groups of unlike sizes, with its gradient written out.

Autograd would copy every group's keys and values several times, and bf16 products are compiled anew for each shape
that they meet. Here groups are views of three fp32 tensors, and their gradients are summed in place.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from secjev.network.batch import Group


def attend(queries: Tensor, memory: Tensor, biases: Tensor | None, groups: Sequence[Group], sizes: list[int]) -> Tensor:
    """`queries` are the groups' tokens, [token, head, width]. `memory` is all segments', [token, 2, head, width]."""
    with torch.autocast(queries.device.type, enabled=False):
        attended: Tensor = _Attention.apply(queries, memory, biases, groups, sizes)  # type: ignore[no-untyped-call]
    return attended


def _places(groups: Sequence[Group], sizes: list[int]) -> Iterator[tuple[Group, slice, list[slice]]]:
    """Each group, where its tokens are, and the unbroken stretches of memory that it sees."""
    starts, first = list(accumulate(sizes, initial=0)), 0
    for group in groups:
        seen: list[slice] = []
        for segment in group.segments:
            joins = bool(seen) and seen[-1].stop == starts[segment]
            seen.append(slice(seen.pop().start if joins else starts[segment], starts[segment + 1]))
        yield group, slice(first, first + group.size), seen
        first += group.size


def _gathered(memory: Tensor, seen: list[slice]) -> Tensor:
    return memory[:, :, seen[0]] if len(seen) == 1 else torch.cat([memory[:, :, part] for part in seen], 2)


def _heads_first(tokens: Tensor) -> Tensor:
    return tokens.movedim(0, -2).to(torch.float32, memory_format=torch.contiguous_format, copy=True)


def _tokens_first(heads: Tensor, dtype: torch.dtype) -> Tensor:
    return heads.movedim(-2, 0).to(dtype, memory_format=torch.contiguous_format, copy=True)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, memory: Tensor, biases: Tensor | None, groups: Sequence[Group], sizes: list[int]
    ) -> Tensor:
        dtype, scale = queries.dtype, queries.shape[-1] ** -0.5
        queries, memory = _heads_first(queries).mul_(scale), _heads_first(memory)
        attended, kept = torch.empty_like(queries), []
        for group, own, seen in _places(groups, sizes):
            keys, values = _gathered(memory, seen)
            scores = queries[:, own] @ keys.mT
            if biases is not None and group.relations is not None:
                scores.flatten(1).addmm_(biases, group.relations.flatten(1))
            if group.mask is not None:
                scores[:, :, -group.mask.shape[1] :] += group.mask
            weights = torch.softmax(scores, -1, out=scores)
            attended[:, own] = weights @ values
            if any(ctx.needs_input_grad):
                kept.append((group, own, seen, keys, values, weights))
        ctx.kept = queries, memory.shape, biases, kept, scale
        return _tokens_first(attended, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, memory_shape, biases, kept, scale = ctx.kept
        del ctx.kept
        dtype, gradient = gradient.dtype, _heads_first(gradient)
        of_queries, of_memory = torch.empty_like(queries), queries.new_zeros(memory_shape)
        of_biases = None if biases is None else torch.zeros_like(biases)
        for group, own, seen, keys, values, weights in kept:
            of_scores = torch._softmax_backward_data(gradient[:, own] @ values.mT, weights, -1, weights.dtype)
            of_queries[:, own] = of_scores @ keys
            of_keys, of_values, first = of_scores.mT @ queries[:, own], weights.mT @ gradient[:, own], 0
            for part in seen:
                last = first + part.stop - part.start
                of_memory[0, :, part] += of_keys[:, first:last]
                of_memory[1, :, part] += of_values[:, first:last]
                first = last
            if of_biases is not None and group.relations is not None:
                of_biases.addmm_(of_scores.flatten(1), group.relations.flatten(1).T)
        return _tokens_first(of_queries.mul_(scale), dtype), _tokens_first(of_memory, dtype), of_biases, None, None
