"""A tool's result as text. It holds all that an agent could be shown of the value, or the value is refused."""

import json
import re
from base64 import b64encode
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Set, ValuesView
from dataclasses import fields, is_dataclass
from enum import Enum
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from secjev.protocol.errors import SecjevError

# Types are named, so that a check never has to import their libraries.
_SHOWN_AS_TEXT = frozenset(
    {
        *("datetime.date", "datetime.time", "datetime.timedelta", "decimal.Decimal", "fractions.Fraction"),
        *("uuid.UUID", "pathlib.PurePath", "ipaddress._IPAddressBase", "builtins.complex", "builtins.range"),
        *("pydantic.AnyUrl", "pydantic_core.Url"),
    }
)
_ARRAYS = frozenset({"numpy.ndarray", "numpy.generic"})
_SCALAR_LIBRARIES = frozenset(name.partition(".")[0] for name in _SHOWN_AS_TEXT | _ARRAYS)
_MODEL = "pydantic.BaseModel"
# Their classes show nothing but their content.
_PLAIN_LIBRARIES = frozenset({"builtins", "collections", "enum", "types", "numpy", "pydantic", "pydantic_ai"})
_MEDIA = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|\0\0\x01\0|BM.{4}\0{4}"  # pictures
    rb"|RIFF.{4}(?:WEBP|WAVE|AVI )|\0...ftyp|\x1aE\xdf\xa3|ID3[\2-\4]|\xff[\xf2\xf3\xfb]|OggS\0|fLaC"  # sound and film
    rb"|wOF[F2]|OTTO\0|\0\x01\0\0\0",  # fonts
    re.DOTALL,
)
_CONTROLS = bytes([*range(8), *range(14, 27), *range(28, 32)])


def as_text(value: Any) -> str:
    """A string is itself, and plain JSON data is spelled as `json.dumps` does. Raises `SecjevError` otherwise."""
    data = as_data(value)
    return data if isinstance(data, str) else "" if data is None else json.dumps(data, ensure_ascii=False)


def is_media(data: bytes) -> bool:
    return bool(_MEDIA.match(data))


def as_data(value: Any) -> Any:
    """The value as plain JSON data."""
    kind = type(value)
    if value is None or kind in (str, int, float, bool):
        return value
    if kind in (dict, list, tuple):
        return _mapping(value) if kind is dict else list(map(as_data, value))
    if isinstance(value, BaseException):
        return "\n".join(dict.fromkeys(_error_texts(value, set())))
    names = _type_names(value)
    content = _content(value, names)
    more = [as_data(each) for each in _beside(value, names)]
    return [content, *more] if (more := [each for each in more if each and each != content]) else content


def type_name(kind: type) -> str:
    return f"{_library(kind)}.{kind.__name__}"


def _type_names(value: Any) -> set[str]:
    return set(map(type_name, type(value).__mro__))


def is_model(value: Any) -> bool:
    return _MODEL in _type_names(value)


def _library(owner: Any) -> str:
    return str(getattr(owner, "__module__", None) or "builtins").partition(".")[0]


def _content(value: Any, names: set[str]) -> Any:
    if isinstance(value, Iterator | AsyncIterator):
        raise SecjevError("it has a stream, which can't be read without using it up: collect it first")
    if isinstance(value, Awaitable):
        raise SecjevError("it has a value that is still to come: await it first")
    if isinstance(value, Enum):
        return as_data(value.value)
    if _is_record(value):
        return _mapping(attributes(value))
    if isinstance(value, str | int | float):
        return json.loads(json.dumps(value))  # the value of the base type, whatever the subclass overrides
    if isinstance(value, bytes | bytearray | memoryview):
        return _decoded(bytes(value))
    if isinstance(value, Mapping):
        return _mapping(value)
    if isinstance(value, list | tuple | deque | Set | ValuesView):
        return list(map(as_data, value))
    if names & _SHOWN_AS_TEXT:
        return str(value)
    if names & _ARRAYS:
        return as_data(value.tolist())
    if _MODEL in names:  # with the fields that a dump excludes
        return _mapping(vars(value) | (value.model_extra or {}))
    raise SecjevError(f"it has a value of the type {_shown_name(value)}, which can't be read: return text or JSON data")


def _is_record(value: Any) -> bool:
    is_holder = isinstance(value, SimpleNamespace) or (is_dataclass(value) and not isinstance(value, type))
    return is_holder and not isinstance(value, str | bytes | list | tuple | deque | Set | Mapping)


def _shown_name(value: Any) -> str:
    """The agent is shown this, and a class can be made from data."""
    return name if re.fullmatch(r"\w{1,24}", name := type(value).__name__, re.ASCII) else "object"


def _beside(value: Any, names: set[str]) -> Iterator[Any]:
    """What a class can show beyond its content: attributes, serializers, and its own `__str__` or `__repr__`."""
    if names & (_SHOWN_AS_TEXT | _ARRAYS):
        if _library(type(value)) not in _SCALAR_LIBRARIES:
            yield from (str(value), repr(value))
        return
    if _MODEL in names:
        yield value.__pydantic_private__
        yield value.model_dump(warnings=False)
    elif isinstance(value, Enum):
        yield value.name
    elif _library(type(value)) not in _PLAIN_LIBRARIES and not _is_record(value):
        yield attributes(value)
    for show, name in ((str, "__str__"), (repr, "__repr__")):
        method = getattr(type(value), name)
        generated = "__create_fn__" in getattr(getattr(method, "__wrapped__", None), "__qualname__", "")  # a dataclass
        if _library(getattr(method, "__objclass__", method)) not in _PLAIN_LIBRARIES and not generated:
            yield show(value)


def attributes(value: Any) -> dict[str, Any]:
    names = [field.name for field in fields(value)] if is_dataclass(value) else []
    for kind in type(value).__mro__:
        if "__slots__" in vars(kind):
            names += [name for name, member in vars(kind).items() if isinstance(member, MemberDescriptorType)]
    found = {name: getattr(value, name, None) for name in names} | getattr(value, "__dict__", {})
    return {name: item for name, item in found.items() if not name.startswith("__")}


def _mapping(value: Mapping[Any, Any]) -> Any:
    """Keys that are spelled alike, such as 1 and "1", would hide a value, so such a mapping becomes its pairs."""
    pairs = [("null" if key is None else as_text(key), as_data(item)) for key, item in value.items()]
    return data if len(data := dict(pairs)) == len(pairs) else list(map(list, pairs))


def _decoded(data: bytes) -> str:
    """UTF-16 can be valid UTF-8 by chance, and is then full of control characters."""
    try:
        if 10 * (len(data) - len(data.translate(None, _CONTROLS))) <= len(data):
            return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        pass
    if is_media(data):
        return b64encode(data).decode()  # the detector reads the phrases in such data
    raise SecjevError("it has bytes that are neither UTF-8 text nor a picture, sound, film or font: decode them first")


def _error_texts(error: BaseException, seen: set[int]) -> Iterator[str]:
    """What a traceback shows of an error, its group and its causes, and the data that it carries."""
    seen.add(id(error))
    yield (message := str(error))
    others = [error.__cause__, None if error.__suppress_context__ else error.__context__]
    grouped = isinstance(error, BaseExceptionGroup)
    others += error.exceptions if isinstance(error, BaseExceptionGroup) else []
    if type(error).__repr__ is not BaseException.__repr__:
        yield repr(error)
    for item in (*(() if grouped else error.args), *vars(error).values()):
        try:
            text = "" if isinstance(item, BaseException) else as_text(item)
        except (SecjevError, RecursionError):  # such as an HTTP error's response, of which a traceback has the repr
            text = repr(item)
        others += [item] if isinstance(item, BaseException) else []
        yield from [text] if text not in message else []
    for other in others:
        if other is not None and id(other) not in seen:
            yield from _error_texts(other, seen)
