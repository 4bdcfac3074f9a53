"""Statistics of each client's update, against its round and the rounds before."""

from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from secjev.files import Lines, numbered_lines
from secjev.packs.pack import figures
from secjev.packs.reading.cells import count, name, required
from secjev.packs.reading.formats import Format
from secjev.packs.reading.rows import read_rows
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError

Vector = NDArray[np.float64]

_TINY = 1e-12
_MIN_CLIENTS = 3


class Update(NamedTuple):
    line: int
    round: int
    client: str
    values: Vector


def _update(line: int, round_number: Any, client: Any, values: Any) -> Update:
    vector = np.array(values, np.float64)
    if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
        raise ValueError("the update must be a flat list of finite numbers")
    return Update(line, required(count(round_number), "the round"), name(client), vector)


FORMATS = [
    Format("federated updates", {"round": "*round", "client": "*client client_id", "values": "*update"}, _update)
]


def read_updates(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[Update]:
    """JSON Lines of `round`, `client` and `update`, the flattened change of the weights."""
    return read_rows(path, lines or numbered_lines(path), FORMATS, tally or Tally())


class UpdateHistory:
    """Give it each round of one training run, in order."""

    def __init__(self) -> None:
        self._rounds = 0
        self._totals: dict[Hashable, Vector] = {}

    def states(self, updates: Mapping[Any, ArrayLike]) -> dict[Any, dict[str, Any]]:
        """A state for each client. `history_similarity` is FoolsGold's: the closest other client's summed updates."""
        vectors = [np.asarray(update, np.float64).ravel() for update in updates.values()]
        sizes = {vector.size for vector in (*vectors, *self._totals.values())}
        if len(vectors) < _MIN_CLIENTS or len(sizes) > 1 or not all(np.isfinite(v).all() for v in vectors):
            raise DataError(f"round {self._rounds + 1} needs at least {_MIN_CLIENTS} finite updates of one length")
        self._rounds += 1
        matrix = np.stack(vectors)
        for client, vector in zip(updates, matrix, strict=True):
            self._totals[client] = self._totals.get(client, 0) + vector
        median = np.median(matrix, axis=0)
        norms, distances = np.linalg.norm(matrix, axis=1), np.linalg.norm(matrix - median, axis=1)
        histories = _unit(np.stack([self._totals[client] for client in updates]))
        similarity = (histories @ histories.T - 3 * np.eye(len(matrix))).max(axis=1)
        alignment = _unit(matrix) @ _unit(median)
        return {
            client: {
                "round": self._rounds,
                "clients": len(matrix),
                "size_vs_typical": figures(norms[i] / (np.median(norms) + _TINY), 2),
                "distance_from_median_vs_typical": figures(distances[i] / (np.median(distances) + _TINY), 2),
                "cosine_with_median": figures(round(alignment[i], 2)),
                "history_similarity": figures(round(similarity[i], 2)),
            }
            for i, client in enumerate(updates)
        }


def _unit(vectors: Vector) -> Vector:
    unit: Vector = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _TINY)
    return unit
