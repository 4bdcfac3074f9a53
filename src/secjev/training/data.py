"""A recipe's data, checked and encoded before any training starts."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from secjev.checkpoint.format import TrainedTask
from secjev.corpus.records import CALIBRATION, DEVELOPMENT, TRAIN, Label, Record, read_records, split_path
from secjev.corpus.splits import assign_splits, seeded, state_key
from secjev.encoding.encoder import Encoded, Encoder
from secjev.protocol.errors import DataError, RequestError
from secjev.runtime.familiar import describe_tasks
from secjev.training.recipe import Recipe

_FILE_SHARES = {TRAIN: 0.8, CALIBRATION: 0.1, DEVELOPMENT: 0.1}


@dataclass(frozen=True)
class Example:
    encoded: Encoded
    labels: list[Label]


@dataclass(frozen=True)
class Data:
    train: list[Example]
    calibration: list[Example]
    development: list[Example]
    tasks: dict[str, TrainedTask]
    digest: str  # of the files, so that a run is never resumed on other data


def load_data(recipe: Recipe, encoder: Encoder) -> Data:
    """Read a corpus folder's splits, never its test split; or split one file by group."""
    if recipe.data.is_dir():
        paths = [split_path(recipe.data, split) for split in _FILE_SHARES]
        splits = {split: list(read_records(path)) for split, path in zip(_FILE_SHARES, paths, strict=True)}
    else:
        paths = [recipe.data]
        splits = _split_file(recipe.data)
    if recipe.scenes is not None:
        splits = _select(splits, recipe.scenes, recipe)
    for split, records in splits.items():
        if not records:
            raise DataError(f"{recipe.data} has no {split} scenes: it needs at least ten different states")
        if split != TRAIN and len(records) > recipe.held_out_scenes:
            splits[split] = seeded(recipe.seed, split).sample(records, recipe.held_out_scenes)
    questions = ((r.labels[name].task, q) for r in splits[TRAIN] for name, q in r.request.questions.items())
    return Data(
        **{split: [_example(record, encoder) for record in records] for split, records in splits.items()},
        tasks=describe_tasks(questions),
        digest=hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest(),
    )


def _split_file(path: Path) -> dict[str, list[Record]]:
    records = list(read_records(path))
    groups = [str(r.meta.get("split_group_id") or state_key(r.request.state)) for r in records]
    split_of = assign_splits(groups, _FILE_SHARES)
    return {s: [r for r, g in zip(records, groups, strict=True) if split_of[g] == s] for s in _FILE_SHARES}


def _select(splits: dict[str, list[Record]], wanted: Mapping[str, int], recipe: Recipe) -> dict[str, list[Record]]:
    """Keep the named sources, with at most so many training scenes of each."""
    by_source: dict[str, list[Record]] = defaultdict(list)
    for record in splits[TRAIN]:
        by_source[str(record.meta.get("source"))].append(record)
    if unknown := sorted(set(wanted) - set(by_source)):
        raise DataError(f"[scenes] names {unknown}, but {recipe.data} has the sources {sorted(by_source)}")
    selected = {s: [r for r in records if wanted.get(str(r.meta.get("source")))] for s, records in splits.items()}
    selected[TRAIN] = [
        record
        for source, count in wanted.items()
        for record in seeded(recipe.seed, source).sample(by_source[source], min(count, len(by_source[source])))
    ]
    return selected


def _example(record: Record, encoder: Encoder) -> Example:
    try:
        return Example(encoder.encode(record.request), list(record.labels.values()))
    except RequestError as error:
        raise DataError(f"{record.place}: {error}") from None
