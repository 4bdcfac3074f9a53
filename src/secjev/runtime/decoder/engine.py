"""A decoder behind the interface that `Model` wants."""

from collections.abc import Sequence
from functools import cached_property

from secjev.checkpoint.decoder import Backbone, Card
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_checkpoint
from secjev.encoding.causal import CausalEncoded, CausalEncoder
from secjev.protocol.answers import Judgement
from secjev.protocol.errors import TooLongError
from secjev.protocol.request import Request, validate_request
from secjev.runtime.decoder.passes import Backend, Reader
from secjev.runtime.encoder_engine import EncoderEngine
from secjev.runtime.engine import Outputs
from secjev.runtime.familiar import is_blank, softmax
from secjev.runtime.options import Options
from secjev.runtime.wording.own import KnownWordings


class DecoderEngine:
    """Its probabilities are Kev's: one softmax, at one temperature."""

    def __init__(self, card: Card, backbone: Backbone, backend: Backend, precision: str, options: Options) -> None:
        self.name, self.released, self.precision = card.name, card.released, precision
        self.temperature = options.temperature or card.temperature
        self.encode = CausalEncoder(card.tokenizer_json, card.markers, card.interface).encode
        self.reader = Reader(card, backbone, backend, options.state_cache_bytes)
        self._card, self._wordings, self._threads = card, KnownWordings(card.tasks), options.threads

    def warm_up(self) -> None:
        request = validate_request({"state": "", "questions": {"q": {"type": "noul", "instructions": "Ready?"}}})
        self.judge([request], [self.encode(request)])

    def judge(self, requests: Sequence[Request], encoded: Sequence[CausalEncoded]) -> list[Outputs]:
        return [
            Outputs(
                [
                    Judgement(softmax(logits, self.temperature).tolist(), familiar)
                    for logits, familiar in zip(own, self._familiar(request), strict=True)
                ]
            )
            for request, own in zip(requests, self.reader.logits(encoded), strict=True)
        ]

    def _familiar(self, request: Request) -> list[bool]:
        """A decoder has no probe of its own. nano's recognises the packs' tasks; any other is known by its words."""
        if is_blank(request.state):
            return [False] * len(request.questions)
        known = [self._wordings.knows(question) for question in request.questions.values()]
        card = self._card
        if all(known) or not (card.all_packs or any(not task.wordings for task in card.tasks.values())):
            return known
        try:
            tasks = self._nano.tasks(request)
        except TooLongError:
            return known
        return [
            own or bool(task and (card.all_packs or task in card.tasks)) for own, task in zip(known, tasks, strict=True)
        ]

    @cached_property
    def _nano(self) -> EncoderEngine:
        return EncoderEngine(read_checkpoint(find_checkpoint("nano")), "int8", None, self._threads)
