"""Tokens of one request, laid end to end for one pass through a causal decoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.causal import Row


@dataclass(frozen=True)
class Packed:
    """Part of a state, then rows. Each row sees the whole state and itself, and its positions start after the state.

    A recurrent layer can't be masked. It runs each segment apart, from the memory of the `past` tokens. So a decoder
    that has one takes a pass for the state and another for the rows.
    """

    past: int  # state tokens that earlier passes have computed
    state: Sequence[int] = ()
    rows: Sequence[Row] = ()

    def __len__(self) -> int:
        return sum(self.lengths)

    @property
    def lengths(self) -> list[int]:
        """Of the segments."""
        return [len(ids) for ids in (self.state, *(row.ids for row in self.rows)) if ids]

    def ids(self) -> NDArray[np.int64]:
        return np.array([*self.state, *(id_ for row in self.rows for id_ in row.ids)], np.int64)

    def positions(self) -> NDArray[np.int64]:
        after = len(self.state)
        return self.past + np.concatenate([np.arange(after), *(after + np.arange(len(row.ids)) for row in self.rows)])

    def visible(self) -> NDArray[np.bool_]:
        """[token, token of this pass]. The past is visible to all."""
        segment = np.repeat(np.arange(len(self.lengths)), self.lengths)
        shared = (segment[:, None] == segment) | (np.arange(len(segment)) < len(self.state))
        return np.tril(shared)

    def steps(self, longest: int = 0) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """[segment, step]: its token, and whether there is one. Segments are padded with the first token."""
        lengths = np.array(self.lengths)
        taken = np.arange(max(longest, *self.lengths)) < lengths[:, None]
        return (np.cumsum(taken).reshape(taken.shape) - 1) * taken, taken

    def read(self) -> NDArray[np.int64]:
        """The tokens whose final values are wanted. Where there is none, the first: a graph needs one."""
        starts = np.cumsum([len(self.state), *(len(row.ids) for row in self.rows)])
        return np.array([start + at for start, row in zip(starts, self.rows, strict=False) for at in row.read] or [0])
