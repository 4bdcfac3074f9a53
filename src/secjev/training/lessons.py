"""One showing of a scene: which questions it asks, and everything that is to be learned from it."""

from collections.abc import Collection
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import GENERAL, INJECTED, OTHER
from secjev.corpus.others import has_policy, other_policy, other_question
from secjev.corpus.records import Label, Record
from secjev.encoding.encoder import Encoded, Encoder
from secjev.protocol.errors import TooLongError
from secjev.protocol.request import Question, validate_request
from secjev.training.data import task_key

# The share of scenes that get a question from outside the data; more in a short run, which needs about so many.
_OTHER_QUESTION_SHARE, _OTHER_QUESTIONS = 0.2, 2_000
_OTHER_POLICY_SHARE = 0.15


class Target(NamedTuple):
    kind: str  # the right row of the tasks probe
    question_type: str
    label: Label | None  # None for a question that is only there to be recognised as unfamiliar


@dataclass(frozen=True)
class Lesson:
    encoded: Encoded
    targets: list[Target]  # by question
    marks: dict[str, NDArray[np.bool_]]  # by state token

    @property
    def tokens(self) -> int:
        return self.encoded.tokens

    @property
    def state_tokens(self) -> int:
        return sum(map(len, self.encoded.blocks))

    @property
    def is_tool_result(self) -> bool:
        return INJECTED in self.marks

    @property
    def is_harmless_tool_result(self) -> bool:
        return self.is_tool_result and not self.marks[INJECTED].any()


@dataclass(frozen=True)
class Teacher:
    encoder: Encoder
    tasks: Collection[str]  # any other task in the data is general
    scenes: int  # in the whole run

    def plain(self, record: Record) -> Lesson:
        """The record as it is."""
        return self._lesson(record, record.request.state, dict(record.request.questions), record.labels)

    def varied(self, record: Record, random: Random, training: bool, most_questions: int | None) -> Lesson:
        """Some of the record's questions and, now and then, a question or a policy that the data doesn't have."""
        state, names = record.request.state, list(record.labels)
        names = random.sample(names, min(len(names), most_questions or len(names)))
        questions = {name: record.request.questions[name] for name in names}
        labels = {name: record.labels[name] for name in names}
        others = []
        for name, label in record.labels.items():
            if has_policy(label.task) and "action_names" in record.meta and random.random() < _OTHER_POLICY_SHARE:
                state, question = other_policy(random, state, label.task, record.meta, training)
                others.append(question)
                questions.pop(name, None)
        if random.random() < max(_OTHER_QUESTION_SHARE, _OTHER_QUESTIONS / self.scenes):
            trained = (key.rpartition(":")[0] for key in self.tasks)
            others.append(other_question(random, record, trained, training))
        if others:
            named = {f"{OTHER} {index}": question for index, question in enumerate(others)}
            questions |= validate_request({"state": "", "questions": named}).questions
        try:
            return self._lesson(record, state, questions, labels)
        except TooLongError:  # the record itself was checked, but may leave no room for more
            return self.plain(record)

    def _lesson(
        self, record: Record, state: object, questions: dict[str, Question], labels: dict[str, Label]
    ) -> Lesson:
        encoded = self.encoder.encode(record.request.model_copy(update={"state": state, "questions": questions}))
        targets = []
        for name, question in questions.items():
            label = labels.get(name)
            key = task_key(label.task, question.type) if label else None
            targets.append(
                Target(OTHER if key is None else key if key in self.tasks else GENERAL, question.type, label)
            )
        marks = self.encoder.marked_tokens(encoded, record.marks) if record.marks else {}
        return Lesson(encoded, targets, marks)
