"""Tokens of one request, laid end to end for one pass through a causal decoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.causal import CausalRow


@dataclass(frozen=True)
class Packed:
    """Part of a state, then rows. Each row sees the whole state and itself, and its positions start after the state.

    Attention gets that from a mask, or runs a row at a time. A convolution is told which tokens to read, and a
    recurrent layer runs the state first and then each row from where the state ended.
    """

    past: int  # state tokens that earlier passes have computed
    state: Sequence[int] = ()
    rows: Sequence[CausalRow] = ()

    def __len__(self) -> int:
        return len(self.state) + sum(len(row.ids) for row in self.rows)

    def ids(self) -> NDArray[np.int64]:
        return np.array([*self.state, *(id_ for row in self.rows for id_ in row.ids)], np.int64)

    def positions(self) -> NDArray[np.int64]:
        after = len(self.state)
        return self.past + np.concatenate([np.arange(after), *(after + np.arange(len(row.ids)) for row in self.rows)])

    def visible(self) -> NDArray[np.bool_]:
        """[token, token of this pass]. The past is visible to all."""
        lengths = [len(self.state), *(len(row.ids) for row in self.rows)]
        segment = np.repeat(np.arange(len(lengths)), lengths)
        shared: NDArray[np.bool_] = (segment[:, None] == segment) | (segment == 0)
        return np.tril(shared)

    def taps(self, count: int) -> NDArray[np.int64]:
        """[tap, token]: what a causal convolution reads, among the past's last `count - 1` tokens and then these."""
        back, own = np.arange(count - 1, -1, -1)[:, None], np.arange(len(self))
        place = self.positions() - self.past  # as if its row came right after the state
        return count - 1 - back + np.where(place - back < len(self.state), place, own)

    def row_steps(self, longest: int = 1) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """[row, step]: its token, and whether there is one. It is padded with the first token, to at least one row."""
        lengths = [len(row.ids) for row in self.rows] or [0]
        taken = np.arange(max(longest, *lengths)) < np.array(lengths)[:, None]
        return (len(self.state) + np.cumsum(taken).reshape(taken.shape) - 1) * taken, taken

    def bounds(self) -> NDArray[np.int64]:
        """Where each row starts, and where the last ends."""
        return np.cumsum([len(self.state), *(len(row.ids) for row in self.rows)])

    def read(self) -> NDArray[np.int64]:
        """The tokens whose final values are wanted. Where there is none, the first: a graph needs one."""
        starts = self.bounds()
        return np.array([start + at for start, row in zip(starts, self.rows, strict=False) for at in row.read] or [0])
