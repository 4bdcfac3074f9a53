"""What a recipe can draw for the interpreter. No draw has a text that a test holds."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from random import Random

from secjev.checkpoint.interpreter import KINDS, OPTION, POLICY, QUESTION
from secjev.corpus.splits import TEST, TRAIN
from secjev.corpus.wordings.options import composed_option, listed_options
from secjev.corpus.wordings.policies import asked, composed_policy, listed_policies
from secjev.corpus.wordings.questions import composed_question, extended_question, listed_questions
from secjev.corpus.wordings.wording import BLANK, Wording
from secjev.corpus.wordings.written import CHALLENGE, lines
from secjev.encoding.wording import plain

_LISTED = {"questions": QUESTION, "options": OPTION, "policies": POLICY}
_COMPOSED: dict[str, Callable[[Random], Wording]] = {
    "composed_questions": composed_question,
    "extended_questions": extended_question,
    "composed_options": composed_option,
    "composed_policies": composed_policy,
}


def drawn(name: str, random: Random) -> Iterator[Wording]:
    """Endless. Listed texts come in rounds, each once in a round."""
    while True:
        if name in _LISTED:
            own = listed(TRAIN)[_LISTED[name]]
            some = random.sample(own, len(own))
        else:
            some = [wording] if _words((wording := _COMPOSED[name](random)).text) not in _of_tests() else []
        yield from (asked(wording, random) if wording.kind == POLICY else wording for wording in some)


@cache
def listed(split: str) -> dict[str, list[Wording]]:
    """By kind. A text that training has is left out of the other splits."""
    barred = _of_tests() | {_words(wording.text) for own, wording in _all() if own == TRAIN != split}
    kept = [wording for own, wording in _all() if own == split and _words(wording.text) not in barred]
    mixed = Random(0).sample(kept, len(kept))
    return {kind: [wording for wording in mixed if wording.kind == kind] for kind in KINDS}


@cache
def _all() -> list[tuple[str, Wording]]:
    return list(chain(listed_questions(), listed_options(), listed_policies()))


@cache
def _of_tests() -> frozenset[str]:
    held_out = [wording.text for split, wording in _all() if split == TEST]
    return frozenset(map(_words, held_out + [line.text for line in lines(CHALLENGE)]))


def _words(text: str) -> str:
    return plain(BLANK.sub("0", text))
