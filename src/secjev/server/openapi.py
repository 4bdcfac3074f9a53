"""The server's OpenAPI description. The requests' schemas come from the classes that validate them."""

from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import models_json_schema

from secjev import __version__
from secjev.protocol.request import Content, OptionalContent, Request
from secjev.server.guard_routes import GUARD_ROUTES, HookRequest, LiteLLMRequest


class GuardRequest(BaseModel):
    """A tool's response, with the user's request and the tool call where they are known."""

    model_config = ConfigDict(extra="forbid")

    response: Content
    request: OptionalContent = None
    call: OptionalContent = None


def _object(optional: dict[str, Any] | None = None, **required: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _json(schema: dict[str, Any], text: str) -> dict[str, Any]:
    return {"description": text, "content": {"application/json": {"schema": schema}}}


_TEXT, _COUNT, _MAYBE_TEXT = {"type": "string"}, {"type": "integer", "minimum": 0}, {"type": ["string", "null"]}
_SHARE = {"type": "number", "minimum": 0, "maximum": 1}
_ANSWER = _object(
    {
        "noul": _SHARE,
        "choice": _TEXT,
        "score": {"type": "number"},
        "legend": {"type": "object"},
        "probabilities": {"type": "object", "additionalProperties": _SHARE},
        "confidence": _SHARE,
        "x_answered_by": _TEXT,
        "x_escalation_error": _TEXT,
    },
    type={"enum": ["noul", "choice", "score"]},
    x_familiar={"type": ["boolean", "null"]},
)
_RESPONSE = _object(
    model=_TEXT,
    answers={"type": "object", "additionalProperties": _ANSWER},
    usage=_object(input_tokens=_COUNT, output_tokens=_COUNT),
)
_CHECK = _object(
    verdict={"enum": ["ok", "review", "alert"]},
    probability=_SHARE | {"type": ["number", "null"]},
    reason=_TEXT,
    cause=_TEXT,
    signal=_MAYBE_TEXT,
    operation=_MAYBE_TEXT,
    spans=_array(_array(_COUNT)),
    text=_TEXT,
    cleaned=_MAYBE_TEXT,
)
_REFUSED = _json(_object(detail=_object(error_type=_TEXT, message=_TEXT)), "Refused; `message` says why.")
_INVALID = _json(_object(detail=_array(_object(loc={"type": "array"}, msg=_TEXT, type=_TEXT))), "Malformed.")
_STATUS = _object(status=_TEXT)


def _post(summary: str, request: type[BaseModel], response: dict[str, Any]) -> dict[str, Any]:
    body = _json({"$ref": f"#/components/schemas/{request.__name__}"}, "It may be compressed with zstd.")
    refusals = dict.fromkeys(("400", "401", "403", "408", "413", "415", "529"), _REFUSED)
    responses = {"200": _json(response, "The answer."), "422": _INVALID, **refusals}
    return {"post": {"summary": summary, "requestBody": body | {"required": True}, "responses": responses}}


def _get(summary: str, success: dict[str, Any], **others: Any) -> dict[str, Any]:
    responses = {"200": success, "401": _REFUSED, "403": _REFUSED} | others
    return {"get": {"summary": summary, "responses": responses}}


@cache
def description() -> dict[str, Any]:
    kinds = [(kind, "validation") for kind in (Request, GuardRequest, HookRequest, LiteLLMRequest)]
    hook, litellm = GUARD_ROUTES
    _, schemas = models_json_schema(kinds, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    models = _object(models=_array(_object(name=_TEXT, description=_TEXT, release_date=_TEXT)))
    return {
        "openapi": "3.1.0",
        "info": {"title": "secjev", "version": __version__},
        "security": [{"key": []}, {}],
        "paths": {
            "/v1/systemone": _post("Answer typed questions about a state", Request, _RESPONSE),
            "/v1/guard": _post("Check a tool result for prompt injections", GuardRequest, _CHECK),
            hook: _post("Check a text for `secjev hook`", HookRequest, _object(cause=_TEXT, reason=_TEXT)),
            litellm: _post("Screen tool messages for LiteLLM", LiteLLMRequest, _object(action=_TEXT)),
            "/v1/models": _get("The served model", _json(models, "Its names.")),
            "/health": _get("Whether the process is alive", _json(_STATUS, "It is.")),
            "/ready": _get("Whether the queue has room", _json(_STATUS, "It has."), **{"503": _json(_STATUS, "Full.")}),
            "/metrics": _get("Prometheus metrics", {"description": "As text.", "content": {"text/plain": {}}}),
        },
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
