"""What the guard's routes for hooks and for LiteLLM do with a body, and the count of verdicts."""

from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_args

from prometheus_client import CollectorRegistry, Counter
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from secjev.guard.check import Check, Verdict
from secjev.guard.guard import Guard
from secjev.guard.tuning import Tuning
from secjev.integrations.config import ConfigFile
from secjev.integrations.litellm import Guardrail
from secjev.integrations.remote import ROUTE as HOOK_ROUTE
from secjev.integrations.remote import reply_of
from secjev.integrations.screen import Screen
from secjev.protocol.errors import RequestError
from secjev.protocol.request import problems_of
from secjev.runtime.model import Model

LITELLM_ROUTE = "/beta/litellm_basic_guardrail_api"
GUARD_ROUTES = (HOOK_ROUTE, LITELLM_ROUTE)

_Body = TypeVar("_Body", bound=BaseModel)
_Threshold = Annotated[float, Field(gt=0, le=1)] | None


class HookRequest(BaseModel):
    """A text, with the settings of the `secjev hook` that sends it."""

    model_config = ConfigDict(extra="forbid")

    text: str
    strict: bool | None = None
    review_from: _Threshold = None
    alert_from: _Threshold = None
    allowed: frozenset[str] = frozenset()


class LiteLLMRequest(BaseModel):
    """Of LiteLLM's generic guardrail request, the fields that are read."""

    input_type: Literal["request", "response"]
    structured_messages: list[dict[str, Any]] | None = None
    texts: list[str] | None = None


class GuardRoutes:
    def __init__(self, model: Model, registry: CollectorRegistry) -> None:
        self._model = model
        self._verdicts = Counter("secjev_guard_verdicts", "Results checked.", ["verdict"], registry=registry)
        for verdict in get_args(Verdict):
            self._verdicts.labels(verdict)
        ConfigFile().current()  # a mistake in the file stops the server now
        self.by_path = {HOOK_ROUTE: self._hook, LITELLM_ROUTE: self._litellm}

    @cached_property
    def guard(self) -> Guard:
        return Guard(self._model)

    @cached_property
    def _guardrail(self) -> Guardrail:
        return Guardrail(Screen(self.guard, on_check=self.counted))

    def counted(self, check: Check) -> Check:
        self._verdicts.labels(check.verdict).inc()
        return check

    def _hook(self, data: Any) -> dict[str, Any]:
        asked = _validated(HookRequest, data)
        tuning = Tuning(asked.strict, asked.review_from, asked.alert_from, asked.allowed)
        return reply_of(self.counted(self.guard.tuned(tuning).check(asked.text)))

    def _litellm(self, data: Any) -> dict[str, Any]:
        asked = _validated(LiteLLMRequest, data)
        messages = asked.structured_messages if asked.input_type == "request" else None
        return self._guardrail.reply(messages or [], asked.texts or [])


def _validated(kind: type[_Body], data: Any) -> _Body:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise RequestError(*problems_of(error, tagged=False)) from None
