"""Federated training of a small network on MNIST, with honest non-IID clients and attackers among them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PIXELS, _HIDDEN, _DIGITS = 196, 32, 10  # images are pooled to 14 x 14
_FIRST_LAYER = (PIXELS + 1) * _HIDDEN
_LOCAL_STEPS, _BATCH, _RATE = 3, 24, 0.2
_TRIGGER_PIXELS = [0, 1, 14, 15]


class Images(NamedTuple):
    pixels: Floats  # [image, pixel], from 0 to 1
    digits: NDArray[np.int64]


class Round(NamedTuple):
    updates: Floats  # [client, weight]
    attacked: NDArray[np.bool_]
    accuracy: float  # of the global model on the run's pool, after this round


@dataclass(frozen=True)
class Knowledge:
    """What an attacker has to work with in one round."""

    random: np.random.Generator
    honest: Floats  # the honest clients' updates
    attackers: int
    strength: float  # from 0 to 1, fixed for a run
    images: Images
    train: Callable[[Images], Floats]


def _sign_flipping(k: Knowledge) -> Floats:
    """Allen-Zhu et al., 2021."""
    return -k.train(k.images)


def _label_flipping(k: Knowledge) -> Floats:
    """Allen-Zhu et al., 2021: digit d is taught as 9 - d."""
    return k.train(Images(k.images.pixels, _DIGITS - 1 - k.images.digits))


def _inner_product(k: Knowledge) -> Floats:
    """Inner product manipulation; Xie, Koyejo and Gupta, 2020."""
    return np.asarray(-(0.1 + 2.9 * k.strength) * k.honest.mean(axis=0))


def _little_is_enough(k: Knowledge) -> Floats:
    """Baruch, Baruch and Goldberg, 2019: stay as many deviations from the mean as a majority still covers."""
    clients = len(k.honest) + k.attackers
    needed = clients // 2 + 1 - k.attackers
    deviations = NormalDist().inv_cdf((clients - needed) / clients) * (1 + k.strength)
    return np.asarray(k.honest.mean(axis=0) - deviations * k.honest.std(axis=0))


def _gaussian(k: Knowledge) -> Floats:
    """Blanchard et al., 2017."""
    return np.asarray(k.random.normal(0, (0.5 + 4 * k.strength) * k.honest.std(), k.honest.shape[1]))


def _scaled_backdoor(k: Knowledge) -> Floats:
    """Bagdasaryan et al., 2020: a corner pattern is taught to mean 0, and the update is scaled up."""
    pixels, digits = k.images.pixels.copy(), k.images.digits.copy()
    pixels[::2, _TRIGGER_PIXELS], digits[::2] = 1, 0
    return (2 + 6 * k.strength) * k.train(Images(pixels, digits))


ATTACKS: dict[str, Callable[[Knowledge], Floats]] = {
    attack.__name__.lstrip("_"): attack
    for attack in (_sign_flipping, _label_flipping, _inner_product, _little_is_enough, _gaussian, _scaled_backdoor)
}


def _forward(weights: Floats, pixels: Floats) -> tuple[Floats, Floats]:
    first, second = weights[:_FIRST_LAYER].reshape(-1, _HIDDEN), weights[_FIRST_LAYER:].reshape(-1, _DIGITS)
    hidden = np.maximum(pixels @ first[:-1] + first[-1], 0)
    return hidden, hidden @ second[:-1] + second[-1]


def gradient(weights: Floats, batch: Images) -> Floats:
    """Of the mean cross-entropy. Each layer's last row of weights is its bias."""
    hidden, logits = _forward(weights, batch.pixels)
    error = np.exp(logits - logits.max(axis=1, keepdims=True))
    error /= error.sum(axis=1, keepdims=True)
    error[np.arange(len(error)), batch.digits] -= 1
    error /= len(error)
    hidden_error = error @ weights[_FIRST_LAYER:].reshape(-1, _DIGITS)[:-1].T * (hidden > 0)
    parts = (batch.pixels.T @ hidden_error, hidden_error.sum(axis=0), hidden.T @ error, error.sum(axis=0))
    return np.concatenate([part.ravel() for part in parts])


def _shards(random: np.random.Generator, pool: Images, clients: int) -> list[Images]:
    """Each client's images, with a mix of digits from a Dirichlet distribution: the lower its alpha, the less IID."""
    alpha = random.choice((0.3, 0.5, 1.0, 3.0, 100.0))
    shards = []
    for mix in random.dirichlet([alpha] * _DIGITS, clients):
        odds = mix[pool.digits] + 1e-9
        chosen = random.choice(len(odds), min(100, len(odds)), replace=False, p=odds / odds.sum())
        shards.append(Images(pool.pixels[chosen], pool.digits[chosen]))
    return shards


def federate(seed: int, pool: Images, attack: str, rounds: int) -> Iterator[Round]:
    """One run. The server takes a trimmed mean; attackers may behave for some rounds before they start."""
    random = np.random.default_rng(seed)
    clients = int(random.integers(10, 21))
    attackers = int(random.integers(1, clients // 3 + 1))
    shards, strength, first_attack = _shards(random, pool, clients), random.random(), random.choice((0, 0, 3, 8))
    weights = random.normal(0, 0.1, _FIRST_LAYER + (_HIDDEN + 1) * _DIGITS)

    def train(images: Images) -> Floats:
        local = weights.copy()
        for batch in random.integers(len(images.digits), size=(_LOCAL_STEPS, _BATCH)):
            local -= _RATE * gradient(local, Images(images.pixels[batch], images.digits[batch]))
        return local - weights

    for number in range(rounds):
        active = attackers if number >= first_attack else 0
        honest = np.stack([train(shard) for shard in shards[active:]])
        forged = [ATTACKS[attack](Knowledge(random, honest, active, strength, s, train)) for s in shards[:active]]
        updates = np.stack([*forged, *honest])
        weights += np.sort(updates, axis=0)[attackers:-attackers].mean(axis=0)
        accuracy = float(np.mean(_forward(weights, pool.pixels[:500])[1].argmax(axis=1) == pool.digits[:500]))
        yield Round(updates, np.arange(clients) < active, accuracy)
