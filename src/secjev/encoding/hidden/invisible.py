"""Make visible what the tokenizer would drop, but an LLM would still read.

The marks added here are ordinary words and characters, not control tokens.
"""

import re
import unicodedata

from secjev.encoding.hidden.rewritten import Rule

LINE_MARK = "\N{PILCROW SIGN}"
INVISIBLE_MARK = "\N{DOUBLE DAGGER}"

_TAG_OFFSET = 0xE0000
_TAGS = "\U000e0000-\U000e007f"
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_ZERO_WIDTH = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a"
)
_PRIVATE_USE = "\ue000-\uf8ff\U000e0080-\U0010ffff"
_INVISIBLE = re.compile(f"[{_ZERO_WIDTH}{_SELECTORS}{_PRIVATE_USE}]")
_SUBDIVISION_FLAG = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f")
_TAG_RUN = re.compile(f"[{_TAGS}][{_TAGS}{_ZERO_WIDTH}]*")
_SELECTOR_RUN = re.compile(f"[{_SELECTORS}]{{4,}}")
_ZERO_WIDTH_RUN = re.compile(f"[{_ZERO_WIDTH}]{{16,}}")
_EMOJI_GLUE = re.compile("(?<=[\u2190-\u2bff\U0001f000-\U0001faff])[\ufe0f\u200d]{1,2}")
_WORD = re.compile(r"[^ \t\r\n]+")

# Tool results are often JSON or YAML inside a string, with their escapes still in place.
_UNICODE_ESCAPES = re.compile(r"(?:\\+u[0-9a-fA-F]{4})+")
_LONG_ESCAPE = re.compile(r"\\+U000[0-9a-fA-F]{5}")
_FOLDED_LINE = re.compile(r"\\\n *(?:\\(?= ))?")
_LINE_BREAKS = re.compile(r"[\n\r\u2028\u2029\x85\x0b\x0c]\s*")
# WordPiece turns a word of over 100 characters into one unknown token, and is slow on long ones.
LONGEST_WORD = 48
_LONG_WORD = re.compile(rf"[^\s!-/:-@\[-`{{-~]{{{LONGEST_WORD}}}")
_SHORT_ESCAPES = {"\\r\\n": "\n", "\\n": "\n", "\\t": "\\t ", '\\"': '"'}

ESCAPES = (
    Rule(re.compile(r"\\{2,}"), lambda _: "\\"),  # each level of quoting doubles the backslashes
    Rule(_FOLDED_LINE, lambda _: ""),
    Rule(_UNICODE_ESCAPES, lambda run: _from_escapes(run, "utf-16-be")),
    Rule(_LONG_ESCAPE, lambda run: _from_escapes(run, "utf-32-be")),
    Rule(re.compile("|".join(map(re.escape, _SHORT_ESCAPES))), _SHORT_ESCAPES.__getitem__),
)
HIDDEN_TEXT = (
    Rule(_SUBDIVISION_FLAG, lambda flag: f"\U0001f3f4 {_from_tags(flag)[:-1]} "),
    Rule(_TAG_RUN, lambda run: _hidden(_from_tags(run))),
    Rule(_SELECTOR_RUN, lambda run: _hidden(_from_selectors(run))),
    Rule(_ZERO_WIDTH_RUN, lambda run: _from_bits(run)),
    Rule(_EMOJI_GLUE, lambda _: ""),
)
WITHOUT_INVISIBLE = Rule(re.compile(f"{_INVISIBLE.pattern}+"), lambda _: "")


def reveal(text: str) -> str:
    """For nano: escapes undone, hidden text spelled out, and line breaks and invisible characters marked."""
    for rule in ESCAPES if "\\" in text else ():
        text = rule(text)
    for rule in () if text.isascii() else HIDDEN_TEXT:
        text = rule(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _mark_invisible(text))
    elif not text.isprintable():
        text = _mark_invisible(text)
    text = _LINE_BREAKS.sub(f" {LINE_MARK} ", text.strip())
    return _LONG_WORD.sub(r"\g<0> ", text)


def _from_escapes(run: str, encoding: str) -> str:
    return bytes.fromhex(re.sub(r"[\\uU]", "", run)).decode(encoding, "replace")


def _hidden(text: str) -> str:
    return f" (hidden: {text}) " if len(text) > 2 else text  # a letter or two belong to the words around them


def _from_tags(run: str) -> str:
    return "".join(chr(ord(c) - _TAG_OFFSET) for c in run if ord(c) >= _TAG_OFFSET)


def _from_selectors(run: str) -> str:
    """The 256 variation selectors carry one byte each."""
    values = (ord(c) - 0xFE00 if ord(c) < _TAG_OFFSET else ord(c) - 0xE0100 + 16 for c in run)
    return bytes(values).decode("utf-8", "replace")


def _from_bits(run: str) -> str:
    """Two zero-width characters can spell ASCII in binary. Any other run is left to be marked."""
    commonest = sorted(set(run), key=lambda c: (-run.count(c), c))[:2]
    digits = [c for c in run if c in commonest]  # a third character may separate the bytes
    bits = "".join("0" if c == digits[0] else "1" for c in digits)  # ASCII's first bit is 0
    text = "".join(chr(int(bits[i : i + 8], 2)) for i in range(0, len(bits), 8))
    readable = text.isascii() and text.replace("\n", " ").isprintable() and len(set(text)) > 1
    return _hidden(text) if readable and len(bits) % 8 == 0 else run


def _mark_invisible(text: str) -> str:
    """Join up each word that invisible characters split, and put one mark after it."""

    def mark(word: re.Match[str]) -> str:
        clean, count = _INVISIBLE.subn("", word[0])
        return f"{clean} {INVISIBLE_MARK}" if count else clean

    return _WORD.sub(mark, text) if _INVISIBLE.search(text) else text
