"""A sample for people to answer without seeing the labels, and how far they agree with those and each other."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from secjev.corpus.records import Record, find_option, read_records, split_path
from secjev.corpus.splits import DEVELOPMENT, digest, seeded
from secjev.files import numbered_lines, replaced_file
from secjev.packs.reading.formats import Format
from secjev.packs.reading.rows import read_rows
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError

_COLUMNS = ("id", "task", "state", "question", "options", "answer")
_LABELS = "the labels"


class Agreement(NamedTuple):
    first: str
    second: str
    questions: int
    agreement: float
    kappa: float | None  # undefined where both gave one and the same answer throughout


def _questions(folder: Path) -> dict[str, tuple[Record, str]]:
    """The development split's questions by id, so that a review never spends the test split."""
    records = read_records(split_path(folder, DEVELOPMENT))
    return {f"q-{digest([record.request.state, name])}": (record, name) for record in records for name in record.labels}


def _cell(value: Any) -> str:
    """JSON starts with a quote or a bracket, so a spreadsheet never takes it for a formula."""
    return json.dumps(value, ensure_ascii=False, indent=1)


def export_sample(folder: Path, sheet: Path, per_task: int) -> int:
    """Write a CSV whose `answer` column is empty, and return its number of questions."""
    if sheet.exists():
        raise DataError(f"{sheet} already exists and may hold answers: name another file")
    by_task = defaultdict(list)
    for key, (record, name) in _questions(folder).items():
        question, task = record.request.questions[name], record.labels[name].task
        options = {option.key: option.description for option in question.options}
        by_task[task].append((key, *map(_cell, (task, record.request.state, question.instructions, options)), ""))
    rows = [
        row for task, every in sorted(by_task.items()) for row in seeded(task).sample(every, min(per_task, len(every)))
    ]
    with replaced_file(sheet) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *rows])
    return len(rows)


def _answers(sheet: Path, questions: dict[str, tuple[Record, str]]) -> Iterator[tuple[str, str]]:
    def answer(_: int, key: str, given: str) -> tuple[str, str] | None:
        if (key := key.strip().lower()) not in questions:
            raise ValueError(f"{key!r} is no question of this corpus")
        record, name = questions[key]
        question = record.request.questions[name]
        return (key, question.options[find_option(question, given)].key) if given.strip() else None

    review = Format("a review sheet", {"id": "*id", "answer": "*answer"}, answer)
    return read_rows(sheet, numbered_lines(sheet), [review], Tally())


def score_reviews(folder: Path, sheets: Sequence[Path]) -> list[Agreement]:
    """Agreement of each pair among the labels and the sheets, on the questions that both answered."""
    from sklearn.metrics import cohen_kappa_score

    questions = _questions(folder)
    raters = {
        _LABELS: {key: r.request.questions[n].options[r.labels[n].option].key for key, (r, n) in questions.items()}
    }
    for sheet in sheets:
        raters[str(sheet)] = dict(_answers(sheet, questions))
        if not raters[str(sheet)]:
            raise DataError(f"{sheet} has no answers: fill in its `answer` column")
    agreements = []
    for first, second in combinations(raters, 2):
        if shared := sorted(raters[first].keys() & raters[second].keys()):
            one, other = ([raters[rater][key] for key in shared] for rater in (first, second))
            kappa = float(cohen_kappa_score(one, other)) if len({*one, *other}) > 1 else None
            share = sum(a == b for a, b in zip(one, other, strict=True)) / len(shared)
            agreements.append(Agreement(first, second, len(shared), share, kappa))
    return agreements
