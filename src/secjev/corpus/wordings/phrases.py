"""The written phrases that the grammars put into frames: conditions, actions, windows of time and riders."""

from functools import cache
from random import Random

from secjev.corpus.wordings.written import WORDINGS, lines

HOLDS, FAILS = "holds", "fails"


def phrase(random: Random, subject: str, form: str) -> str:
    return random.choice(_phrases(subject, form))


@cache
def _phrases(subject: str, form: str) -> list[str]:
    return [line.text for line in lines(WORDINGS) if line.header == (subject, form)]
