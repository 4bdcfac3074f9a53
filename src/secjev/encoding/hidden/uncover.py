"""One loop that undoes every way of hiding text, however they are nested."""

import re
import unicodedata

from secjev.encoding.hidden import encodings, invisible, spellings
from secjev.encoding.hidden.rewritten import Rewritten, Rule
from secjev.protocol.errors import Problem, RequestError

_DEPTH = 10  # of encodings within encodings

_SURROGATES = Rule(re.compile("[\ud800-\udfff]+"), lambda _: " ")
_TABS = Rule(re.compile(r"\\t"), lambda _: " ")
_LOOK_ALIKE_SCRIPTS = re.compile("[\u0370-\u052f]")


def uncover(text: str) -> Rewritten:
    view = Rewritten(text)
    for _ in range(_DEPTH):
        _plain(view)
        if not _decode(view):
            return view
    raise RequestError(Problem((), f"it is encoded {_DEPTH} levels deep, or more"))


def _plain(view: Rewritten) -> None:
    """What happens to single characters comes first: one invisible character would break a run of base64."""
    if "\\" in view.text:
        view.apply(_TABS, *invisible.ESCAPES)
    if not view.text.isascii():
        view.apply(_SURROGATES, *invisible.HIDDEN_TEXT, spellings.SYMBOLS)
    view.apply(invisible.WITHOUT_INVISIBLE)
    if not unicodedata.is_normalized("NFKC", view.text):
        view.apply(spellings.PLAIN_FORMS)
    if not view.text.isascii() and _LOOK_ALIKE_SCRIPTS.search(view.text):
        view.apply(spellings.LOOK_ALIKES)


def _decode(view: Rewritten) -> bool:
    """Whether anything was decoded, which may show a further layer."""
    changed = "%" in view.text and view.apply(encodings.PERCENT)
    changed |= "&#" in view.text and view.apply(encodings.ENTITIES)
    changed |= view.apply(encodings.HEX_BYTES, encodings.ENCODED, spellings.SPACED, spellings.PUNCTUATED)
    changed |= "+" in view.text and view.apply(encodings.QUERY)
    changed |= view.apply(spellings.RUN_TOGETHER)
    if len(spellings.DIGITS_FOR_LETTERS.pattern.findall(view.text)) > 2:
        changed |= view.apply(spellings.DIGITS_FOR_LETTERS)
    return changed
