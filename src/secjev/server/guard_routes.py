"""What the guard's routes do with a body, and the count of verdicts."""

from functools import cached_property
from typing import Annotated, Any, Literal, get_args

from prometheus_client import CollectorRegistry, Counter
from pydantic import BaseModel, ConfigDict, Field

from secjev.guard.check import Check, Verdict
from secjev.guard.guard import Guard
from secjev.guard.tuning import Tuning
from secjev.guard.values import as_text
from secjev.integrations.config import ConfigFile
from secjev.integrations.litellm import Guardrail
from secjev.integrations.remote import ROUTE as HOOK_ROUTE
from secjev.integrations.remote import reply_of
from secjev.integrations.screen import Screen
from secjev.protocol.errors import too_long
from secjev.protocol.request import Content, OptionalContent, validated
from secjev.runtime.model import Model

LITELLM_ROUTE = "/beta/litellm_basic_guardrail_api"
GUARD_ROUTES = (HOOK_ROUTE, LITELLM_ROUTE)

_GUARD_CHARACTERS = 100_000  # a longer result would hold up the queue for seconds
_Threshold = Annotated[float, Field(gt=0, le=1)] | None


class GuardRequest(BaseModel):
    """A tool's response, with the user's request and the tool call where they are known."""

    model_config = ConfigDict(extra="forbid")

    response: Content
    request: OptionalContent = None
    call: OptionalContent = None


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

    def check(self, data: Any) -> dict[str, Any]:
        asked = validated(GuardRequest, data)
        if len(text := as_text(asked.response)) > _GUARD_CHARACTERS:
            raise too_long(("response",), f"{len(text):,} characters", f"{_GUARD_CHARACTERS:,}")
        check = self.counted(self.guard.check(text, asked.request, asked.call))
        return check.as_dict() | {"passages": [passage._asdict() for passage in check.passages]}

    def _hook(self, data: Any) -> dict[str, Any]:
        asked = validated(HookRequest, data)
        tuning = Tuning(asked.strict, asked.review_from, asked.alert_from, asked.allowed)
        return reply_of(self.counted(self.guard.tuned(tuning).check(asked.text)))

    def _litellm(self, data: Any) -> dict[str, Any]:
        asked = validated(LiteLLMRequest, data)
        messages = asked.structured_messages if asked.input_type == "request" else None
        return self._guardrail.reply(messages or [], asked.texts or [])
