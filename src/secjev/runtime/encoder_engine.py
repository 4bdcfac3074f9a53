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
        asked = zip(request.questions.values(), reading.readouts, encoded.readable, strict=True)
        judgements = [self._calibration.judge(*each, is_record=bool(encoded.structures)) for each in asked]
        marks = partial(self._encoder.in_last_text, encoded, reading.injected) if self._marks else None
        return Judged(judgements, encoded.state.readable, marks)

    def tasks(self, request: Request) -> list[str | None]:
        """For each question, the trained task that it is a wording of, however long the state is."""
        encoded = self.encode(request)
        asked = zip(
            request.questions.values(), self._backend.read([encoded])[0].readouts, encoded.readable, strict=True
        )
        return [
            self._calibration.task(question, readout) if readable else None for question, readout, readable in asked
        ]
