"""Seeded randomness and grouped splits, the same on every machine and in every run."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from random import Random
from typing import Any

SPLITS = TRAIN, CALIBRATION, DEVELOPMENT, TEST = ("train", "calibration", "development", "test")
SHARES = {TRAIN: 0.70, CALIBRATION: 0.09, DEVELOPMENT: 0.09, TEST: 0.12}
# For scarce real examples, where training has made ones as well and every other split needs some real ones.
SMALL_SAMPLE_SHARES = {TRAIN: 0.4, CALIBRATION: 0.18, DEVELOPMENT: 0.18, TEST: 0.24}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def seeded(*key: object) -> Random:
    """A generator of its own for each key, so that leaving one source out changes no other."""
    return Random(repr(key))


def state_key(state: Any) -> str:
    """Equal for states that differ only in key order, letter case or spacing."""
    text = json.dumps(state, sort_keys=True, ensure_ascii=False).replace("\\n", " ")
    return digest(text.casefold().split())


def assign_splits(groups: Iterable[str], shares: Mapping[str, float] = SHARES) -> dict[str, str]:
    """A split for each group, given each item's group. Large groups go first, each where most room is left."""
    sizes = Counter(groups)
    room = {split: share * sizes.total() for split, share in shares.items()}
    filled = dict.fromkeys(shares, 0)
    result = {}
    for group in sorted(sizes, key=lambda group: (-sizes[group], digest(group))):
        split = min(shares, key=lambda split: (filled[split] + sizes[group] / 2) / room[split])
        filled[split] += sizes[group]
        result[group] = split
    return result


def evidence_key(state: Any) -> str:
    """Equal for states that show the same evidence, whatever request or policy comes with it."""
    if isinstance(state, dict):
        state = state.get("untrusted_tool_response", {k: v for k, v in state.items() if k != "policy"})
    return state_key(state)
