"""nano, or another model on a BERT encoder, behind the interface that `Model` wants."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from secjev.checkpoint.format import INJECTED, MARKS, Checkpoint
from secjev.encoding.encoder import Encoded, Encoder
from secjev.protocol.answers import Judgement
from secjev.protocol.errors import TooLongError
from secjev.protocol.request import Question, Request
from secjev.runtime.cpu import CpuBackend, Reading
from secjev.runtime.engine import Judged
from secjev.runtime.familiar import Calibration, Readout, is_blank
from secjev.runtime.wording.check import Match, WordingCheck


class Restated(NamedTuple):
    """A request for the network: the caller's questions, then the canonical ones that may answer some of them."""

    encoded: Encoded
    stand_ins: Sequence[tuple[int, Match]]  # for each added question: the index of the caller's, and what it asks
    tokens: int  # of the caller's request


class EncoderEngine:
    def __init__(self, checkpoint: Checkpoint, precision: str, temperature: float | None, threads: int) -> None:
        self.name, self.released, self.precision = checkpoint.name, checkpoint.released, precision
        self._calibration, self._check = Calibration(checkpoint, temperature), WordingCheck(checkpoint.tasks)
        self.temperature, self._tasks = self._calibration.temperature, checkpoint.tasks
        self._encoder = Encoder(checkpoint.tokenizer_json, checkpoint.architecture.structured)
        self._marks = INJECTED in checkpoint.probes.get(MARKS, ())
        self._backend = CpuBackend(checkpoint, precision, threads)

    def warm_up(self) -> None:
        self._backend.prepare()

    def encode(self, request: Request) -> Restated:
        encoded, questions = self._encoder.encode(request), list(request.questions.values())
        stand_ins = [(at, match) for at, asked in enumerate(questions) for match in self._check.restatements(asked)]
        if stand_ins:
            asked = {str(at): question for at, question in enumerate(questions + [m.restated for _, m in stand_ins])}
            try:
                longer = self._encoder.encode(request.model_copy(update={"questions": asked}))
                return Restated(longer, stand_ins, encoded.tokens)
            except TooLongError:  # the caller's request is within the limits, so it gets an answer, if a flat one
                pass
        return Restated(encoded, (), encoded.tokens)

    def judge(self, requests: Sequence[Request], encoded: Sequence[Restated]) -> list[Judged]:
        return list(map(self._judged, requests, encoded, self._backend.read([each.encoded for each in encoded])))

    def _judged(self, request: Request, restated: Restated, reading: Reading) -> Judged:
        encoded, questions = restated.encoded, list(request.questions.values())
        readouts = list(reading.readouts[: len(questions)])
        matches = list(map(partial(self._match, request), questions, readouts))
        for (at, match), readout in zip(restated.stand_ins, reading.readouts[len(questions) :], strict=True):
            # Any state can be a tool result, so a task that is bound to this kind of state comes first.
            earlier = matches[at]
            is_first = earlier is None or (earlier.restated and self._tasks[match.task].records_only)
            if is_first and match.restated and match.task in self._calibration.believed(match.restated, readout):
                matches[at] = match
                readouts[at] = readout._replace(logits=readout.logits[::-1]) if match.reversed else readout
        if is_blank(request.state):
            judgements = list(map(self._calibration.flat, readouts))
        else:
            judgements = list(map(partial(self._judgement, encoded), questions, readouts, matches, encoded.readable))
        marks = partial(self._encoder.in_last_text, encoded, reading.injected) if self._marks else None
        matches = [match if readable else None for match, readable in zip(matches, encoded.readable, strict=False)]
        return Judged(judgements, encoded.state.readable, marks, matches=matches)

    def _match(self, request: Request, question: Question, readout: Readout) -> Match | None:
        """The trained task that both the probe and the question's words point to."""
        tasks = self._calibration.believed(question, readout)
        return next(filter(None, (self._check.match(task, question, request.state) for task in tasks)), None)

    def _judgement(
        self, encoded: Encoded, question: Question, readout: Readout, match: Match | None, readable: bool
    ) -> Judgement:
        task = match.task if match and (encoded.structures or not self._tasks[match.task].records_only) else None
        return self._calibration.judge(question.type, readout, task, readable and encoded.state.readable)

    def tasks(self, request: Request) -> Sequence[str | None]:
        """For each question, the trained task that it is a wording of as it stands, if the state is readable."""
        encoded = self._encoder.encode(request)
        [judged] = self.judge([request], [Restated(encoded, (), encoded.tokens)])
        return [match.task if match and judged.readable else None for match in judged.matches]
