"""What a pack's scanner does, in two steps: one that needs the history, and one that needs the model."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from secjev.files import Lines
from secjev.packs import get_pack
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError
from secjev.protocol.request import Question, validate_request
from secjev.scan.asker import CachedModel, escalation_failure
from secjev.scan.finding import MODEL, REVIEW, Draft, Finding
from secjev.scan.incident import Incident
from secjev.scan.settings import Settings

Result = Finding | Draft | Incident


class Scanner(ABC):
    name: ClassVar[str]
    read: Callable[[Path, Tally, Lines], Iterator[Any]]
    record: ClassVar[type | None] = None  # if all files' records of this type share one timeline
    is_timed: ClassVar[bool] = False  # else, whether each log's records must be in order of time

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.own = {n: q for pack in settings.own_packs if pack.reads == self.name for n, q in pack.questions.items()}

    def time_of(self, record: Any) -> float:
        time: float = record.time or 0
        return time

    def identity(self, record: Any) -> Hashable:
        """What is equal in two logs' records of one event, within one second."""
        return tuple(record[1:])

    @abstractmethod
    def scan(self, records: Iterable[tuple[str, Any]]) -> Iterator[Result]:
        """From records with their files. A record gives a draft if the model or a user's questions have a say."""

    def asked(self) -> dict[str, Any]:
        return dict(get_pack(self.name).questions)

    @cached_property
    def questions(self) -> dict[str, Question]:
        return validate_request({"state": "", "questions": self.asked()}).questions

    def decide(self, drafts: Sequence[Draft], asker: CachedModel) -> Iterator[Finding]:
        """The findings of drafts that `ask`."""
        for draft, answers in zip(drafts, asker.answers(self.name, drafts, self.questions), strict=True):
            finding = draft.finding._replace(decided_by=MODEL)
            if isinstance(answers, str):
                yield finding.adding(REVIEW, answers)
                continue
            finding = finding._replace(answers={**finding.answers, **answers})
            if failure := next(filter(None, map(escalation_failure, answers.values())), None):
                yield finding.adding(REVIEW, f"the escalation failed: {failure}")
            elif any(answer["x_familiar"] is False for answer in answers.values()):
                yield finding.adding(REVIEW, "the model wasn't trained on such a question or state")
            else:
                yield self.concluded(finding)

    def concluded(self, finding: Finding) -> Finding:
        """With the verdict that follows from the model's `answers`."""
        return finding


class RecordScanner(Scanner):
    """One that gives a result for each record, and leaves it to `grouping` to make incidents of this `kind`."""

    kind: ClassVar[str]

    @abstractmethod
    def drafts(self, records: Iterable[Any]) -> Iterator[Draft | Finding]:
        """One for each record, in order."""

    def scan(self, records: Iterable[tuple[str, Any]]) -> Iterator[Result]:
        files: deque[str] = deque()

        def bare() -> Iterator[Any]:
            for file, record in records:
                files.append(file)
                yield record

        def placed(finding: Finding) -> Finding:
            return finding._replace(file=files.popleft(), pack=self.name, kind=self.kind)

        try:
            for draft in self.drafts(bare()):
                yield draft._replace(finding=placed(draft.finding)) if isinstance(draft, Draft) else placed(draft)
        except DataError as error:
            raise DataError(f"{files[0]}, {error}") from None
