"""Windows of harmless documents that the model so far takes for injections."""

from collections.abc import Sequence
from random import Random

import numpy as np

from secjev.checkpoint.lookout import INJECTED
from secjev.encoding.pieces import Ids
from secjev.runtime.lookout.backend import Backend
from secjev.runtime.lookout.windows import MARGIN, PASSAGE_TOKENS, passages
from secjev.terminal import progress_bar

_MOST_OF_A_DOCUMENT, _TOKENS_FOR_ONE = 6, 400
_POOL = 2  # times as many of the gate's favourites as are wanted, so that each round draws others
_BATCH = 256


def mine(backend: Backend, documents: Sequence[Ids], count: int, read: int, random: Random) -> list[Ids]:
    """`count` windows. Of those that the gate ranks highest, the reader first ranks `read`, if that isn't 0."""
    found: dict[bytes, tuple[float, Ids]] = {}
    with progress_bar("Mining with the gate", len(documents)) as advance:
        for ids in documents:
            scores = passages(backend.gate(ids)[:, INJECTED])
            for _ in range(min(-(-len(ids) // _TOKENS_FOR_ONE), _MOST_OF_A_DOCUMENT)):
                peak = int(scores.argmax())
                before, after = (MARGIN + random.randint(0, random.choice((8, 8, 2 * MARGIN))) for _ in range(2))
                window = ids[max(peak - before, 0) : peak + PASSAGE_TOKENS + after]
                # By its middle, since licences and footers stand in a thousand documents.
                found.setdefault(ids[max(peak - 2, 0) : peak + 8].tobytes(), (float(scores[peak]), window))
                scores[max(peak - 2 * MARGIN, 0) : peak + 2 * MARGIN] = -np.inf
            advance("")
    pool = [window for _, window in sorted(found.values(), key=lambda pair: -pair[0])[: _POOL * (read or count)]]
    # The higher a window ranks, the likelier it is drawn.
    drawn = sorted(range(len(pool)), key=lambda rank: random.expovariate(1) * (rank + len(pool) / 20))[: read or count]
    windows = [pool[rank] for rank in drawn]
    if not read:
        return windows
    worst: list[float] = []
    with progress_bar("Mining with the reader", len(windows)) as advance:
        for first in range(0, len(windows), _BATCH):
            worst += (passages(own[:, INJECTED]).max() for own in backend.read(windows[first : first + _BATCH]))
            advance("", len(worst) - first)
    return [windows[index] for index in np.argsort(worst)[::-1][:count]]
