"""Labelled System One requests as JSON Lines: the format of corpora and of users' training data."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from secjev.files import numbered_lines
from secjev.protocol.errors import DataError, Problem, RequestError, located
from secjev.protocol.request import Noul, Question, Request, validate_request
from secjev.protocol.values import parse_json

SPLITS = TRAIN, CALIBRATION, DEVELOPMENT, TEST = ("train", "calibration", "development", "test")

_BOOLEAN_SPELLINGS = {"yes": "true", "no": "false", "1": "true", "0": "false"}


@dataclass(frozen=True)
class Label:
    option: int  # the right option's index
    task: str  # the question's `src`, else its id
    gold_class: str  # the question's `class` where actions were renamed, else the right option's key


@dataclass(frozen=True)
class Record:
    request: Request
    labels: dict[str, Label]  # by question id, in the request's order
    meta: dict[str, Any]
    place: str  # file and line


def split_path(corpus: Path, split: str) -> Path:
    return corpus / "records" / f"{split}.jsonl.gz"


def read_records(path: Path) -> Iterator[Record]:
    """The records of a file, gzipped or not. A bad one raises a `DataError` with its file and line."""
    for number, line in numbered_lines(path):
        if line.strip():
            place = f"{path}, line {number}"
            try:
                yield parse_record(parse_json(line), place)
            except RequestError as error:
                raise DataError(f"{place}: {error}") from None


def parse_record(data: Any, place: str) -> Record:
    request = validate_request(data)
    labels = {}
    for name, question in request.questions.items():
        fields = data["questions"][name]
        with located("questions", name, "label"):
            option = find_option(question, fields.get("label"))
        gold_class = fields.get("class", question.options[option].key)
        labels[name] = Label(option, str(fields.get("src", name)), str(gold_class))
    meta = data.get("_meta", {})
    if not isinstance(meta, dict):
        raise RequestError(Problem(("_meta",), "must be an object"))
    return Record(request, labels, meta, place)


def find_option(question: Question, label: Any) -> int:
    """The index of the option that `label` names, however a Boolean or its letter case is spelled."""
    keys = [option.key for option in question.options]
    if isinstance(label, str) and label in keys:
        return keys.index(label)
    if isinstance(label, str | int | float):
        spelling = str(label).strip().casefold().removesuffix(".0")
        if isinstance(question, Noul):
            spelling = _BOOLEAN_SPELLINGS.get(spelling, spelling)
        matches = [index for index, key in enumerate(keys) if key.casefold() == spelling]
        if len(matches) == 1:
            return matches[0]
    found = "is missing" if label is None else f"{label!r} is no answer to this question"
    raise RequestError(Problem((), f"{found}: use one of {', '.join(keys)}"))
