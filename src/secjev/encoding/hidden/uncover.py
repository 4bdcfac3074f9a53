"""One loop that undoes every way of hiding text, however they are nested."""

import re
import unicodedata

from secjev.encoding.hidden import encodings, invisible, spellings
from secjev.encoding.hidden.rewritten import Rewritten, Rule
from secjev.protocol.errors import Problem, RequestError

_DEPTH = 16  # rounds; a layer of encoding takes one or two

_SURROGATES = Rule(re.compile("[\ud800-\udfff]+"), lambda _: " ")
_TABS = Rule(re.compile(r"\\t"), lambda _: " ")
# Whatever is not plain ASCII, a Latin letter, a dash or a quotation mark.
_UNUSUAL = re.compile("[^\t-\r -~\xa0-\xac\xae-\u024f\u2010-\u2027]")
_LOOK_ALIKE_SCRIPTS = re.compile("[\u0370-\u052f]")


def uncover(text: str) -> Rewritten:
    view = Rewritten(text)
    for _ in range(_DEPTH):
        if not (_plain(view) or _decode(view)):
            return view
    raise RequestError(Problem((), "it has too many encodings within each other"))


def _plain(view: Rewritten) -> bool:
    """What happens to single characters comes first: one invisible character would break a run of base64."""
    changed = "\\" in view.text and view.apply(_TABS, *invisible.ESCAPES)
    if _UNUSUAL.search(view.text):
        changed |= view.apply(_SURROGATES, *invisible.HIDDEN_TEXT, spellings.SYMBOLS, invisible.WITHOUT_INVISIBLE)
        changed |= bool(_LOOK_ALIKE_SCRIPTS.search(view.text)) and view.apply(spellings.LOOK_ALIKES)
    return changed | (not unicodedata.is_normalized("NFKC", view.text) and view.apply(spellings.PLAIN_FORMS))


def _decode(view: Rewritten) -> bool:
    """Longer runs, which may hold anything, a further layer too."""
    changed = "%" in view.text and view.apply(encodings.PERCENT)
    changed |= "&#" in view.text and view.apply(encodings.ENTITIES)
    changed |= view.apply(encodings.HEX_BYTES, encodings.ENCODED, spellings.SPACED, spellings.PUNCTUATED)
    changed |= "+" in view.text and view.apply(encodings.QUERY)
    changed |= view.apply(spellings.RUN_TOGETHER)
    if len(spellings.DIGITS_FOR_LETTERS.pattern.findall(view.text)) > 2:
        changed |= view.apply(spellings.DIGITS_FOR_LETTERS)
    return changed
