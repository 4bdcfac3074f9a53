"""Kev's input format, for causal decoders: a state's tokens, and for each question a row that continues from them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tokenizers import Tokenizer

from secjev.protocol.errors import CheckpointError, too_long
from secjev.protocol.limits import MAX_ALL_QUESTION_TOKENS, MAX_CHARACTERS, MAX_ROW_TOKENS

if TYPE_CHECKING:  # finding a checkpoint imports this module, and a cold check has no time for pydantic
    from secjev.protocol.request import Option, Request

# How options get their logits. The last two are the paper's comparisons: the next token's odds among lettered options,
# and one score for each option on a row of its own.
Interface = Literal["pointer", "answer_key", "classifier"]
# What starts the state and a question, opens and closes an option, and asks for the decision.
KEV_MARKERS = ("<|fim_prefix|>", "<|fim_middle|>", "<|box_start|>", "<|box_end|>", "<|fim_suffix|>")
ANSWER_KEYS = ascii_uppercase + ascii_lowercase

_CONTROL_TOKEN = re.compile(r"<\|(\w+)\|>", re.ASCII)


class CausalRow(NamedTuple):
    ids: list[int]
    read: list[int]  # the tokens whose final values the head takes


class Readouts(NamedTuple):
    """For each option, indexes among the read tokens of all rows."""

    deciders: list[int]
    options: list[int]
    places: list[int]  # of the option within its question


@dataclass(frozen=True)
class CausalEncoded:
    state: tuple[int, ...]
    rows: list[CausalRow]
    readouts: Readouts
    option_counts: list[int]  # by question

    @property
    def tokens(self) -> int:
        return len(self.state) + sum(len(row.ids) for row in self.rows)


def render(value: Any) -> str:
    """A value as Kev writes it: indented `key: value` lines and `- ` items, with scalars as Python spells them."""
    if isinstance(value, dict | list | tuple):
        return "\n".join(_lines(value, ""))
    return "" if value is None else str(value)


def _lines(container: Any, indent: str) -> Iterator[str]:
    keyed = isinstance(container, dict)
    for key, item in container.items() if keyed else enumerate(container):
        nested = isinstance(item, dict | list | tuple)
        text = "\n".join(_lines(item, indent + "  ")) if nested else render(item)
        if keyed:
            yield f"{indent}{key}:\n{text}" if nested else f"{indent}{key}: {text}"
        else:
            yield f"{indent}- {text.lstrip()}"


def _option_text(option: "Option") -> str:
    if option.name is None:
        return render(option.description)
    return option.name if option.description in (None, "") else f"{option.name}: {render(option.description)}"


def choose_markers(tokenizer_json: str) -> list[str]:
    """Kev's markers if the vocabulary has them, else its last added tokens, which ordinary text never yields."""
    added = [token["content"] for token in json.loads(tokenizer_json).get("added_tokens", [])]
    if len(added) < len(KEV_MARKERS):
        raise CheckpointError(
            f"the tokenizer has {len(added)} added tokens; secjev needs {len(KEV_MARKERS)} as markers"
        )
    return list(KEV_MARKERS) if set(KEV_MARKERS) <= set(added) else added[-len(KEV_MARKERS) :]


class CausalEncoder:
    """Training and serving both go through `encode`."""

    def __init__(self, tokenizer_json: str, markers: Sequence[str], interface: Interface) -> None:
        try:
            description = json.loads(tokenizer_json)
            added = {token["content"]: token["id"] for token in description["added_tokens"]}
            self._start, self._ask, self._open, self._close, self._decide = (added[marker] for marker in markers)
            # Without its added tokens, the tokenizer spells out a caller's `<think>` like any other text.
            plain = description | {"added_tokens": [], "truncation": None, "padding": None, "post_processor": None}
            self._tokenizer = Tokenizer.from_str(json.dumps(plain))
        except Exception as error:  # the library raises no narrower class
            raise CheckpointError(f"the tokenizer is damaged or lacks a marker: {error!r}") from None
        self.vocabulary = max(self._tokenizer.get_vocab_size(), max(added.values()) + 1)
        self._interface = interface

    def tokenize(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(_CONTROL_TOKEN.sub("<\u00a6\\1\u00a6>", text)).ids
        return ids

    def encode(self, request: "Request") -> CausalEncoded:
        if len(text := render(request.state)) > MAX_CHARACTERS:
            raise too_long(("state",), f"{len(text):,} characters", f"{MAX_CHARACTERS:,}")
        encoded = CausalEncoded((self._start, *self.tokenize(text)), [], Readouts([], [], []), [])
        limit = f"{MAX_ROW_TOKENS:,} for the state and one question"
        if len(encoded.state) > MAX_ROW_TOKENS:
            raise too_long(("state",), f"{len(encoded.state):,} tokens", limit)
        characters = tokens = read = 0
        for name, question in request.questions.items():
            place, texts = ("questions", name), [render(question.instructions), *map(_option_text, question.options)]
            if (characters := characters + sum(map(len, texts))) > MAX_CHARACTERS:
                raise too_long(place, f"{characters:,} characters with those before it", f"{MAX_CHARACTERS:,}")
            if self._interface == "answer_key" and len(texts) - 1 > len(ANSWER_KEYS):
                raise too_long(place, f"{len(texts) - 1} options", f"{len(ANSWER_KEYS)} for an answer-key model")
            first = len(encoded.readouts.places)
            for row in self._rows(*texts):
                if (size := len(encoded.state) + len(row.ids)) > MAX_ROW_TOKENS:
                    raise too_long(place, f"{size:,} tokens with the state", limit)
                if (tokens := tokens + len(row.ids)) > MAX_ALL_QUESTION_TOKENS:
                    raise too_long(place, f"{tokens:,} tokens with those before it", f"{MAX_ALL_QUESTION_TOKENS:,}")
                options = 1 if self._interface == "classifier" else len(texts) - 1
                encoded.readouts.options.extend(range(read, read + options))
                read += len(row.read)
                encoded.readouts.deciders.extend([read - 1] * options)
                encoded.rows.append(row)
            encoded.readouts.places.extend(range(len(encoded.readouts.deciders) - first))
            encoded.option_counts.append(len(texts) - 1)
        return encoded

    def _rows(self, instructions: str, *options: str) -> Iterator[CausalRow]:
        stem = [self._ask, *self.tokenize(instructions)]
        if self._interface == "answer_key":
            options = tuple(f"{key}. {text}" for key, text in zip(ANSWER_KEYS, options, strict=False))
        for shown in [[option] for option in options] if self._interface == "classifier" else [list(options)]:
            ids, ends = list(stem), []
            for option in shown:
                ids += [self._open, *self.tokenize(option), self._close]
                ends.append(len(ids) - 1)
            yield CausalRow([*ids, self._decide], [*ends, len(ids)] if self._interface == "pointer" else [len(ids)])
