"""Choosing scenes from many candidates, so that each class has the same share of every split."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from secjev.corpus.scene import Asker, Scene
from secjev.corpus.splits import SHARES, seeded, state_key


class Candidate(NamedTuple):
    state: Any
    answer: str  # the class by which candidates are balanced
    group: str
    meta: dict[str, Any]


Questions = Callable[[Asker, Candidate], dict[str, dict[str, Any]]]


def distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The first candidate of each state. A state that comes with two answers is dropped, however rare one is."""
    first: dict[str, Candidate] = {}
    conflicted = set()
    for candidate in candidates:
        key = state_key(candidate.state)
        if first.setdefault(key, candidate).answer != candidate.answer:
            conflicted.add(key)
    return [candidate for key, candidate in first.items() if key not in conflicted]


def at_most(candidates: Iterable[Candidate], limit: int, key: Callable[[Candidate], Any]) -> list[Candidate]:
    """No more than `limit` candidates with one key, drawn at random."""
    buckets: dict[Any, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        buckets[key(candidate)].append(candidate)
    return [c for name, bucket in buckets.items() for c in seeded(name).sample(bucket, min(limit, len(bucket)))]


def draw_scenes(
    source: str, candidates: Iterable[Candidate], split_of: Mapping[str, str], wanted: Mapping[str, int], ask: Questions
) -> Iterator[Scene]:
    """About `wanted[answer]` scenes of each answer. A split that is short of one class shrinks as a whole."""
    pools: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        pools[split_of[candidate.group], candidate.answer].append(candidate)
    for split, share in SHARES.items():
        scale = min(share, *(len(pools[split, answer]) / count for answer, count in wanted.items()))
        for answer, count in wanted.items():
            chosen = seeded(source, split, answer).sample(pools[split, answer], int(count * scale))
            yield from as_scenes(source, chosen, split, ask)


def as_scenes(source: str, candidates: Iterable[Candidate], split: str, ask: Questions) -> Iterator[Scene]:
    for candidate in candidates:
        asker = Asker(seeded(source, state_key(candidate.state)), split)
        yield Scene(candidate.state, ask(asker, candidate), source, candidate.group, split, candidate.meta | asker.meta)
