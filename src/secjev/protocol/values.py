"""JSON values: strict parsing, and the checks that JSON itself leaves open."""

import json
import math
import re
from collections import Counter
from typing import Any

from secjev.protocol.errors import Problem, RequestError
from secjev.protocol.limits import MAX_NESTING

_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
_LARGEST_INTEGER_BITS = 2_048
# By the start of the json module's own message.
_SYNTAX = {
    "Expecting property name": "a key in double quotes must stand here, and no comma may follow the last entry",
    "Expecting value": "a value must stand here; put text in double quotes, and no comma after the last entry",
    "Expecting ','": "a comma or a closing bracket is missing",
    "Expecting ':'": "a colon is missing after the key",
    "Illegal trailing comma": "no comma may follow the last entry",
    "Unterminated string": "this string has no closing quote",
    "Invalid control character": "close the string, or write a line break in it as \\n and a tab as \\t",
    "Invalid \\": "write a backslash in a string as \\\\",
    "Extra data": "more follows after the end; look for a closing bracket too many",
}


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Keeping only the last of two equal keys would hide the first value from the model.
    result = dict(pairs)
    if len(result) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} stands twice in one object")
    return result


def parse_json(text: str | bytes) -> Any:
    """Parse one JSON document, or raise a `RequestError` that says where it breaks."""
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except RecursionError:
        raise RequestError(Problem((), _TOO_DEEP, "json_invalid")) from None
    except ValueError as error:
        raise RequestError(Problem((), f"not valid JSON: {_syntax_mistake(error)}", "json_invalid")) from None


def _syntax_mistake(error: ValueError) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start + 1:,} is not {error.encoding} text"
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if not error.doc.strip():
        return "it is empty"
    remedy = next((text for start, text in _SYNTAX.items() if error.msg.startswith(start)), error.msg)
    return f"at line {error.lineno}, column {error.colno}, {remedy}"


def check_value(value: Any, path: tuple[str | int, ...] = ()) -> None:
    """Raise `ValueError` unless `value` is finite, well-formed JSON data within the nesting limit."""
    if isinstance(value, dict | list | tuple):
        if len(path) >= MAX_NESTING:
            raise ValueError(_TOO_DEEP)
        if isinstance(value, dict):
            for key, item in value.items():
                if mistake := _scalar_mistake(key) if isinstance(key, str) else "is not a string":
                    raise ValueError(f"the key {key!r} {mistake}{_at(path)}")
                check_value(item, (*path, key))
        else:
            for index, item in enumerate(value):
                check_value(item, (*path, index))
    elif mistake := _scalar_mistake(value):
        raise ValueError(f"the value {mistake}{_at(path)}")


def _at(path: tuple[str | int, ...]) -> str:
    return f" (at {'.'.join(map(str, path))})" if path else ""


def _scalar_mistake(value: Any) -> str | None:
    if isinstance(value, str):
        found = None if value.isascii() else _SURROGATE.search(value)
        return f"holds a lone surrogate, U+{ord(found[0]):04X}" if found else None
    if isinstance(value, float):
        return None if math.isfinite(value) else "is NaN or infinite"
    if isinstance(value, int):
        return None if value.bit_length() <= _LARGEST_INTEGER_BITS else "is too large a number"
    return None if value is None else f"is a {type(value).__name__}, which is not JSON data"
