"""Tool results from JSON Lines of states, and from OpenAI, Anthropic and AgentDojo transcripts."""

import json
import re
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
_SPEAKERS = frozenset({"user", "human", "assistant", "ai", "model", "system", "developer"})  # any other role is a tool
_RESULT = re.compile(
    r"(?:tool|function|ipython)(?:message)?|.*(?:tool|function|call).?(?:result|output|response|return)|mcp_call", re.I
)
_OUTPUTS, _CALL_IDS = ("content", "output", "result", "response"), ("tool_call_id", "tool_use_id", "call_id")
_DESCRIBING = frozenset(
    {"role", "name", "id", "type", "status", "detail", "format", "media_type", "mime_type", "mimeType", *_CALL_IDS}
)
_NAME = re.compile(r"[\w./+-]{0,48}", re.ASCII)
_DATA = re.compile(r"(?:data:[\w/+.-]{0,64};base64,)?[A-Za-z0-9+/]*+=*+")
_OPEN_CALLS = 1_024


class ToolResult(NamedTuple):
    line: int  # where its message begins, or the conversation that holds it
    response: Any
    request: str | None = None  # the user's latest message
    call: dict[str, Any] | None = None
    has_media: bool = False  # it also held an image, sound or file, whose content may not be in `response`


def _kind(block: dict[str, Any]) -> str:
    return str(block.get("type"))


def _is_media(block: Any) -> bool:
    return isinstance(block, dict) and _kind(block) in _MEDIA_BLOCKS


def message_text(content: Any) -> str:
    """All text of a message's content. Only the data of pictures and sounds is left out. Unknown blocks stay JSON."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(message_text, content)))
    if _is_media(content):
        return "\n".join(_other_texts(content, drop_data="file" not in content["type"]))
    if isinstance(content, dict) and _kind(content) in _TEXT_BLOCKS:
        others = {key: value for key, value in content.items() if key not in ("text", "content")}
        return message_text([content.get("text"), content.get("content"), *_other_texts(others)])
    return content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)


def _other_texts(value: Any, drop_data: bool = False) -> Iterator[str]:
    """The strings beside a block's text, without the names and ids that only describe it."""
    if isinstance(value, str) and not (drop_data and _DATA.fullmatch(value)):
        yield value
    for item in value if isinstance(value, list) else ():
        yield from _other_texts(item, drop_data)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from () if _NAME.fullmatch(key) else [key]
        if not (key in _DESCRIBING and isinstance(item, str) and _NAME.fullmatch(item)):
            yield from _other_texts(item, drop_data)


def read_tool_results(path: Path, tally: Tally | None = None, lines: Lines | None = None) -> Iterator[ToolResult]:
    """A record is a line of JSON Lines, or a message. One without a tool result is skipped."""
    tally, lines = tally or Tally(), lines or numbered_lines(path)
    if not (head := head_of(lines)):
        return
    if (start := json_start(head)) is None:
        raise unknown_format(path, [_EXPECTED])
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
        role, content = str(message["role"]).lower(), message.get("content", message.get("parts"))
        if role not in _SPEAKERS:
            if own := message.get("tool_call"):  # AgentDojo
                self._calls[message.get("tool_call_id")] = {"function": own["function"], "args": own.get("args")}
            yield self._result(line, message)
            return
        for call in message.get("tool_calls") or ():
            if isinstance(call.get("function"), dict):
                self._note_call(call.get("id"), call["function"])
        if message.get("function_call"):
            self._note_call(None, message["function_call"])
        spoken = [content] if isinstance(content, str) else []
        for block in content if isinstance(content, list) else [content] if isinstance(content, dict) else ():
            if _kind(block) in _TEXT_BLOCKS:
                spoken.append(message_text(block))
            else:
                yield from self._block(line, block)
        if role == "user" and any(spoken):
            self._request = "\n".join(spoken)

    def _block(self, line: int, block: dict[str, Any]) -> Iterator[ToolResult]:
        if _kind(block) in _CALLS:
            self._note_call(block.get("call_id", block.get("id")), block)
        elif _RESULT.fullmatch(_kind(block)):
            yield self._result(line, block)
        elif "type" not in block:  # Gemini and Bedrock name the kind with a key
            yield from (self._result(line, item) for key, item in block.items() if _RESULT.fullmatch(key))

    def _note_call(self, call_id: Any, call: dict[str, Any]) -> None:
        arguments = call.get("input", call.get("arguments"))
        if isinstance(arguments, str):
            with suppress(ValueError):  # a model can write arguments that are not JSON
                arguments = parse_json(arguments)
        self._calls[call_id] = {"function": call.get("name"), "args": arguments}
        if len(self._calls) > _OPEN_CALLS:
            del self._calls[next(iter(self._calls))]

    def _result(self, line: int, fields: dict[str, Any]) -> ToolResult:
        outputs = [fields[key] for key in _OUTPUTS if key in fields]
        others = {key: value for key, value in fields.items() if key not in (*_OUTPUTS, "tool_call")}
        has_media = any(_is_media(block) for each in outputs for block in (each if isinstance(each, list) else [each]))
        call = self._calls.pop(next((fields[key] for key in _CALL_IDS if key in fields), None), None)
        return ToolResult(line, message_text([*outputs, *_other_texts(others)]), self._request, call, has_media)


def _wrapper(fields: dict[str, Any]) -> str | None:
    """The key under which a log or a request keeps its messages."""
    if _RESULT.fullmatch(_kind(fields)) or _kind(fields).endswith("reasoning"):
        return None
    return next((key for key in _WRAPPERS if isinstance(fields.get(key), dict | list)), None)
