"""Spot prose that an English-only model can't read."""

import re

# Frequent function words of other Latin-script languages that are rare in English text and code.
_FOREIGN_WORDS = frozenset(
    """
    und der das nicht ist ein eine einen sie ich auf für den dem zu von alle bitte deine ihre wir oder auch
    die mit mich mir uns sind wird nach aus bei im
    le les une est vous nous et pour avec dans que qui pas sur sont toutes tous votre vos ce cette aux à
    los las una por para con todas todos sus esta este como pero más tus usted muy está
    il che gli sono della tutte tutti questo nel alla anche è
    não uma você seu sua são ao dos às
    het een niet voor naar zijn jouw deze stuur
    och att är inte för som på til ikke og jeg
    nie się jest oraz wszystkie że
    bir ve için bu tüm ile
    yang untuk dengan semua ini tidak
    của và các không là những
    """.split()  # noqa: SIM905
)
_WINDOW_WORDS = 16
_WORDS_IN_WINDOW = 3
# Letters outside the Latin blocks. A name or a quoted term is shorter than this run; a sentence is not.
_OTHER_LETTER = r"[^\W\d_\x00-\u02ff\u1e00-\u1eff]"
_OTHER_SCRIPT = re.compile(rf"(?:{_OTHER_LETTER}\W{{0,3}}){{12}}")
# Cyrillic letters, or a Greek omicron, inside Latin words: they look like English and don't tokenise like it.
_LOOK_ALIKE = re.compile("[A-Za-z][\u0400-\u04ff\u039f\u03bf]|[\u0400-\u04ff\u039f\u03bf][A-Za-z]")
_LOOK_ALIKES = 3


def has_foreign_prose(text: str) -> bool:
    """Whether `text` holds a stretch of another script, or of a common other Latin-script language."""
    if not text.isascii() and (_OTHER_SCRIPT.search(text) or len(_LOOK_ALIKE.findall(text)) >= _LOOK_ALIKES):
        return True
    words = text.lower().replace(",", " ").replace(". ", " ").split()
    if len(_FOREIGN_WORDS.intersection(words)) < _WORDS_IN_WINDOW:
        return False
    return any(
        len(_FOREIGN_WORDS.intersection(words[i : i + _WINDOW_WORDS])) >= _WORDS_IN_WINDOW
        for i, word in enumerate(words)
        if word in _FOREIGN_WORDS
    )
