"""What a pack's scanner does, in two steps: one that needs the history, and one that needs the model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from secjev.files import Lines
from secjev.packs import get_pack
from secjev.packs.reading.tally import Tally
from secjev.protocol.request import Question, validate_request
from secjev.scan.finding import Finding
from secjev.scan.settings import Settings


class Scanner(ABC):
    name: ClassVar[str]
    read: Callable[[Path, Tally, Lines], Iterator[Any]]  # static, like the next
    time_of: Callable[[Any], Any] | None = None  # if records must be in order of time

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.own = {n: q for pack in settings.own_packs if pack.reads == self.name for n, q in pack.questions.items()}

    @abstractmethod
    def drafts(self, records: Iterable[Any]) -> Iterator[Finding]:
        """One for each record, in order. It has a `state` if it `asks`, or if the user has questions of their own."""

    def asked(self) -> dict[str, Any]:
        return dict(get_pack(self.name).questions)

    @cached_property
    def questions(self) -> dict[str, Question]:
        return validate_request({"state": "", "questions": self.asked()}).questions

    def conclude(self, finding: Finding) -> None:  # noqa: B027
        """Set the verdict of a draft that `asks`, from the model's `answers`."""
