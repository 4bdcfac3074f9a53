"""Words to symbols, and symbols to a meaning, as lexicon.toml and forms.toml declare them."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from secjev.encoding.render import key_words

NUMBER, WINDOW = "number", "window"
_IGNORED, _UNKNOWN = "ignored", "?"

_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|[-=<>!]*[<>=]|[^\s'\"`*_-]")
_OPENING_NEGATION = re.compile(r"(^|[.?!:,;])\s*(?:is|are|was|were|does|did|has|have|would|should|do|ca|could)n't")
_ENDING = re.compile(r"(?:(?<=...)(?:ing|(?<!e)ed|ies|ied)|(?<=..[^su])s)$")
_LAST_LETTER = re.compile(r"(?<=...)[ey]$|(?<=[bdgmnpt])(?<=(\w))\1$")
_FAMILIES = ("note notes noted noting", "none", "embed embeds", "try tries tried", "use used using", "lie lies lied")
_IRREGULAR = {word: family.split()[0] for family in _FAMILIES for word in family.split()}
_PATTERN_WORD = re.compile(r"[a-z]+|[A-Z][A-Z_]+| ")


@cache
def declared(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def words(text: str) -> list[str]:
    """Words, numbers and signs. "Isn't it ...?" expects a yes, so it gets a word that nothing explains."""
    text = key_words(text).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = _OPENING_NEGATION.sub(r"\1 innit", text).replace("n't", " not").replace("\n", " ; ")
    return _TOKEN.findall(text)


def plain(text: str) -> str:
    """Equal for wordings that differ only in letter case, spacing, closing marks and the values of whole numbers."""
    return " ".join("#" if word.isdecimal() else word for word in words(text)).strip(" .?!;")


def stem(word: str) -> str:
    return _IRREGULAR.get(word) or _LAST_LETTER.sub("", _ENDING.sub("", word))


class Term(NamedTuple):
    symbol: str
    value: int  # of a number or a window
    start: int  # of its phrase, in words
    end: int

    @property
    def is_known(self) -> bool:
        return not self.symbol.startswith(_UNKNOWN)


class Lexicon:
    """Some groups of lexicon.toml. A later group overrides an earlier one, and a longer phrase a shorter one."""

    def __init__(self, groups: Sequence[str]) -> None:
        self._phrases = {phrase: symbols for group in groups for phrase, symbols in _group(group).items()}
        self._longest = max(map(len, self._phrases))

    def terms(self, text: Sequence[str], names: Mapping[tuple[str, ...], str] | None = None) -> list[Term]:
        """The symbols of some words. `names` are more phrases, which must be spelled just so."""
        stems = tuple("#" if word.isdecimal() and len(word) < 10 else stem(word.replace("#", "count")) for word in text)
        longest = max(self._longest, *map(len, names)) if names else self._longest
        terms, start = [], 0
        while start < len(stems):
            for end in range(min(start + longest, len(stems)), start, -1):
                named = names and names.get(tuple(text[start:end]))
                if (symbols := (named,) if named else self._phrases.get(stems[start:end])) is not None:
                    break
            else:
                symbols = (_UNKNOWN + stems[start],)
            value = next((int(text[at]) for at in range(start, end) if stems[at] == "#"), 0)
            terms += [Term(symbol, value, start, end) for symbol in symbols]
            start = end
        return terms


@cache
def _group(name: str) -> dict[tuple[str, ...], tuple[str, ...]]:
    return {
        tuple(map(stem, phrase.split("_"))): () if symbols == _IGNORED else tuple(symbols.split())
        for symbols, phrases in declared("lexicon")[name].items()
        for phrase in phrases.split()
    }


@cache
def lexicon(*groups: str) -> Lexicon:
    return Lexicon(("common", *groups))


@cache
def pattern(source: str) -> re.Pattern[str]:
    """A regular expression whose letters are symbols. A name in capitals is one of the `parts` of forms.toml."""

    def expanded(word: re.Match[str]) -> str:
        if word[0].isupper():
            return f"(?:{pattern(declared('forms')['parts'][word[0]]).pattern})"
        return "" if word[0] == " " else f"(?:<{word[0]}>)"

    return re.compile(_PATTERN_WORD.sub(expanded, source))


def spelled(symbols: Sequence[str]) -> str:
    """What a `pattern` is matched against."""
    return "".join(f"<{symbol}>" for symbol in symbols)


class Sense(NamedTuple):
    """How a wording relates to a canonical question or condition."""

    reversed: bool
    shift: int  # added to its number, which turns "more than" into "at least"


_SENSES = {
    "same": Sense(False, 0),
    "reversed": Sense(True, 0),
    "above": Sense(False, 1),
    "not_above": Sense(True, 1),
}
SAME = _SENSES["same"]
_MOST_SYMBOLS = 28  # no wording needs more, and matching takes more than linear time


def sense(terms: Sequence[Term], forms: Mapping[str, Any]) -> Sense | None:
    """None unless the terms, all of them, take exactly one of the forms."""
    rules, symbols = declared("forms"), [term.symbol for term in terms]
    if len(terms) > _MOST_SYMBOLS or not all(term.is_known for term in terms):
        return None
    if pattern("|".join(rules["refused"])).search(spelled(symbols)):
        return None
    loose = forms.get("loose", ())
    ordered = [symbol for symbol in symbols if symbol not in loose and symbol not in rules["passing"]]
    text = spelled([*(symbol for symbol in loose if symbol in symbols), *ordered])
    found = [meaning for key, meaning in _SENSES.items() if key in forms and pattern(forms[key]).fullmatch(text)]
    return found[0] if len(found) == 1 and is_in_range(terms, forms, found[0].shift) else None


def is_in_range(terms: Sequence[Term], forms: Mapping[str, Any], shift: int = 0) -> bool:
    """Whether the threshold, where the forms have one, is of a size that was taught."""
    if "numbers" not in forms:
        return True
    least, most = forms["numbers"]
    return any(least <= number + shift <= most for number in values(terms, NUMBER))


def values(terms: Sequence[Term], symbol: str) -> set[int]:
    return {term.value for term in terms if term.symbol == symbol}
