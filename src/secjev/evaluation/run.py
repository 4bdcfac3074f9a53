"""Ask a model labelled questions."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from secjev.cluster import on_cluster, portable
from secjev.corpus.assemble import set_path
from secjev.corpus.records import Record, read_records, split_path
from secjev.corpus.splits import DEVELOPMENT, SPLITS, TEST, digest, seeded
from secjev.evaluation.outcomes import Outcome
from secjev.evaluation.variations import paraphrased, reordered
from secjev.protocol.answers import Judgement
from secjev.protocol.errors import DataError, RequestError, SecjevError
from secjev.protocol.request import Question, Request
from secjev.runtime.engine import Judge
from secjev.runtime.model import load
from secjev.terminal import progress_bar

_BATCH = 32
# The fields of `_meta` whose values are each reported apart.
_SLICED_BY = ("origin", "source", "held_out_wording", "held_out_layout", "layout", "position", "capture", "signal")


_Asked = Sequence[tuple[str, Request]]  # requests, each with its place
Spread = Callable[[Sequence[_Asked]], Iterator[list[list[Judgement]]]]  # judges batches elsewhere


def read_labelled(data: Path, part: str | None = None, test: bool = False) -> list[Record]:
    """A file's records, or those of a corpus's split or set. Test records are refused unless `test` allows them."""
    path = data
    if data.is_dir():
        part = part or (TEST if test else DEVELOPMENT)
        sets = sorted(file.name.partition(".")[0] for file in set_path(data, "").parent.glob("*.jsonl.gz"))
        if part not in (*SPLITS, *sets):
            raise DataError(f"{data} has no split or set {part!r}: it has {', '.join((*SPLITS, *sets))}")
        path = split_path(data, part) if part in SPLITS else set_path(data, part)
    elif part:
        raise DataError(f"--split is for a corpus folder, and {data} is none")
    records = list(read_records(path))
    if not records:
        raise DataError(f"{path} has no records")
    if not test and (path.parts[-2:] == split_path(Path(), TEST).parts or any(map(_is_test, records))):
        raise DataError(
            f"{path} is a test split, which is for final figures and not for choices: pass --test to use it"
        )
    return records


def _is_test(record: Record) -> bool:
    return record.meta.get("split_subset") == TEST


def evaluate(model: Judge | Spread, records: Sequence[Record], varied_scenes: int = 0) -> list[Outcome]:
    """An outcome for each question. A sample of `varied_scenes` is asked again, paraphrased and reordered."""
    random = seeded("variations")
    sample = sorted(random.sample(range(len(records)), min(varied_scenes, len(records))))
    ways: dict[str, Callable[[Record, str, Question], Question | None]] = {
        "same_when_paraphrased": lambda r, name, q: paraphrased(q, r.labels[name], random, _is_test(r)),
        "same_when_reordered": lambda _, __, q: reordered(q, random),
    }
    again = []
    for index, (field, vary) in ((index, way) for index in sample for way in ways.items()):
        record = records[index]
        questions = {name: v for name, q in record.request.questions.items() if (v := vary(record, name, q))}
        if questions:
            again.append((index, field, record.request.model_copy(update={"questions": questions})))
    asked = [(r.place, r.request) for r in records] + [(records[index].place, request) for index, _, request in again]
    keys = [json.dumps([request.state, *map(dict, request.questions.values())]) for _, request in asked]
    distinct = dict(zip(keys, asked, strict=True))  # real logs repeat themselves
    answers = dict(zip(distinct, _judged(model, list(distinct.values())), strict=True))
    judged = [answers[key] for key in keys]
    outcomes = [dict(_outcomes(record, judgements)) for record, judgements in zip(records, judged, strict=False)]
    for (index, field, request), judgements in zip(again, judged[len(records) :], strict=True):
        for (name, question), (probabilities, _) in zip(request.questions.items(), judgements, strict=True):
            first, key = outcomes[index][name], question.options[list(probabilities).index(max(probabilities))].key
            outcomes[index][name] = first.model_copy(update={field: key == first.options[first.answer]})
    return [outcome for scene in outcomes for outcome in scene.values()]


def on_ray(address: str, options: dict[str, Any]) -> Spread:
    """`options` are `load`'s arguments."""
    return lambda batches: on_cluster(address, [batches], iter, partial(_loaded, portable(options)))


def _loaded(options: dict[str, Any]) -> Callable[[_Asked], list[list[Judgement]]]:
    return partial(_batch, load(**options))


def _judged(model: Judge | Spread, asked: _Asked) -> Iterator[list[Judgement]]:
    batches = [asked[first : first + _BATCH] for first in range(0, len(asked), _BATCH)]
    with progress_bar("Asking", len(asked)) as advance:
        for judged in model(batches) if callable(model) else map(partial(_batch, model), batches):
            advance("", len(judged))
            yield from judged


def _batch(model: Judge, batch: _Asked) -> list[list[Judgement]]:
    try:
        return model.judge([request for _, request in batch])
    except RequestError:  # ask one at a time, to name the record
        return [_alone(model, *entry) for entry in batch]


def _alone(model: Judge, place: str, request: Request) -> list[Judgement]:
    try:
        return model.judge([request])[0]
    except SecjevError as error:
        raise DataError(f"{place}: {error}") from None


def _outcomes(record: Record, judgements: Sequence[Judgement]) -> Iterator[tuple[str, Outcome]]:
    meta, state, group = record.meta, digest(record.request.state), record.group
    slices = [key if meta[key] is True else f"{key}: {meta[key]}" for key in _SLICED_BY if meta.get(key)]
    for (name, question), (probabilities, familiar) in zip(record.request.questions.items(), judgements, strict=True):
        label = record.labels[name]
        yield (
            name,
            Outcome(
                id=digest([state, question.instructions, question.options, label.option, label.task]),
                line=record.line,
                question=name,
                task=label.task,
                type=question.type,
                source=str(meta.get("source", "")),
                group=group,
                slices=slices,
                gold_class=label.gold_class,
                options=[option.key for option in question.options],
                label=label.option,
                probabilities=list(probabilities),
                familiar=familiar,
            ),
        )
