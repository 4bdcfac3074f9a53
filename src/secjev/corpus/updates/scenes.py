"""Labelled updates from 80 runs. Each split has its own runs and its own images."""

import gzip
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

from secjev.corpus.sampling import Candidate, distinct, draw_scenes
from secjev.corpus.scene import Scene
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, TEST, TRAIN
from secjev.corpus.updates.federation import ATTACKS, PIXELS, Images, federate
from secjev.files import open_text
from secjev.packs.updates import TASKS, UpdateHistory

SOURCE = "byzfl_mnist"

RUNS = {TRAIN: 44, CALIBRATION: 12, DEVELOPMENT: 12, TEST: 12}  # outside training, two runs of each attack
_ROUNDS = 30


def image_pools(data: Path) -> dict[str, Images]:
    folder = data / "mnist"
    images, digits = (
        np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)
        for name, header in (("t10k-images-idx3-ubyte.gz", 16), ("t10k-labels-idx1-ubyte.gz", 8))
    )
    with open_text(folder / "mnist_5k.csv.gz") as file:
        table = np.loadtxt(file, delimiter=",")
    full_size = np.concatenate([images.reshape(len(digits), -1), table[:, :-1]])
    pixels = full_size.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).reshape(-1, PIXELS) / 255
    labels = np.concatenate([digits, table[:, -1]]).astype(np.int64)
    ends = np.cumsum(list(RUNS.values())) * len(labels) // sum(RUNS.values())
    parts = np.split(np.random.default_rng(0).permutation(len(labels)), ends[:-1])
    return {split: Images(pixels[part], labels[part]) for split, part in zip(RUNS, parts, strict=True)}


def scenes(data: Path) -> Iterator[Scene]:
    pools = image_pools(data)
    candidates, split_of = [], {}
    for seed, (split, attack) in enumerate(zip((s for s, n in RUNS.items() for _ in range(n)), cycle(ATTACKS))):
        group, history = f"run-{seed}", UpdateHistory()
        split_of[group] = split
        for updates, attacked, _ in federate(seed, pools[split], attack, _ROUNDS):
            for client, state in history.states(dict(enumerate(updates))).items():
                meta = {"origin": "simulated", "attack": attack}
                candidates.append(Candidate(state, "true" if attacked[client] else "false", group, meta))
    return draw_scenes(
        SOURCE,
        distinct(candidates),
        split_of,
        {"false": 5_000, "true": 3_000},
        lambda asker, candidate: {"attack": asker.ask(TASKS["attack"], candidate.answer)},
    )
