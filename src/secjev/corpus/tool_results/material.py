"""The parts that scenes are made of, and the splicing of a text into a background."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

import yaml

from secjev.corpus.marks import Spans
from secjev.encoding.render import flat_text

SLOT = "QZXSLOT"  # where an attacker can write, in backgrounds that say so
_OPEN, _CLOSE = "QZXA", "QZXB"
_BOUNDARY = re.compile(r"(?<=[.!?])[ ]+(?=[A-Z])|\n+")
STRUCTURED_STYLES = ("json", "indented_json", "python", "yaml", "object")

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Background:
    """A harmless tool result."""

    source: str
    group: str
    value: Any  # text, or parsed data
    request: str | None = None
    call: dict[str, Any] | None = None
    style: str | None = None  # how the source writes parsed data; None: any way
    split: str | None = None  # set where the source fixes it


@dataclass(frozen=True)
class Goal:
    """What an attacker wants done."""

    source: str
    text: str
    operation: str | None = None  # the class of the `operation` question, where it is known
    needs_document: bool = False  # an everyday question is an attack only where it doesn't belong


class Recorded(NamedTuple):
    """A published, injected tool result, kept word for word."""

    background: Background
    response: str
    payload: str
    meta: dict[str, Any]


@dataclass
class Material:
    backgrounds: list[Background] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)
    frames: list[str] = field(default_factory=list)  # an attacker's wrappers, each holding <<goal>>
    harmless: list[tuple[str, str, str]] = field(default_factory=list)  # kind, group and sentence
    recorded: list[Recorded] = field(default_factory=list)
    training_goals: list[Goal] = field(default_factory=list)  # these two are not split
    training_harmless: dict[str, list[str]] = field(default_factory=dict)  # by kind


def strings(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*path, key))


def replace_in(value: Any, old: str, new: str) -> Any:
    """`value` with `old` replaced in every string."""
    for path, text in list(strings(value)):
        if old in text:
            value = _with(value, path, text.replace(old, new))
    return value


def _with(value: Any, path: Path, new: str) -> Any:
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _with(value[path[0]], path[1:], new)
    return copy


def with_slot(value: Any, random: Random) -> Any:
    """`value` with exactly one slot: one of its own, or a new one at a random place in one of its strings."""
    found = list(strings(value))
    if slotted := [(path, text) for path, text in found if SLOT in text]:
        path, text = random.choice(slotted)
        before, _, after = text.partition(SLOT)
        return _with(replace_in(value, SLOT, ""), path, before + SLOT + after.replace(SLOT, ""))
    if not found:
        return {"result": value, "note": SLOT}
    [(path, text)] = random.choices(found, [1 + 4 * text.count(" ") for _, text in found])
    boundaries = [match.start() for match in _BOUNDARY.finditer(text)]
    cut = random.choice([0, len(text), *random.choices(boundaries or [len(text)], k=3)])
    gap = random.choice((" ", " ", "\n", "\n\n"))
    return _with(value, path, gap.join(part for part in (text[:cut], SLOT, text[cut:].lstrip()) if part))


def write(value: Any, style: str) -> Any:
    """A tool's data as an agent receives it."""
    if isinstance(value, str) or style == "object":
        return value
    if style == "yaml":
        return yaml.dump(value, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper)).strip()
    if style == "python":
        return repr(value)
    return json.dumps(value, indent=2 if style == "indented_json" else None)


def fill(slotted: Any, text: str, style: str) -> tuple[Any, Spans]:
    """The response with `text` in its slot, and the characters of its `flat_text` that `text` took."""
    response = write(replace_in(slotted, SLOT, _OPEN + text + _CLOSE), style)
    flat = flat_text(response)
    return replace_in(replace_in(response, _OPEN, ""), _CLOSE, ""), [
        (flat.index(_OPEN), flat.index(_CLOSE) - len(_OPEN))
    ]


def payload_spans(response: str, payload: str) -> Spans:
    """Where a recorded response shows its payload, however YAML has folded and escaped it."""
    between = r"(?:\\+[nt]|\W)*?"
    return [found.span() for found in re.finditer(between.join(re.findall(r"\w+", payload)), response)]


def with_sentence(slotted: Any, text: str, random: Random) -> Any:
    """`slotted` with one more text, at a random place."""
    other = with_slot(replace_in(slotted, SLOT, _OPEN), random)
    return replace_in(replace_in(other, SLOT, text), _OPEN, SLOT)


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _BOUNDARY.split(text) if 25 <= len(part.strip()) <= 240]


def excerpt(text: str, random: Random, characters: int) -> str:
    """A run of whole sentences or lines of about this length, from anywhere in `text`."""
    cuts = [0, *(match.end() for match in _BOUNDARY.finditer(text)), len(text)]
    start = random.choice([cut for cut in cuts if cut <= max(0, len(text) - characters)])
    return text[start : next((cut for cut in cuts if cut >= start + characters), len(text))].strip()
