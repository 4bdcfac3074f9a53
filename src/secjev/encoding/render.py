"""JSON values to tokens.

A token is a vocabulary id and a role. Text only ever gets the roles TEXT and KEY, and structure is written with
the role MARK, so no string can pass for a marker, a key or a second field.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from secjev.encoding.hidden.invisible import LINE_MARK, LONGEST_WORD, reveal
from secjev.encoding.language import Language
from secjev.protocol.errors import CheckpointError
from secjev.protocol.limits import MAX_STATE_TOKENS

TEXT, KEY, MARK = range(3)
ROLES = 3

_KEY_WORD_BREAK = re.compile(r"(?<=[A-Za-z0-9])_(?=[A-Za-z0-9])|(?<=[a-z])(?=[A-Z][a-z])")
_WORD = re.compile(r'(?<!\\)\\++[nr]|"|[^\s"\\]+')  # an escaped line break and a quote stand alone
_STRETCH = re.compile(r".{200}.*?(?:\w(?= \w)|\Z)", re.DOTALL)  # ends between two words
_CACHED_CHARACTERS = 256  # keys, short values and question wordings recur; documents don't
_QUICK_CHARACTERS = 100_000  # a longer text is refused without tokenising it, if it can't possibly fit


class Overflow(Exception):
    """A value is past its budget. The message gives the size that was reached."""


class _Piece(NamedTuple):
    ids: list[int]
    readable: bool


@dataclass
class Rendering:
    """The tokens of one value, and its budgets."""

    max_tokens: int
    max_characters: int
    ids: list[int] = field(default_factory=list)
    roles: list[int] = field(default_factory=list)
    fields: list[tuple[int, int]] = field(default_factory=list)  # where each top-level key starts and ends
    texts: list[tuple[int, str, int]] = field(default_factory=list)  # each key and scalar: first token, text, role
    readable: bool = True
    characters: int = 0
    longest_text: int = 0  # in tokens

    def mark(self, token: int) -> None:
        self.ids.append(token)
        self.roles.append(MARK)


class Renderer:
    """Writes values with one WordPiece vocabulary."""

    def __init__(self, tokenizer_json: str) -> None:
        self._tokenizer = Tokenizer.from_str(tokenizer_json)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a caller's text is three plain tokens
        # Normalising takes half of the tokenizer's time, and all it does to printable ASCII is to lower its case.
        self._ascii_tokenizer = Tokenizer(self._tokenizer.model)
        self._ascii_tokenizer.pre_tokenizer = self._tokenizer.pre_tokenizer
        self._lowers = bool(self._tokenizer.normalizer) and self._tokenizer.normalizer.normalize_str("A") == "a"
        self._cached_piece = lru_cache(maxsize=16_384)(self._piece)
        self.spelling: Callable[[int], str] = cache(lambda id_: str(self._tokenizer.id_to_token(id_)))
        self._language = Language(self.spelling)
        self.start, self.option, self._unknown = map(self._id, ("[CLS]", "[SEP]", "[UNK]"))
        self._null, self._empty, self._comma = map(self._id, ("null", '"', ","))
        self._braces, self._brackets = (self._id("{"), self._id("}")), (self._id("["), self._id("]"))
        self.break_after = frozenset(map(self._id, (LINE_MARK, ".", "}")))

    def tokens_before(self, rendering: Rendering, offsets: Sequence[int]) -> list[int]:
        """For each offset into the rendered value's `flat_text`, the index of the token that starts there."""
        starts = list(accumulate((len(text) + 1 for _, text, _ in rendering.texts), initial=0))
        indexes = []
        for offset in offsets:
            index = bisect_right(starts, offset) - 1
            first, text, role = rendering.texts[index]
            indexes.append(first + len(self._piece(text[: offset - starts[index]], role).ids))
        return indexes

    def word_finder(self, text: str) -> Callable[[int], tuple[int, int]]:
        """From a token's index to where its word starts and ends.

        Revealing shifts characters, so prefixes are counted, each from the start of a short stretch of the text.
        """
        cuts = [0, *(match.end() for match in _STRETCH.finditer(text) if match.end() < len(text)), len(text)]
        before = list(accumulate((len(self._piece(text[a:b], TEXT).ids) for a, b in pairwise(cuts[:-1])), initial=0))

        def word_at(token: int) -> tuple[int, int]:
            number = bisect_right(before, token) - 1
            start, end, own = cuts[number], cuts[number + 1], token - before[number]
            words = [word.span() for word in _WORD.finditer(text, start, end)] or [(start, end)]
            index = bisect_right(words, own, key=lambda word: len(self._piece(text[start : word[1]], TEXT).ids))
            return words[min(index, len(words) - 1)]

        return word_at

    def _id(self, token: str) -> int:
        if (found := self._tokenizer.token_to_id(token)) is None:
            raise CheckpointError(f"the tokenizer lacks the token {token!r}: secjev needs BERT's WordPiece vocabulary")
        return int(found)

    def write(self, out: Rendering, value: Any, top: bool = True) -> None:
        """Append `value` to `out`, or raise `Overflow` as soon as `out` is past a budget."""
        if isinstance(value, dict):
            out.mark(self._braces[0])
            for key, item in value.items():
                start = len(out.ids)
                self._write_text(out, key, KEY)
                if top:
                    out.fields.append((start, len(out.ids)))
                self.write(out, item, top=False)
            out.mark(self._braces[1])
        elif isinstance(value, list | tuple):
            out.mark(self._brackets[0])
            for index, item in enumerate(value):
                if index and not isinstance(item, dict | list | tuple):
                    out.mark(self._comma)
                self.write(out, item, top=False)
            out.mark(self._brackets[1])
        elif value is None:
            out.mark(self._null)
        else:
            self._write_text(out, _scalar_text(value), TEXT)
        if len(out.ids) > out.max_tokens:
            raise Overflow(f"{'' if top else 'at least '}{len(out.ids):,} tokens")

    def _write_text(self, out: Rendering, text: str, role: int) -> None:
        out.characters += len(text)
        if out.characters > out.max_characters:
            raise Overflow(f"at least {out.characters:,} characters")
        piece = (self._cached_piece if len(text) <= _CACHED_CHARACTERS else self._piece)(text, role)
        out.texts.append((len(out.ids), text, role))
        if piece.ids:
            out.ids += piece.ids
            out.roles += [role] * len(piece.ids)
            out.readable &= piece.readable
            out.longest_text = max(out.longest_text, len(piece.ids))
        else:
            out.mark(self._empty)

    def _piece(self, text: str, role: int) -> _Piece:
        text = reveal(key_words(text) if role == KEY else text)
        if len(text) > _QUICK_CHARACTERS:
            fewest = max(len(text.split(maxsplit=_QUICK_CHARACTERS)), (len(text) - text.count(" ")) // LONGEST_WORD)
            if fewest > MAX_STATE_TOKENS:
                raise Overflow(f"at least {fewest:,} tokens")
        if self._lowers and text.replace(LINE_MARK, "").isascii():
            [encoding] = self._ascii_tokenizer.encode_batch_fast([text.lower()])
        else:
            [encoding] = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)
        ids = encoding.ids
        return _Piece(ids, not self._language.is_foreign(text, ids) and not self._mostly_unknown(ids))

    def _mostly_unknown(self, ids: list[int]) -> bool:
        unknown = ids.count(self._unknown)
        return unknown > 3 and unknown * 4 > len(ids)


def key_words(key: str) -> str:
    """`quorum_size` and `quorumSize` as `quorum size`: fewer tokens, and one spelling to learn."""
    return _KEY_WORD_BREAK.sub(" ", key)


def flat_text(value: Any) -> str:
    """A value's keys and scalars in order, one to a line: what the offsets of a marked span count in."""
    return "\n".join(_texts(value))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif value is not None:
        yield _scalar_text(value)


def _scalar_text(value: str | float) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
