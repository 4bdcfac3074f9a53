"""A loaded model: requests in, System One responses out."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, get_args

import numpy as np

from secjev.checkpoint.format import Checkpoint
from secjev.checkpoint.store import find_checkpoint, read_checkpoint
from secjev.encoding.encoder import Encoded, Encoder
from secjev.protocol.answers import Judgement, Response, build_answer
from secjev.protocol.errors import CheckpointError, SecjevError, located
from secjev.protocol.request import Request, validate_request
from secjev.runtime.cpu import CpuBackend, Precision
from secjev.runtime.cpu_weights import Floats
from secjev.runtime.familiar import Familiarity
from secjev.runtime.threads import usable_cpus


def load(
    model: str | os.PathLike[str] = "nano",
    *,
    precision: Precision = "int8",
    temperature: float | None = None,
    threads: int | None = None,
) -> "Model":
    """Load the bundled `nano`, or a checkpoint folder.

    `temperature` replaces the calibrated one; 1 switches calibration off. `threads` defaults to the CPUs that the
    process may use.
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
        self.temperature = temperature or checkpoint.temperature
        self._encoder = Encoder(checkpoint.tokenizer_json)
        self._backend = CpuBackend(checkpoint, precision, threads)
        self._familiarity = Familiarity(checkpoint.tasks)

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
        return list(map(self._response, checked, encoded, self._backend.logits(encoded)))

    def respond(self, request: Request) -> Response:
        """Answer a request that is already validated."""
        encoded = self._encoder.encode(request)
        return self._response(request, encoded, *self._backend.logits([encoded]))

    def judge(self, requests: Sequence[Request]) -> list[list[Judgement]]:
        """For each validated request, each question's unrounded probabilities in the order of its options."""
        encoded = [self._encoder.encode(request) for request in requests]
        return list(map(self._judgements, requests, encoded, self._backend.logits(encoded)))

    def _response(self, request: Request, encoded: Encoded, logits: Floats) -> Response:
        judged = zip(request.questions.items(), self._judgements(request, encoded, logits), strict=True)
        return {
            "model": self.name,
            "answers": {name: build_answer(question, judgement) for (name, question), judgement in judged},
            "usage": {"input_tokens": encoded.tokens, "output_tokens": 0},
        }

    def _judgements(self, request: Request, encoded: Encoded, raw_logits: Floats) -> list[Judgement]:
        logits = raw_logits.astype(np.float64) / self.temperature
        if not np.isfinite(logits).all():
            raise CheckpointError(f"the model {self.name} computed NaN or infinity: its weights are unusable")
        bounds = pairwise(accumulate(encoded.option_counts, initial=0))
        judgements = []
        for question, (start, end) in zip(request.questions.values(), bounds, strict=True):
            odds = np.exp(logits[start:end] - logits[start:end].max())
            familiar = encoded.readable and self._familiarity.knows(question)
            judgements.append(Judgement((odds / odds.sum()).tolist(), familiar))
        return judgements
