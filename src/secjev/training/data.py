"""A recipe's data, checked before any training starts."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from secjev.checkpoint.format import TrainedTask
from secjev.corpus.records import Record, read_records, split_path
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, TRAIN, assign_splits, seeded
from secjev.evaluation.metrics import grouped
from secjev.protocol.errors import DataError, RequestError
from secjev.protocol.request import Request
from secjev.training.recipe import Recipe

_FILE_SHARES = {TRAIN: 0.8, CALIBRATION: 0.1, DEVELOPMENT: 0.1}
_RECORDS_ONLY_SHARE = 0.99


@dataclass(frozen=True)
class Data:
    train: list[Record]  # one epoch
    calibration: list[Record]
    development: list[Record]
    general_calibration: list[Record]
    tasks: dict[str, TrainedTask]  # those that the model will call familiar
    digest: str  # of the files, so that a run is never resumed on other data


def task_key(task: str, question_type: str) -> str:
    return f"{task}:{question_type}"


def load_data(recipe: Recipe, is_record: Callable[[Request], bool]) -> Data:
    """Read a corpus folder's splits, never its test split; or split one file by group.

    `is_record` must refuse a request that is too long for the model.
    """
    own, paths = _read(recipe.data)
    general, general_paths = _read(recipe.general) if recipe.general else ({split: [] for split in own}, [])
    sources = {_source(record) for record in own[TRAIN] + general[TRAIN]}
    for table, named in (("scenes", recipe.scenes), ("repeats", recipe.repeats)):
        if unknown := sorted(set(named or ()) - sources):
            raise DataError(f"[{table}] names {unknown}, but the data has the sources {sorted(sources)}")
    trained, replayed = _chosen(own[TRAIN], recipe), _chosen(general[TRAIN], recipe)
    held_out = {
        split: _sample([r for r in own[split] if recipe.scenes is None or recipe.scenes.get(_source(r))], recipe, split)
        for split in (CALIBRATION, DEVELOPMENT)
    }
    for split, records in {TRAIN: trained, **held_out}.items():
        if not records:
            raise DataError(f"{recipe.data} has no {split} scenes: it needs at least ten different states")
    data = Data(
        train=[record for record in trained + replayed for _ in range(recipe.repeats.get(_source(record), 1))],
        general_calibration=_sample(general[CALIBRATION], recipe, CALIBRATION),
        tasks=_tasks(zip(trained, _check(trained, is_record), strict=True)),
        digest=hashlib.sha256(b"".join(path.read_bytes() for path in paths + general_paths)).hexdigest(),
        **held_out,
    )
    _check(replayed + data.calibration + data.development + data.general_calibration, is_record)
    return data


def _read(path: Path) -> tuple[dict[str, list[Record]], list[Path]]:
    if path.is_dir():
        paths = [split_path(path, split) for split in _FILE_SHARES]
        return {split: list(read_records(file)) for split, file in zip(_FILE_SHARES, paths, strict=True)}, paths
    records = list(read_records(path))
    groups = [record.group for record in records]
    split_of = assign_splits(groups, _FILE_SHARES)
    return {s: [r for r, g in zip(records, groups, strict=True) if split_of[g] == s] for s in _FILE_SHARES}, [path]


def _source(record: Record) -> str:
    return str(record.meta.get("source"))


def _chosen(records: list[Record], recipe: Recipe) -> list[Record]:
    if recipe.scenes is None:
        return records
    return [
        record
        for source, own in grouped(records, _source).items()
        for record in seeded(recipe.seed, source).sample(own, min(recipe.scenes.get(source, 0), len(own)))
    ]


def _sample(records: list[Record], recipe: Recipe, split: str) -> list[Record]:
    """At most `held_out_scenes`. Sources take turns, so that a small one's tasks are measured too."""
    turns = [
        (turn, source, record)
        for source, own in grouped(records, _source).items()
        for turn, record in enumerate(seeded(recipe.seed, split).sample(own, len(own)))
    ]
    return [record for *_, record in sorted(turns, key=lambda entry: entry[:2])[: recipe.held_out_scenes]]


def _check(records: list[Record], is_record: Callable[[Request], bool]) -> list[bool]:
    """Whether each state is read as a record. One that is too long is refused with its place."""
    whole = []
    for record in records:
        try:
            whole.append(is_record(record.request))
        except RequestError as error:
            raise DataError(f"{record.place}: {error}") from None
    return whole


def _tasks(records: Iterable[tuple[Record, bool]]) -> dict[str, TrainedTask]:
    seen: dict[tuple[str, str], list[tuple[int, bool]]] = defaultdict(list)
    for record, whole in records:
        for name, question in record.request.questions.items():
            seen[record.labels[name].task, question.type].append((len(question.options), whole))
    return {
        task_key(*key): TrainedTask(
            type=key[1],
            option_counts=sorted({count for count, _ in shown}),
            records_only=sum(whole for _, whole in shown) >= _RECORDS_ONLY_SHARE * len(shown),
        )
        for key, shown in sorted(seen.items())
    }
