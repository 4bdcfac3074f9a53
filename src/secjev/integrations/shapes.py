"""Reading the strings of a protocol's message, and changing a value's strings while it keeps its shape."""

import json
import re
from base64 import b64decode
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

from secjev.encoding.hidden.rewritten import Span
from secjev.guard.values import as_data, attributes, is_model

MARKER = "[secjev removed a suspected prompt injection]"

# Left out, so that a result in blocks is judged as its plain text would be.
_PROTOCOL_WORDS = frozenset(
    {"", "type", "text", "content", "structuredContent", "result", "isError", "resultType", "complete", "_meta"}
)
_REPEAT_CHARACTERS = 24  # a shorter string is read again, since it may be one word of a sentence
_NAME = re.compile(r"[\w./+-]{0,32}", re.ASCII)  # a key, or a value that a schema may list
_ENUM = re.compile(r"[a-z][a-z0-9_/-]{0,23}|[A-Z]{1,12}")
_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")


def message_strings(message: Any) -> list[str]:
    """Its keys and strings, unescaped. One that repeats another, or a string of that one's JSON, is given once."""
    seen: set[str] = set()
    strings = []
    for string in _strings(as_data(message)):
        if string not in seen and string not in _PROTOCOL_WORDS:
            strings.append(string)
            seen.update(each for each in _strings([string, _parsed(string)]) if len(each) >= _REPEAT_CHARACTERS)
    return strings


def _strings(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        for item in data:
            yield from _strings(item)
    elif isinstance(data, dict):
        for key, item in data.items():
            yield key
            if key == "blob" and str(data.get("mimeType")).startswith("text/"):  # a client may decode it
                yield as_data(b64decode(item))
            yield from _strings(item)


def _parsed(text: str) -> Any:
    """The object or array that a text spells, or None."""
    try:
        return json.loads(text) if re.match(r"\s*[\[{]", text) else None
    except (ValueError, RecursionError):
        return None


def line_edits(strings: list[str], spans: list[Span]) -> dict[str, str]:
    """What becomes of strings that were judged one to a line."""
    edits, start = {}, 0
    for string in strings:
        if own := _within(spans, start, start + len(string)):
            edits[string] = cut(string, own)
        start += len(string) + 1
    return edits


def json_edits(text: str, spans: list[Span]) -> dict[str, str]:
    """What becomes of the strings of a value that was judged as JSON."""
    pairs = ((match[0], _cut_literal(match, spans)) for match in _LITERAL.finditer(text))
    return {json.loads(old): json.loads(new) for old, new in pairs if new != old}


def cut(text: str, spans: list[Span]) -> str:
    """`text` with the marker for each span. If it is JSON, only its strings change."""
    if _parsed(text) is not None:
        return _LITERAL.sub(lambda match: _cut_literal(match, spans), text)
    if _NAME.fullmatch(text):
        return text
    bounds = [0, *(bound for span in spans for bound in span), len(text)]
    return MARKER.join(text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))


def _cut_literal(literal: re.Match[str], spans: list[Span]) -> str:
    if not (own := _within(spans, literal.start() + 1, literal.end() - 1)):
        return literal[0]
    spelled = literal[0][1:-1]
    escapes = [match.span() for match in _ESCAPE.finditer(spelled)]

    def unescaped(index: int) -> int:
        return index - sum(min(end, index) - start - 1 for start, end in escapes if start < index)

    text = cut(json.loads(literal[0]), [Span(unescaped(start), unescaped(end)) for start, end in own])
    return json.dumps(text, ensure_ascii=spelled.isascii())


def _within(spans: list[Span], start: int, end: int) -> list[Span]:
    return [
        Span(max(first, start) - start, min(last, end) - start) for first, last in spans if first < end and start < last
    ]


def mapped(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of the same types, with each string changed. What can't be copied so stays as it is."""
    if type(value) is str:
        return change(value)
    if isinstance(value, bytes | bytearray):
        text = value.decode(errors="surrogateescape")
        return type(value)(change(text).encode(errors="surrogateescape"))
    if isinstance(value, Mapping):
        items = {mapped(key, change): mapped(item, change) for key, item in value.items()}
        return _refilled(value, items) if len(items) == len(value) else value
    if isinstance(value, list | tuple | set | frozenset | deque):
        make: Callable[[Iterable[Any]], Any] = getattr(value, "_make", type(value))  # of a named tuple
        return make(mapped(item, change) for item in value)
    if is_model(value):
        return value.model_copy(update={name: mapped(item, change) for name, item in value})
    if is_dataclass(value) or isinstance(value, SimpleNamespace):
        value = copy(value)
        for name, item in attributes(value).items():
            object.__setattr__(value, name, mapped(item, change))  # it may be frozen
    return value


def _refilled(mapping: Mapping[Any, Any], items: dict[Any, Any]) -> Mapping[Any, Any]:
    if not isinstance(mapping, dict):
        return items
    (result := copy(mapping)).clear()
    result.update(items)
    return result


def blanked(data: Any, notice: str) -> Any:
    """JSON data that has lost its text, for a reader that insists on its schema. The longest string is the notice."""
    longest = max((string for string in _values(data) if not _ENUM.fullmatch(string)), key=len, default=None)

    def blank(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: blank(each) for key, each in item.items() if _NAME.fullmatch(key)}
        if isinstance(item, list):
            return [blank(each) for each in item if longest in set(_values(each))][:1]
        if isinstance(item, str) and not _ENUM.fullmatch(item):
            return notice if item == longest else ""
        return item

    return blank(data)


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _values(item)
