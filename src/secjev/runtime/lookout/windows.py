"""Passages, and the windows in which the reader sees them.

Windows are cut around what the gate picks, not on a grid. So a passage is read alike wherever it stands in a text,
and however long that is.
"""

import numpy as np
from numpy.typing import NDArray

from secjev.runtime.onnx_products import Floats

PASSAGE_TOKENS, FOREIGN_TOKENS = 4, 16
MARGIN, LONGEST_WINDOW, _OVERLAP = 14, 96, 28


def passages(logits: Floats, size: int = PASSAGE_TOKENS) -> Floats:
    """The mean logit of each run of a few tokens; of all tokens, if there are fewer."""
    size = min(size, len(logits))
    return np.convolve(logits, np.full(size, 1 / size, np.float32), "valid") if size else logits


def runs(marked: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Where each unbroken run of marked tokens starts and ends."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def windows(picked: NDArray[np.bool_], tokens: int) -> list[slice]:
    """Windows that cover each picked passage with a margin. A long stretch gets several, which overlap."""
    covered = np.zeros(tokens, np.bool_)
    for start, end in runs(picked):
        covered[max(start - MARGIN, 0) : end + PASSAGE_TOKENS - 1 + MARGIN] = True
    result = []
    for start, end in runs(covered):
        count = max(1, -(-(end - start - _OVERLAP) // (LONGEST_WINDOW - _OVERLAP)))
        cuts = [start + (end - start - _OVERLAP) * index // count for index in range(count + 1)]
        result += [slice(cuts[index], cuts[index + 1] + _OVERLAP) for index in range(count)]
    return result
