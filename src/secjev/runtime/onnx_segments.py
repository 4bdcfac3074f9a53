"""Operators that mix tokens, run on one segment of a pass at a time.

Questions share a pass, so that each weight is read once. A mask alone would keep them apart, but attention would then
take its sums in an order that depends on a question's neighbours, and int8's rounding grows that last bit to 0.03 of a
probability. Here each question gets the very operands that it would have alone.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.layout import HIDDEN
from secjev.runtime.onnx_graph import Graph
from secjev.runtime.onnx_products import Floats

Spans = NDArray[np.int64]  # [segment, 4]: where its queries start and end, and where its own keys do


def spans_input(graph: Graph, name: str) -> str:
    return graph.input(name, "int64", (name, 4))


def spans_of(queries: Sequence[int] | NDArray[np.integer], keys: Sequence[int] | NDArray[np.integer]) -> Spans:
    """From the bounds of segments that follow each other."""
    return np.array([queries[:-1], queries[1:], keys[:-1], keys[1:]], np.int64).T


def segment_mask(visible: NDArray[np.bool_], spans: Spans, shared: int) -> Floats:
    """[token, key], from `visible`, which is [token, token]. A segment's own keys come right after the shared ones."""
    mask = np.zeros((len(visible), shared + int((spans[:, 3] - spans[:, 2]).max())), np.float32)
    for first, last, start, end in spans.tolist():
        mask[first:last, shared : shared + end - start][~visible[first:last, start:end]] = HIDDEN
    return mask


def sliced(graph: Graph, values: str, start: str, end: str, axis: int = 1) -> str:
    return graph.op("Slice", values, start, end, graph.constant(np.array([axis], np.int64)))


def by_segment(graph: Graph, spans: str, width: int, compute: Callable[[str, str, str, str], str]) -> str:
    """[1, token, width]: what `compute` makes of each span's four numbers, end to end."""

    def step(index: str, earlier: str) -> str:
        span = graph.ops("Split", 4, graph.op("Gather", spans, index), num_outputs=4)
        return graph.op("Concat", earlier, compute(*span), axis=1)

    count = graph.op("Squeeze", graph.op("Shape", spans, end=1))
    return graph.loop(count, graph.constant(np.empty((1, 0, width), np.float32)), step)


def attend_by_segment(
    graph: Graph,
    spans: str,
    width: int,
    queries: str,
    memory: Sequence[Sequence[str]],
    mask: str,
    attend: Callable[[str, list[str], str], str],
) -> str:
    """`memory` has the keys' parts and the values': those that all segments see, and last the segments' own."""

    def compute(first: str, last: str, start: str, end: str) -> str:
        seen = [graph.op("Concat", *shared, sliced(graph, own, start, end), axis=1) for *shared, own in memory]
        zero, keys = graph.constant(np.zeros(1, np.int64)), graph.op("Shape", seen[0], start=1, end=2)
        corners = (graph.op("Concat", *corner, axis=0) for corner in ((first, zero), (last, keys)))
        own_mask = graph.op("Slice", mask, *corners, graph.constant(np.array([-2, -1], np.int64)))
        return attend(sliced(graph, queries, first, last), seen, own_mask)

    return by_segment(graph, spans, width, compute)
