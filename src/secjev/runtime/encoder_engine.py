"""nano, or another model on a BERT encoder, behind the interface that `Model` wants."""

from collections.abc import Sequence
from functools import partial

from secjev.checkpoint.format import INJECTED, MARKS, Checkpoint
from secjev.encoding.encoder import Encoded, Encoder
from secjev.protocol.request import Request
from secjev.runtime.cpu import CpuBackend, Reading
from secjev.runtime.engine import Judged
from secjev.runtime.familiar import Calibration


class EncoderEngine:
    def __init__(self, checkpoint: Checkpoint, precision: str, temperature: float | None, threads: int) -> None:
        self.name, self.released, self.precision = checkpoint.name, checkpoint.released, precision
        self._calibration = Calibration(checkpoint, temperature)
        self.temperature = self._calibration.temperature
        self._encoder = Encoder(checkpoint.tokenizer_json, checkpoint.architecture.structured)
        self.encode, self._marks = self._encoder.encode, INJECTED in checkpoint.probes.get(MARKS, ())
        self._backend = CpuBackend(checkpoint, precision, threads)

    def warm_up(self) -> None:
        self._backend.prepare()

    def judge(self, requests: Sequence[Request], encoded: Sequence[Encoded]) -> list[Judged]:
        return list(map(self._judged, requests, encoded, self._backend.read(encoded)))

    def _judged(self, request: Request, encoded: Encoded, reading: Reading) -> Judged:
        asked = list(zip(request.questions.values(), reading.readouts, encoded.readable, strict=True))
        state_readable, is_record = encoded.state.readable, bool(encoded.structures)
        judgements = [self._calibration.judge(q, out, own and state_readable, is_record) for q, out, own in asked]
        tasks = [self._calibration.task(question, out) if own else None for question, out, own in asked]
        marks = partial(self._encoder.in_last_text, encoded, reading.injected) if self._marks else None
        return Judged(judgements, state_readable, marks, tasks=tasks)

    def tasks(self, request: Request) -> Sequence[str | None]:
        """For each question, the trained task that it is a wording of, if the state is readable."""
        [judged] = self.judge([request], [self.encode(request)])
        return judged.tasks if judged.readable else [None] * len(judged.tasks)
