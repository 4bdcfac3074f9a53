"""What `Model` wants of an engine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from secjev.encoding.encoder import TokenValues
from secjev.protocol.answers import Judgement
from secjev.protocol.request import Request
from secjev.runtime.wording.asked import Match


class Outputs(NamedTuple):
    """All that a model made of one request."""

    judgements: list[Judgement]  # by question
    readable: bool = True  # false if the state holds prose that the model can't read
    injected: Callable[[], TokenValues] | None = None  # logits for the state's last string, if the model has that probe
    notes: Sequence[Mapping[str, str]] = ()  # by question, after an escalation: more fields for its answer
    matches: Sequence[Match | None] = ()  # by question: the trained task that it asks, whatever the state


class Judge(Protocol):
    """A model here, or on a server."""

    name: str

    def judge(self, requests: Sequence[Request]) -> list[list[Judgement]]: ...


class Engine(Protocol):
    name: str
    released: str
    precision: str
    temperature: float

    @property
    def encode(self) -> Callable[[Request], Any]:
        """Refuses what is too long. Its result has the number of `tokens`."""

    def judge(self, requests: Sequence[Request], encoded: Sequence[Any]) -> list[Outputs]: ...

    def warm_up(self) -> None: ...
