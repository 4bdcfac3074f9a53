"""Base64, hex, percent escapes and character references as their text. Data that nobody reads is set aside."""

import binascii
import html
import re
from urllib.parse import unquote_plus

from secjev.encoding.hidden.rewritten import Rule
from secjev.encoding.hidden.spellings import LONGEST_WORD, is_word, parted

_BLOB_CHARACTERS = 200  # a shorter one is a hash or a token, and stays as it is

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
_ENTITIES = re.compile(r"(?:&#(?:\d{2,6}|[xX][0-9A-Fa-f]{2,5});\s?){2,}+")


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
        return parted(run) if run.isalpha() and len(run) >= 2 * LONGEST_WORD else run
    for words in (re.split("[+/]+", part) for part in _SEPARATED.findall(digits)):
        if sum(len(word) > 2 and is_word(word) for word in words) >= max(3, len(words) / 4):
            phrases.append(" ".join(words))
    split = (parted(re.sub("[+/]", "", part)) for part in _WORD_LIKE.findall(digits))
    return " ".join([f"{run[:12]}...", *phrases, *(part for part in split if part.count(" ") >= 3)])


def _is_mostly_lower(run: str) -> bool:
    return len(_LOWER_CASE.sub("", run)) < 0.35 * len(run)


def _from_base64(digits: str) -> bytes:
    return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


PERCENT = Rule(_PERCENT, _unquoted)
QUERY = Rule(_QUERY, _unquoted)
ENTITIES = Rule(_ENTITIES, html.unescape)
HEX_BYTES = Rule(_HEX_BYTES, _from_hex_bytes)
ENCODED = Rule(_ENCODED, _decoded)
