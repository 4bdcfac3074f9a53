"""nano, or another model on a BERT encoder, behind the interface that `Model` wants."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.format import INJECTED, MARKS, Checkpoint
from secjev.encoding.encoder import Encoded, Encoder
from secjev.protocol.errors import TooLongError
from secjev.protocol.request import Question, Request
from secjev.runtime.cpu import CpuBackend, Reading
from secjev.runtime.engine import Outputs
from secjev.runtime.familiar import Calibration, Readout, is_blank
from secjev.runtime.wording.asked import POLICY_FIELD, Match
from secjev.runtime.wording.check import WordingCheck

_LEAST_DECIDED = 0.9  # of a policy's probability, which must lie on answers that leave one action


class Restated(NamedTuple):
    """A request for the network: the caller's questions, then the canonical ones that may answer some of them."""

    passes: Sequence[Encoded]  # the canonical ones have their own if the state holds a policy, which they must not see
    matches: Sequence[Sequence[Match]]  # for each of the caller's questions
    stand_ins: dict[Any, int]  # from each canonical question's instructions to its place after the caller's
    tokens: int  # of the caller's request


class _Answer(NamedTuple):
    match: Match | None = None
    probabilities: NDArray[np.float64] | None = None  # if the state is like those that its task was trained on


def _numbered(questions: Iterable[Question]) -> dict[str, Question]:
    return {str(at): question for at, question in enumerate(questions)}


class EncoderEngine:
    def __init__(self, checkpoint: Checkpoint, precision: str, temperature: float | None, threads: int) -> None:
        self.name, self.released, self.precision = checkpoint.name, checkpoint.released, precision
        self._calibration, self._check = Calibration(checkpoint, temperature), WordingCheck(checkpoint.tasks)
        self.temperature, self._tasks = self._calibration.temperature, checkpoint.tasks
        self._encoder = Encoder(checkpoint.tokenizer_json)
        self._marks = INJECTED in checkpoint.probes.get(MARKS, ())
        self._backend = CpuBackend(checkpoint, precision, threads)

    def warm_up(self) -> None:
        self._backend.prepare()
        self._check.warm_up()

    def encode(self, request: Request) -> Restated:
        encoded, state = self._encoder.encode(request), request.state
        questions = list(request.questions.values())
        matches = [
            self._check.restatements(question, state) if readable else ()
            for question, readable in zip(questions, encoded.readable, strict=True)
        ]
        stand_ins = {asked.instructions: asked for own in matches for match in own for _, asked in match.stand_ins}
        passes, added = [encoded], _numbered(stand_ins.values())
        if isinstance(state, dict) and POLICY_FIELD in state and added:
            evidence = {key: value for key, value in state.items() if key != POLICY_FIELD}
            passes.append(self._encoder.encode(Request.model_construct(state=evidence, questions=added)))
        elif added:
            try:
                passes = [self._encoder.with_questions(encoded, _numbered([*questions, *added.values()]))]
            except TooLongError:  # only together: the caller's request is within the limits
                passes.append(self._encoder.with_questions(encoded, added))
        return Restated(
            passes, matches, {text: at for at, text in enumerate(stand_ins, len(questions))}, encoded.tokens
        )

    def judge(self, requests: Sequence[Request], encoded: Sequence[Restated]) -> list[Outputs]:
        readings = iter(self._backend.read([each for restated in encoded for each in restated.passes]))
        return [
            self._outputs(request, restated, list(islice(readings, len(restated.passes))))
            for request, restated in zip(requests, encoded, strict=True)
        ]

    def _outputs(self, request: Request, restated: Restated, readings: Sequence[Reading]) -> Outputs:
        encoded, readouts = restated.passes[0], [readout for reading in readings for readout in reading.readouts]
        judgements, matches, blank = [], [], is_blank(request.state)
        for at, question in enumerate(request.questions.values()):
            match, trained = self._in_other_words(restated, readouts, at)
            if match is None:
                match, trained = self._as_asked(question, request.state, encoded, readouts[at])
            matches.append(match if encoded.readable[at] else None)
            readable = encoded.readable[at] and encoded.state.readable
            judgements.append(
                self._calibration.flat(readouts[at])
                if blank
                else self._calibration.judge(question.type, readouts[at], trained, readable)
            )
        marks = partial(self._encoder.in_last_text, encoded, readings[0].injected) if self._marks else None
        return Outputs(judgements, encoded.state.readable, marks, matches=matches)

    def _as_asked(self, question: Question, state: Any, encoded: Encoded, readout: Readout) -> _Answer:
        """By the trained task that both the probe and the question's words point to."""
        for task in self._calibration.believed(question, readout):
            if match := self._check.match(task, question, state):
                return _Answer(match, self._calibration.trained(readout, task) if self._fits(task, encoded) else None)
        return _Answer()

    def _in_other_words(self, restated: Restated, readouts: Sequence[Readout], at: int) -> _Answer:
        """By canonical questions, if the probe knows them on this state."""
        # Any state can be a tool result, so a task that is bound to one kind of state comes first.
        for match in sorted(restated.matches[at], key=lambda match: not self._tasks[match.task].records_only):
            answers = []
            for task, question in match.stand_ins:
                readout = readouts[restated.stand_ins[question.instructions]]
                if task in self._calibration.believed(question, readout):
                    answers.append(self._calibration.trained(readout, task))
            if len(answers) == len(match.stand_ins):
                probabilities = match.probabilities(answers)
                decided = probabilities.sum()
                is_answered = decided >= _LEAST_DECIDED and self._fits(match.task, restated.passes[-1])
                return _Answer(match, probabilities / decided if is_answered else None)
        return _Answer()

    def _fits(self, task: str, encoded: Encoded) -> bool:
        return bool(encoded.structures) or not self._tasks[task].records_only

    def tasks(self, request: Request) -> Sequence[str | None]:
        """For each question, the trained task that it asks the right way round, if the state is readable."""
        [outputs] = self.judge([request], [self.encode(request)])
        return [own.task if own and own.is_as_trained and outputs.readable else None for own in outputs.matches]
