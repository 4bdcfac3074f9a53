"""A loaded model: requests in, System One responses out."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from secjev.checkpoint.format import Checkpoint
from secjev.checkpoint.store import find_checkpoint, read_checkpoint
from secjev.encoding.encoder import Encoded, Encoder
from secjev.protocol.answers import Judgement, Response, build_answer
from secjev.protocol.errors import CheckpointError, SecjevError, located
from secjev.protocol.request import Request, validate_request
from secjev.runtime.cpu import CpuBackend, Precision
from secjev.runtime.familiar import Calibration, Readout
from secjev.runtime.threads import usable_cpus


def load(
    model: str | os.PathLike[str] = "nano",
    *,
    precision: Precision = "int8",
    temperature: float | None = None,
    threads: int | None = None,
) -> "Model":
    """Load the bundled `nano`, or a checkpoint folder.

    `temperature` replaces all calibration, that of unfamiliar questions too; 1 gives the raw probabilities.
    `threads` defaults to the CPUs that the process may use.
    """
    if precision not in get_args(Precision):
        raise SecjevError(f"the precision must be int8 or fp32, not {precision!r}")
    if temperature is not None and not 1e-6 <= temperature < math.inf:
        raise SecjevError(f"the temperature must be a positive number, not {temperature}")
    if threads is not None and threads < 1:
        raise SecjevError(f"the number of threads must be at least 1, not {threads}")
    return Model(read_checkpoint(find_checkpoint(model)), precision, temperature, threads or usable_cpus())


class Model:
    """Made by `load`. One instance can serve many threads."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision, temperature: float | None, threads: int) -> None:
        self.name = checkpoint.name
        self.released = checkpoint.released
        self.precision = precision
        self._calibration = Calibration(checkpoint, temperature)
        self.temperature = self._calibration.temperature
        self._encoder = Encoder(checkpoint.tokenizer_json, checkpoint.architecture.structured)
        self._backend = CpuBackend(checkpoint, precision, threads)

    def warm_up(self) -> None:
        """Prepare now what a first request of each usual size would otherwise wait for."""
        self._backend.prepare()

    def ask(self, state: Any, questions: Mapping[str, Any]) -> Response:
        """Answer typed questions about one state. A bad request raises `RequestError`."""
        return self.respond(validate_request({"state": state, "questions": questions}))

    def ask_many(self, requests: Iterable[dict[str, Any]]) -> list[Response]:
        """Answer requests, each `{"state": ..., "questions": ...}`, in order. All are checked before any runs."""
        checked, encoded = [], []
        for index, data in enumerate(requests):
            with located("requests", index):
                checked.append(validate_request(data))
                encoded.append(self._encoder.encode(checked[-1]))
        return list(map(self._response, checked, encoded, self._backend.read(encoded)))

    def respond(self, request: Request) -> Response:
        """Answer a request that is already validated."""
        encoded = self._encoder.encode(request)
        return self._response(request, encoded, *self._backend.read([encoded]))

    def judge(self, requests: Sequence[Request]) -> list[list[Judgement]]:
        """For each validated request, each question's unrounded probabilities in the order of its options."""
        encoded = [self._encoder.encode(request) for request in requests]
        return list(map(self._judgements, requests, encoded, self._backend.read(encoded)))

    def _response(self, request: Request, encoded: Encoded, readouts: list[Readout]) -> Response:
        judged = zip(request.questions.items(), self._judgements(request, encoded, readouts), strict=True)
        return {
            "model": self.name,
            "answers": {name: build_answer(question, judgement) for (name, question), judgement in judged},
            "usage": {"input_tokens": encoded.tokens, "output_tokens": 0},
        }

    def _judgements(self, request: Request, encoded: Encoded, readouts: list[Readout]) -> list[Judgement]:
        if not all(np.isfinite(logits).all() for readout in readouts for logits in readout):
            raise CheckpointError(f"the model {self.name} computed NaN or infinity: its weights are unusable")
        asked = zip(request.questions.values(), readouts, encoded.readable, strict=True)
        return [self._calibration.judge(*each, is_record=bool(encoded.structures)) for each in asked]
