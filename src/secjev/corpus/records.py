"""Labelled System One requests as JSON Lines: the format of corpora and of users' training data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from secjev.corpus.splits import state_key
from secjev.encoding.render import flat_text
from secjev.files import numbered_lines
from secjev.protocol.errors import DataError, Problem, RequestError, located
from secjev.protocol.request import Noul, Question, Request, validate_request
from secjev.protocol.values import parse_json

_Value = TypeVar("_Value")

_BOOLEAN_SPELLINGS = {"yes": "true", "no": "false", "1": "true", "0": "false"}
_HINTS = TypeAdapter(dict[str, NonNegativeInt])
_PARAPHRASE: TypeAdapter[str | None] = TypeAdapter(str | None)
_MARKS = TypeAdapter(dict[str, list[tuple[NonNegativeInt, NonNegativeInt]]])


@dataclass(frozen=True)
class Label:
    option: int  # the right option's index
    task: str  # the question's `src`, else its id
    gold_class: str  # the question's `class` where actions were renamed, else the right option's key
    hints: dict[str, int] = field(default_factory=dict)  # counts and facts on the way to the answer
    paraphrase: str | None = None  # other instructions with the same meaning


@dataclass(frozen=True)
class Record:
    request: Request
    labels: dict[str, Label]  # by question id, in the request's order
    meta: dict[str, Any]
    file: str
    line: int
    marks: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # spans of the state's `flat_text`

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"

    @property
    def group(self) -> str:
        """Records of one group belong in one split, and are resampled together."""
        return str(self.meta.get("split_group_id") or state_key(self.request.state))


def split_path(corpus: Path, split: str) -> Path:
    return corpus / "records" / f"{split}.jsonl.gz"


def read_records(path: Path) -> Iterator[Record]:
    """The records of a file, gzipped or not. A bad one raises a `DataError` with its file and line."""
    for number, line in numbered_lines(path):
        if line.strip():
            try:
                yield parse_record(parse_json(line), str(path), number)
            except RequestError as error:
                raise DataError(f"{path}, line {number}: {error}") from None


def parse_record(data: Any, file: str = "", line: int = 0) -> Record:
    request = validate_request(data)
    labels = {}
    for name, question in request.questions.items():
        fields = data["questions"][name]
        with located("questions", name, "label"):
            option = find_option(question, fields.get("label"))
        gold_class = fields.get("class", question.options[option].key)
        with located("questions", name, "hints"):
            hints = _checked(_HINTS, fields.get("hints", {}), "must map names to whole numbers")
        with located("questions", name, "paraphrase"):
            paraphrase = _checked(_PARAPHRASE, fields.get("paraphrase"), "must be a string")
        labels[name] = Label(option, str(fields.get("src", name)), str(gold_class), hints, paraphrase)
    meta = data.get("_meta", {})
    if not isinstance(meta, dict):
        raise RequestError(Problem(("_meta",), "must be an object"))
    with located("_meta", "marks"):
        marks = _checked(_MARKS, meta.get("marks", {}), "must map names to lists of [start, end]")
        spans = [span for named in marks.values() for span in named]
        size = len(flat_text(request.state)) if spans else 0
        if not all(start <= end <= size for start, end in spans):
            raise RequestError(Problem((), "has a span that ends before it starts, or after the state's text does"))
    return Record(request, labels, meta, file, line, marks)


def _checked(adapter: TypeAdapter[_Value], value: Any, rule: str) -> _Value:
    try:
        return adapter.validate_python(value)
    except ValidationError:
        raise RequestError(Problem((), rule)) from None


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
