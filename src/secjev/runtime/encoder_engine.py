"""nano, or another model on a BERT encoder, behind the interface that `Model` wants."""

from collections.abc import Sequence

from secjev.checkpoint.format import Checkpoint
from secjev.encoding.encoder import Encoded, Encoder
from secjev.protocol.answers import Judgement
from secjev.protocol.request import Request
from secjev.runtime.cpu import CpuBackend
from secjev.runtime.familiar import Calibration


class EncoderEngine:
    def __init__(self, checkpoint: Checkpoint, precision: str, temperature: float | None, threads: int) -> None:
        self.name, self.released, self.precision = checkpoint.name, checkpoint.released, precision
        self._calibration = Calibration(checkpoint, temperature)
        self.temperature = self._calibration.temperature
        self.encode = Encoder(checkpoint.tokenizer_json, checkpoint.architecture.structured).encode
        self._backend = CpuBackend(checkpoint, precision, threads)

    def warm_up(self) -> None:
        self._backend.prepare()

    def judge(self, requests: Sequence[Request], encoded: Sequence[Encoded]) -> list[list[Judgement]]:
        return [
            [
                self._calibration.judge(*each, is_record=bool(own.structures))
                for each in zip(request.questions.values(), readouts, own.readable, strict=True)
            ]
            for request, own, readouts in zip(requests, encoded, self._backend.read(encoded), strict=True)
        ]

    def tasks(self, request: Request) -> list[str | None]:
        """For each question, the trained task that it is a wording of, however long the state is."""
        encoded = self.encode(request)
        asked = zip(request.questions.values(), *self._backend.read([encoded]), encoded.readable, strict=True)
        return [
            self._calibration.task(question, readout) if readable else None for question, readout, readable in asked
        ]
