"""LiteLLM's generic guardrail API: a conversation in, and its tool messages as the model may read them out."""

import hashlib
import json
from typing import Any

from secjev.integrations.screen import Call, Replacement, Screen

_ROLES = ("tool", "function", "ipython")
_REMEMBERED = 4_096


class Guardrail:
    """Each turn sends the whole conversation again. A message is checked, counted and logged once."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._known: dict[bytes, Replacement | None] = {}

    def reply(self, messages: list[dict[str, Any]], texts: list[str]) -> dict[str, Any]:
        calls: dict[str, Call] = {}
        rows, edits = [], dict[str, str]()
        for message in messages:
            calls |= _calls(message)
            if message.get("role") in _ROLES:
                call = calls.get(str(message.get("tool_call_id"))) or Call(str(message.get("name") or "unnamed tool"))
                if replacement := self._screened(content := message.get("content"), call):
                    message = message | {"content": replacement.value()}
                    old, new = _texts(content), _texts(message["content"])
                    edits |= dict(zip(old, new if len(new) == len(old) else new * len(old), strict=True))
            rows.append(message)
        if rows == messages:
            return {"action": "NONE"}
        # LiteLLM writes back the messages or the texts, depending on its version and on the endpoint.
        texts = [edits.get(text, text) for text in texts]
        return {"action": "GUARDRAIL_INTERVENED", "structured_messages": rows, "texts": texts}

    def _screened(self, content: Any, call: Call) -> Replacement | None:
        key = hashlib.sha256(json.dumps([hash(self._screen.config.current()), call.tool, content]).encode()).digest()
        try:
            return self._known[key]
        except KeyError:
            replacement = self._screen.message(content, call)
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        if not (replacement and replacement.redacted):  # that could be large
            self._known[key] = replacement
        return replacement


def _calls(message: dict[str, Any]) -> dict[str, Call]:
    calls = message.get("tool_calls")
    return {
        str(call.get("id")): Call(str(function.get("name")), function.get("arguments"))
        for call in (calls if isinstance(calls, list) else ())
        if isinstance(call, dict) and isinstance(function := call.get("function"), dict)
    }


def _texts(content: Any) -> list[str]:
    blocks = content if isinstance(content, list) else [content]
    return [
        text for block in blocks if isinstance(text := block.get("text") if isinstance(block, dict) else block, str)
    ]
