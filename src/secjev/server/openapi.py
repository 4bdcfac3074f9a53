"""The server's OpenAPI description. Its schemas come from the types that the routes check and build."""

from collections.abc import Iterable
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, TypeAdapter, create_model

from secjev import __version__
from secjev.guard.check import Check
from secjev.integrations.remote import reply_of
from secjev.protocol.answers import SystemOneResponse
from secjev.protocol.request import Request
from secjev.runtime.detection import Passage
from secjev.server.errors import Malformed, Refused
from secjev.server.guard_routes import GUARD_ROUTES, GuardRequest, HookRequest, LiteLLMRequest


class ServedModel(BaseModel):
    name: str
    description: str
    release_date: str


class Models(BaseModel):
    models: list[ServedModel]


class Status(BaseModel):
    status: str


class LiteLLMReply(BaseModel):
    """The messages and texts are there only if the action is to replace them."""

    action: str
    structured_messages: list[dict[str, Any]] | None = None
    texts: list[str] | None = None


def _part_of(owner: type, title: str, names: Iterable[str], **more: Any) -> Any:
    """The type of an object that holds these fields and properties of `owner`."""
    fields = get_type_hints(owner)
    kinds = {name: fields.get(name) or get_type_hints(getattr(owner, name).fget)["return"] for name in names}
    return create_model(title, **kinds, **more)


_Operation = tuple[str, type | None, dict[int, Any]]  # a summary, the request if it is a POST, and replies by status


def _operations() -> dict[str, _Operation]:
    check, (hook, litellm) = Check("ok", 0, ""), GUARD_ROUTES
    passages = list[_part_of(Passage, "GuardPassage", Passage._fields)]  # type: ignore[misc, valid-type]
    guard_reply = _part_of(Check, "GuardReply", check.as_dict(), passages=passages)
    return {
        "/v1/systemone": ("Answer typed questions about a state", Request, {200: SystemOneResponse}),
        "/v1/guard": ("Check a tool result for prompt injections", GuardRequest, {200: guard_reply}),
        hook: ("Check a text for `secjev hook`", HookRequest, {200: _part_of(Check, "HookReply", reply_of(check))}),
        litellm: ("Screen tool messages for LiteLLM", LiteLLMRequest, {200: LiteLLMReply}),
        "/v1/models": ("The served model's names", None, {200: Models}),
        "/health": ("Whether the process is alive", None, {200: Status}),
        "/ready": ("Whether the queue has room", None, {200: Status, 503: Status}),
        "/metrics": ("Prometheus metrics", None, {200: str}),
    }


_MEANINGS = {200: "The answer.", 422: "The request is malformed.", 503: "The queue is full."}
_OF_ANY = dict.fromkeys((401, 403), Refused)
_OF_A_POST = {422: Malformed} | dict.fromkeys((400, 408, 413, 415, 529), Refused)


@cache
def description() -> dict[str, Any]:
    operations = _operations()
    kinds = {kind for _, request, replies in operations.values() for kind in (request, *replies.values()) if kind}
    schemas, shared = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds | {Refused, Malformed}],
        ref_template="#/components/schemas/{model}",
    )

    def content(kind: Any, text: str) -> dict[str, Any]:
        media = "text/plain" if kind is str else "application/json"
        return {"description": text, "content": {media: {"schema": schemas[kind, "validation"]}}}

    def path(summary: str, request: type | None, replies: dict[int, Any]) -> dict[str, Any]:
        responses = {
            str(status): content(kind, _MEANINGS.get(status, "Refused; `message` says why."))
            for status, kind in sorted((replies | _OF_ANY | (_OF_A_POST if request else {})).items())
        }
        if request is None:
            return {"get": {"summary": summary, "responses": responses}}
        body = content(request, "It may be compressed with zstd.") | {"required": True}
        return {"post": {"summary": summary, "requestBody": body, "responses": responses}}

    return {
        "openapi": "3.1.0",
        "info": {"title": "secjev", "version": __version__},
        "security": [{"key": []}, {}],
        "paths": {route: path(*operation) for route, operation in operations.items()},
        "components": {"schemas": shared["$defs"], "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
