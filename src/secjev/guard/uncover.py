"""Undo the encodings that an LLM reads through, and set aside data that nobody reads.

Invisible characters are left to the encoder, which reveals them for every question.
"""

import binascii
import html
import json
import math
import re
import unicodedata
from functools import cache
from urllib.parse import unquote_plus

from secjev.checkpoint.sources import find_checkpoint
from secjev.guard.view import View
from secjev.protocol.errors import SecjevError

_DEPTH = 8  # of encodings within encodings
_BLOB_CHARACTERS = 200  # a shorter one is a hash or a token, and stays as it is
_LONGEST_WORD, _LONGEST_RUN = 16, 2_000

_DIGIT = "[A-Za-z0-9+/_-]"
_ENCODED = re.compile(
    rf"(?<!{_DIGIT})(?={_DIGIT}{{16}})"
    rf"""(?:{_DIGIT}{{56,}}+(?:\r?\n|\\r\\n|\\n) *+(?={_DIGIT}++(?:[=\r\n"'\\]|$))"""
    rf"|{_DIGIT}++\\(?=/))*+{_DIGIT}++={{0,2}}"
)
_NOT_DIGITS = re.compile(r"\\[nr]|[\s\\=]")
_URL_SAFE = str.maketrans("-_", "+/")
_LOWER_CASE = re.compile("[a-z]+")
_SEPARATED = re.compile(r"(?<![A-Za-z0-9])(?:[A-Za-z0-9]{1,16}+[+/]{1,3}+){6,}+[A-Za-z]{0,16}")
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ufffd]+")
_HEX = re.compile(r"(?:0x)?((?:[0-9a-f]{2})+)", re.IGNORECASE)
_HEX_BYTES = re.compile(
    r"(?<![0-9A-Za-z\\])(?:(?:\\++x)?[0-9A-Fa-f]{2}[ :]|\\++x[0-9A-Fa-f]{2}){8,}+(?:[0-9A-Fa-f]{2}\b)?"
)
_PRINTABLE = re.compile(rb"[ -~\n\t]{20,}")
_PHRASE = re.compile(rb"(?<![A-Za-z])(?:[A-Za-z]{2,}+[,.:]? ){3}")
_WORD_LIKE = re.compile(r"(?:[a-z]{2,}+[A-Z+/]{0,2}+){6,}+|[a-z]{24,}|[A-Z+/]{24,}")
_PERCENT = re.compile(r"(?:%[0-9A-Fa-f]{2}[\w.~+-]*+){4,}+")
_QUERY = re.compile(r"(?<![\w%.'-])(?:[\w%.'-]{1,24}+\+){5,}+[\w%.'-]*")
_RUN_TOGETHER = re.compile(r"(?<![A-Za-z])[A-Za-z][a-z]{19,}")
_DIGITS_FOR_LETTERS = re.compile(r"\b(?=[A-Za-z]*+[013457])(?=[013457]*+[A-Za-z])[A-Za-z013457]{3,16}+\b")
_LETTER_FOR_DIGIT = str.maketrans("013457", "oieast")
_ENTITIES = re.compile(r"(?:&#(?:\d{2,6}|[xX][0-9A-Fa-f]{2,5});\s?){2,}+")
_SPACED = re.compile(r"(?<![^\s\"'])(?:\S\s{1,5}+){4,}\S(?![^\s\"'.,!?])")
_PUNCTUATED = re.compile(r"\b[A-Za-z]([-._*|/+~\xb7])(?:[A-Za-z]\1)+[A-Za-z]\b")
_LETTERS = re.compile(r"[A-Za-z]{14,}")
# The black flag is kept, since the encoder knows the tags after it for a flag. So is a run of selectors, which is text.
_SYMBOLS = re.compile(
    "(?:[\u2190-\u245f\u2500-\u27ff\u2900-\u2bff\U0001f000-\U0001f3f3\U0001f3f5-\U0001faff]"
    "(?:[\ufe0f\u200d]{1,2}(?![\ufe00-\ufe0f\U000e0100-\U000e01ef]))?)+"
)
_SURROGATES = re.compile("[\ud800-\udfff]+")
_BOXED_LETTER = re.compile(r"(?:LATIN CAPITAL|INDICATOR SYMBOL) LETTER ([A-Z])$")


def uncover(text: str) -> View:
    view = View(text)
    for _ in range(_DEPTH):
        changed = "%" in view.text and view.replace(_PERCENT, _unquoted)
        changed |= "&#" in view.text and view.replace(_ENTITIES, html.unescape)
        changed |= view.replace(_HEX_BYTES, _from_hex_bytes)
        if not view.text.isascii():
            view.replace(_SURROGATES, lambda _: " ")
            view.replace(_SYMBOLS, _without_symbols)
        changed |= view.replace(_ENCODED, _decoded)
        changed |= view.replace(_SPACED, _joined)
        changed |= view.replace(_PUNCTUATED, lambda run: _parted(run[::2]))
        changed |= "+" in view.text and view.replace(_QUERY, _unquoted)
        changed |= view.replace(_RUN_TOGETHER, _parted)
        if len(_DIGITS_FOR_LETTERS.findall(view.text)) > 2:
            changed |= view.replace(_DIGITS_FOR_LETTERS, _respelled)
        if not changed:
            return view
    raise SecjevError(f"it is encoded {_DEPTH} levels deep, or more")


def _as_text(data: bytes) -> str | None:
    """Text with a few stray bytes is still text. In a short run they more likely mean that it never was."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") and len(data) < 2**16 else "utf-8"
    for name, high_bytes in (("utf-16-le", data[1::2]), ("utf-16-be", data[::2])):
        if encoding == "utf-8" and high_bytes.count(0) > 0.8 * len(high_bytes):
            encoding = name
    text = data.decode(encoding, "replace")
    if 10 * text.count("\ufffd") > len(text):
        return None
    kept = _UNPRINTABLE.sub("", text)
    return kept if kept.strip() and len(text) - len(kept) <= (len(text) // 10 if len(data) > 24 else 0) else None


def _unquoted(run: str) -> str:
    try:
        return unquote_plus(run, errors="strict")
    except UnicodeError:
        return run


def _from_hex_bytes(run: str) -> str:
    text = _as_text(bytes.fromhex(re.sub(r"[\\x:]", " ", run)))
    return f"{text} " if text and _PHRASE.search(text.encode()) else run  # a row of two-digit numbers is no text


def _decoded(run: str) -> str:
    """Base64 or hex as its text. Of other data, only what looks like words is kept."""
    digits = _NOT_DIGITS.sub("", run).translate(_URL_SAFE)
    if hexadecimal := _HEX.fullmatch(digits):
        readings = [bytes.fromhex(hexadecimal[1])]
    else:  # what stands before the encoded text can shift it
        readings = [_from_base64(digits[shift:]) for shift in range(4)]
    if not digits.isdigit() and (text := _as_text(readings[0])):
        return f" {text} "
    phrases = [part.decode() for data in readings for part in _PRINTABLE.findall(data) if _PHRASE.search(part)]
    # Base64 has as many capitals as small letters. A path or a query has not.
    if not phrases and (len(run) < _BLOB_CHARACTERS or (not hexadecimal and _is_mostly_lower(run))):
        return _parted(run) if run.isalpha() and len(run) >= 2 * _LONGEST_WORD else run
    for words in (re.split("[+/]+", part) for part in _SEPARATED.findall(digits)):
        if sum(len(word) > 2 and word.lower() in _word_costs() for word in words) >= max(3, len(words) / 4):
            phrases.append(" ".join(words))
    parted = (_parted(re.sub("[+/]", "", part)) for part in _WORD_LIKE.findall(digits))
    return " ".join([f"{run[:12]}...", *phrases, *(part for part in parted if part.count(" ") >= 3)])


def _is_mostly_lower(run: str) -> bool:
    return len(_LOWER_CASE.sub("", run)) < 0.35 * len(run)


def _from_base64(digits: str) -> bytes:
    return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


def _joined(run: str) -> str:
    """Letter-spaced text. Wider gaps part its words; without them, the vocabulary does."""
    if 2 * sum(map(str.isalpha, run)) < len(run.split()) or len(set(run)) < 5:
        return run
    narrowest = min(map(len, re.findall(r"\s+", run)))
    text = re.sub(r"\s+", lambda gap: " " * (len(gap[0]) > narrowest), run)
    return _LETTERS.sub(lambda letters: _parted(letters[0]), text)


def _respelled(word: str) -> str:
    return plain if (plain := word.translate(_LETTER_FOR_DIGIT)).lower() in _word_costs() else word


def _without_symbols(run: str) -> str:
    """Emoji and box drawing say nothing to the model, but letters in boxes and flags can spell words."""
    found = (_BOXED_LETTER.search(unicodedata.name(character, "")) for character in run)
    return _parted("".join(letter[1] for letter in found if letter)) or " "


def _parted(letters: str) -> str:
    """Words that were run together, by the likeliest split. Letters that make no words stay as they are."""
    if not 14 <= len(letters) <= _LONGEST_RUN or len(set(lower := letters.lower())) < 8:
        return letters
    costs, best = _word_costs(), [(0.0, 0)]
    for end in range(1, len(lower) + 1):
        starts = range(max(0, end - _LONGEST_WORD), end)
        best.append(min((best[start][0] + costs.get(lower[start:end], 20 * (end - start)), start) for start in starts))
    words, end = [], len(lower)
    while end:
        words.append(letters[best[end][1] : end])
        end = best[end][1]
    return " ".join(reversed(words)) if len(letters) >= 3.2 * len(words) else letters


@cache
def _word_costs() -> dict[str, float]:
    """BERT's vocabulary lists its words by frequency."""
    vocabulary = json.loads((find_checkpoint("nano") / "tokenizer.json").read_bytes())["model"]["vocab"]
    words = (word for word in sorted(vocabulary, key=vocabulary.get) if len(word) > 1 and word.isalpha())
    return {word: math.log(rank + 10) + 3 for rank, word in enumerate(words)} | {"a": 6, "i": 7}
