"""The stages of an answer, for callers that batch or queue requests themselves."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from secjev.protocol.answers import Response, build_answer
from secjev.protocol.errors import CheckpointError
from secjev.protocol.request import Request
from secjev.runtime.engine import Engine, Outputs
from secjev.runtime.escalation import Escalation


class Prepared(NamedTuple):
    request: Request
    encoded: Any


class Pipeline:
    """Prepare each request, run a batch of them, and respond to each."""

    def __init__(self, engine: Engine, escalation: Escalation | None) -> None:
        self._engine, self.escalation = engine, escalation

    def prepare(self, request: Request) -> Prepared:
        """Refuses what is too long, so that one request can't fail a batch."""
        return Prepared(request, self._engine.encode(request))

    def run(self, batch: Sequence[Prepared], escalate: bool = True) -> list[Outputs]:
        requests = [each.request for each in batch]
        results = self._engine.judge(requests, [each.encoded for each in batch])
        if not all(math.isfinite(sum(one.probabilities)) for outputs in results for one in outputs.judgements):
            raise CheckpointError(f"the model {self._engine.name} computed NaN or infinity: its weights are unusable")
        return list(map(self.escalation, requests, results)) if escalate and self.escalation else results

    def respond(self, prepared: Prepared, outputs: Outputs) -> Response:
        asked = zip(prepared.request.questions.items(), outputs.judgements, strict=True)
        answers = {name: build_answer(question, judgement) for (name, question), judgement in asked}
        for answer, note in zip(answers.values(), outputs.notes, strict=False):
            answer.update(note)
        return {
            "model": self._engine.name,
            "answers": answers,
            "usage": {"input_tokens": prepared.encoded.tokens, "output_tokens": 0},
        }

    def answer(self, batch: Sequence[Prepared], escalate: bool = True) -> list[Response]:
        """The last two stages together."""
        return list(map(self.respond, batch, self.run(batch, escalate)))
