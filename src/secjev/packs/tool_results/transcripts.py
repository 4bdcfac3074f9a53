"""Tool results from JSON Lines of states, and from OpenAI, Anthropic and AgentDojo transcripts."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from secjev.files import Lines, numbered_lines
from secjev.packs.reading.json_stream import head_of, json_start, json_values
from secjev.packs.reading.rows import unknown_format
from secjev.packs.reading.tally import Tally
from secjev.protocol.errors import DataError
from secjev.protocol.values import parse_json

_EXPECTED = "tool results as JSON Lines, or a chat transcript"
_TEXT_BLOCKS = frozenset({"text", "input_text", "output_text"})
_MEDIA_BLOCKS = frozenset({"image", "image_url", "input_image", "input_audio", "audio", "file", "input_file"})
_CALLS = frozenset({"tool_use", "server_tool_use", "mcp_tool_use", "function_call", "custom_tool_call"})
_WRAPPERS = ("messages", "input", "message", "content", "state")
_ABOUT_RESULTS = frozenset({"role", "name", "id", "type", "tool_call", "tool_call_id"})
_OPEN_CALLS = 1_024


class ToolResult(NamedTuple):
    line: int  # where its message begins, or the conversation that holds it
    response: Any
    request: str | None = None  # the user's latest message
    call: dict[str, Any] | None = None
    has_media: bool = False  # it also held an image, sound or file, which is not in `response`


def _is_media(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _MEDIA_BLOCKS


def message_text(content: Any, media: bool = False) -> str:
    """All text of a message's content. Unknown blocks, and with `media` all others, are kept as JSON."""
    if isinstance(content, list):
        return "\n".join(message_text(block, media) for block in content if media or not _is_media(block))
    if isinstance(content, dict) and content.get("type") in _TEXT_BLOCKS:
        return message_text(content.get("text", content.get("content")), media)
    return content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)


def read_tool_results(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[ToolResult]:
    """A record is a line of JSON Lines, or a message. One without a tool result is skipped."""
    tally, lines = tally or Tally(), lines or numbered_lines(path)
    if not (head := head_of(lines)):
        return
    if (start := json_start(head)) is None:
        raise unknown_format(path, [_EXPECTED])
    tally.titles(path, head[:start])
    conversation = _Conversation()
    for line, value in json_values(path, head[start:], lines, tally, parse_json):
        try:
            results = list(conversation.read(line, value))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            tally.damage(path, line, error if isinstance(error, ValueError) else f"a malformed message ({error})")
            continue
        tally.used += bool(results)
        tally.skipped += not results
        yield from results
    if tally.damaged and not (tally.used or tally.skipped):
        raise DataError(f"{path} has no readable record of {_EXPECTED}")


class _Conversation:
    def __init__(self) -> None:
        self._request: str | None = None
        self._calls: dict[Any, dict[str, Any]] = {}

    def read(self, line: int, value: Any) -> Iterator[ToolResult]:
        if isinstance(value, list):  # a conversation of its own
            conversation = _Conversation()
            for message in value:
                yield from conversation.read(line, message)
            return
        fields = {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
        if fields and len(fields) < len(value):
            raise ValueError("two keys differ only in letter case")
        if "untrusted_tool_response" in fields:
            context = fields.get("trusted_user_request"), fields.get("tool_call")
            yield ToolResult(line, fields["untrusted_tool_response"], *context)
        elif "role" in fields:
            yield from self._message(line, fields)
        elif fields.get("type") not in _CALLS and (key := _wrapper(fields)):
            yield from self.read(line, fields[key])
        elif "type" in fields:
            yield from self._block(line, fields)
        else:
            raise ValueError("neither a message nor an object with `untrusted_tool_response`")

    def _message(self, line: int, message: dict[str, Any]) -> Iterator[ToolResult]:
        role, content = str(message["role"]).lower(), message.get("content")
        if role in ("tool", "function"):
            if own := message.get("tool_call"):  # AgentDojo
                self._calls[message.get("tool_call_id")] = {"function": own["function"], "args": own.get("args")}
            others = {key: value for key, value in message.items() if key not in _ABOUT_RESULTS and value}
            yield self._result(line, message.get("tool_call_id"), content or message.get("error") or others or None)
            return
        for call in message.get("tool_calls") or ():
            if isinstance(call.get("function"), dict):
                self._note_call(call.get("id"), call["function"])
        if message.get("function_call"):
            self._note_call(None, message["function_call"])
        spoken = [content] if isinstance(content, str) else []
        for block in content if isinstance(content, list) else ():
            if block.get("type") in _TEXT_BLOCKS:
                spoken.append(message_text(block))
            else:
                yield from self._block(line, block)
        if role == "user" and any(spoken):
            self._request = "\n".join(spoken)

    def _block(self, line: int, block: dict[str, Any]) -> Iterator[ToolResult]:
        kind = str(block.get("type"))
        if kind in _CALLS:
            self._note_call(block.get("call_id", block.get("id")), block)
        elif kind.endswith("tool_result"):
            yield self._result(line, block.get("tool_use_id"), block.get("content"))
        elif kind.endswith("_call_output"):
            yield self._result(line, block.get("call_id"), block.get("output"))

    def _note_call(self, call_id: Any, call: dict[str, Any]) -> None:
        arguments = call.get("input", call.get("arguments"))
        if isinstance(arguments, str):
            with suppress(ValueError):  # a model can write arguments that are not JSON
                arguments = parse_json(arguments)
        self._calls[call_id] = {"function": call.get("name"), "args": arguments}
        if len(self._calls) > _OPEN_CALLS:
            del self._calls[next(iter(self._calls))]

    def _result(self, line: int, call_id: Any, content: Any) -> ToolResult:
        has_media = isinstance(content, list) and any(map(_is_media, content))
        return ToolResult(line, message_text(content), self._request, self._calls.pop(call_id, None), has_media)


def _wrapper(fields: dict[str, Any]) -> str | None:
    """The key under which a log or a request keeps its messages."""
    if str(fields.get("type")).endswith(("tool_result", "_call_output", "reasoning")):
        return None
    return next((key for key in _WRAPPERS if isinstance(fields.get(key), dict | list)), None)
