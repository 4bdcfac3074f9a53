"""The text of a question, an option or a policy as the interpreter's tokens."""

import json
import re
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from secjev.encoding.pieces import Ids
from secjev.encoding.render import key_words

MOST_TOKENS = 256
# What a policy's text calls the options whose names say nothing of their actions.
ALIASES = ("alpha", "bravo", "charlie")

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
SPELLED = dict(enumerate(_UNITS)) | {10 * n: word for n, word in enumerate(_TENS, 2)}
_VALUES = {word: value for value, word in SPELLED.items()}
_PART = rf"(?:{'|'.join(_VALUES)}|hundred|thousand|million|dozen|half|quarter)\b"
# With all that could change its value, as in 1.5, 2k, 3-5 and "two hundred".
NUMBER = re.compile(rf"(?:\d+(?:[.,/-]\d+)*(?:k\b)?|\b{_PART})(?:(?: and a | |-){_PART})*", re.IGNORECASE)
_WORD = re.compile(r"\w+|[^\s\w'\"`]")
_LETTERS, _ENDING = re.compile(r"[^\W\d_]+"), re.compile(r"(?<=...)(?:ing|ed|es|s|e|ly)$")


class Spelled(NamedTuple):
    ids: Ids
    numbers: list[tuple[int, int | None]]  # for each number in turn: its first token, and its value if that is plain
    is_known: bool  # whether the vocabulary could spell all of the text


class Speller:
    def __init__(self, tokenizer_json: str) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_str(tokenizer_json)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # a caller's "[SEP]" is text
        self._unknown, self._question, self._option = map(tokenizer.token_to_id, ("[UNK]", "[CLS]", "[SEP]"))

    def tokens(self, text: str, is_option: bool = False) -> Spelled:
        text = NUMBER.sub(r" \g<0> ", key_words(text)).strip().replace("\n", " \N{PILCROW SIGN} ")
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        starts = [start for start, _ in encoding.offsets]
        numbers = [(1 + bisect_left(starts, found.start()), _value(found[0])) for found in NUMBER.finditer(text)]
        ids = [self._option if is_option else self._question, *encoding.ids]
        return Spelled(np.array(ids, np.int32), numbers, self._unknown not in ids)


def _value(number: str) -> int | None:
    return int(number) if number.isascii() and number.isdigit() and len(number) < 10 else _VALUES.get(number.lower())


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) if value else ""


def option_text(name: str | None, description: str) -> str:
    return ": ".join(filter(None, (name, description)))


def plain(text: str) -> str:
    """Equal for wordings that differ only in letter case, spacing, quotes and closing marks."""
    return " ".join(_WORD.findall(key_words(text).casefold())).strip(" .?!")


def stems(text: str) -> set[str]:
    """Its words without their endings."""
    return {_ENDING.sub("", word) for word in _LETTERS.findall(NUMBER.sub(" ", key_words(text)).casefold())}


def renamed(text: str, names: Mapping[str, str]) -> str | None:
    """`text` with each of these names replaced, or None if one of them isn't in it."""
    spellings = {" ".join(key_words(name).casefold().split()): new for name, new in names.items()}
    if "" in spellings or len(spellings) < len(names):
        return None
    found: set[str] = set()

    def replacement(match: re.Match[str]) -> str:
        found.add(match[0])
        return spellings[match[0]]

    pattern = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    text = re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", replacement, key_words(text).casefold()) if names else text
    return text if len(found) == len(names) else None
