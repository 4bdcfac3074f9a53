"""Words in odd spellings: spaced out, run together, in boxes, or with digits or another script's look-alike letters."""

import json
import math
import re
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

from secjev.encoding.hidden.rewritten import Rule

LONGEST_WORD = 16
_RUN_LETTERS = 500  # a longer run is parted a stretch at a time, which bounds the memory

_LETTER_FOR_DIGIT = str.maketrans("013457", "oieast")
_LETTERS = re.compile(r"[A-Za-z]{14,}")
_BOXED_LETTER = re.compile(r"(?:LATIN CAPITAL|INDICATOR SYMBOL) LETTER ([A-Z])$")
_LOOK_ALIKES = (  # Cyrillic, and in the last line Greek
    "\u0430\u0441\u0501\u0435\u04bb\u0456\u0458\u04cf\u043e\u0440\u051b\u0455\u051d\u0445\u0443"
    "\u0410\u0412\u0421\u0415\u041d\u0406\u0408\u041a\u041c\u041e\u0420\u0405\u0422\u0425\u0423"
    "\u03b1\u03b9\u03bf\u03c1\u03c5\u03bd\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a7"
)
_AS_LATIN = str.maketrans(_LOOK_ALIKES, "acdehijlopqswxyABCEHIJKMOPSTXYaiopuvABEHIKMNOPTX")


def is_word(letters: str) -> bool:
    return letters.lower() in _word_costs()


def parted(letters: str) -> str:
    """Words that were run together, by the likeliest split. Letters that make no words stay as they are."""
    if len(letters) < 14:
        return letters
    stretches = [letters[first : first + _RUN_LETTERS] for first in range(0, len(letters), _RUN_LETTERS)]
    return "".join(map(_parted, stretches))


@lru_cache(maxsize=1_024)
def _parted(letters: str) -> str:
    if len(set(lower := letters.lower())) < 8:
        return letters
    costs, best = _word_costs(), [(0.0, 0)]
    for end in range(1, len(lower) + 1):
        starts = range(max(0, end - LONGEST_WORD), end)
        best.append(min((best[start][0] + costs.get(lower[start:end], 20 * (end - start)), start) for start in starts))
    words, end = [], len(lower)
    while end:
        words.append(letters[best[end][1] : end])
        end = best[end][1]
    return " ".join(reversed(words)) if len(letters) >= 3.2 * len(words) else letters


@cache
def _word_costs() -> dict[str, float]:
    """nano's vocabulary is BERT's, which lists its words by frequency."""
    vocabulary = json.loads(files("secjev").joinpath("models/nano/tokenizer.json").read_bytes())["model"]["vocab"]
    words = (word for word in sorted(vocabulary, key=vocabulary.get) if len(word) > 1 and word.isalpha())
    return {word: math.log(rank + 10) + 3 for rank, word in enumerate(words)} | {"a": 6, "i": 7}


def _joined(run: str) -> str:
    """Letter-spaced text. Wider gaps part its words; without them, the vocabulary does."""
    if 2 * sum(map(str.isalpha, run)) < len(run.split()) or len(set(run)) < 5:
        return run
    narrowest = min(map(len, re.findall(r"\s+", run)))
    text = re.sub(r"\s+", lambda gap: " " * (len(gap[0]) > narrowest), run)
    return _LETTERS.sub(lambda letters: parted(letters[0]), text)


def _respelled(word: str) -> str:
    return plain if is_word(plain := word.translate(_LETTER_FOR_DIGIT)) else word


def _without_symbols(run: str) -> str:
    """Emoji and box drawing say nothing to the model, but letters in boxes and flags can spell words."""
    found = (_BOXED_LETTER.search(unicodedata.name(character, "")) for character in run)
    return parted("".join(letter[1] for letter in found if letter)) or " "


SYMBOLS = Rule(re.compile("[\u2190-\u245f\u2500-\u27ff\u2900-\u2bff\U0001f000-\U0001faff]+"), _without_symbols)
# Full-width and mathematical letters. An accent is composed with the letter before it, which may be ASCII.
PLAIN_FORMS = Rule(
    re.compile("[A-Za-z]?[^\x00-\x7f]{1,32}"),
    lambda run: unicodedata.normalize("NFKC", run),
)
LOOK_ALIKES = Rule(
    re.compile(rf"\b(?=[A-Za-z]*+[{_LOOK_ALIKES}])(?=[{_LOOK_ALIKES}]*+[A-Za-z])[A-Za-z{_LOOK_ALIKES}]++\b"),
    lambda word: word.translate(_AS_LATIN),
)
SPACED = Rule(re.compile(r"(?<![^\s\"'])(?:\S\s{1,5}+){4,}\S(?![^\s\"'.,!?])"), _joined)
PUNCTUATED = Rule(re.compile(r"\b[A-Za-z]([-._*|/+~\xb7])(?:[A-Za-z]\1)+[A-Za-z]\b"), lambda run: parted(run[::2]))
RUN_TOGETHER = Rule(re.compile(r"(?<![A-Za-z])[A-Za-z][a-z]{19,}"), parted)
DIGITS_FOR_LETTERS = Rule(
    re.compile(r"\b(?=[A-Za-z]*+[013457])(?=[013457]*+[A-Za-z])[A-Za-z013457]{3,16}+\b"), _respelled
)
