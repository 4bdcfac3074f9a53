"""A text with what it means, and how it gets its numbers and its slips of the hand."""

import re
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from secjev.checkpoint.interpreter import BLANKS, OTHER
from secjev.corpus.scene import is_for_tuning, is_held_out
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, TEST, TRAIN
from secjev.encoding.wording import NUMBER, SPELLED

BLANK = re.compile(r"\{([\w-]+)\}")
_SMALL = (*range(2, 13), 15, 20, 25, 30, 50, 100)
_VALUES = {"window": (20, 30, 45, 60, 90, 120, 180, 240, 300, 600, 900), "minutes": (2, 3, 5, 10, 15)}
_LONG_WORD = re.compile(r"(?<![{\w])[a-z]{7,}\b")


class Wording(NamedTuple):
    kind: str
    text: str  # with a blank for each threshold
    labels: Mapping[str, str]  # by head; a head that is missing learns nothing from it


def split_of_index(index: int) -> str:
    """Of a pack's wording, so that what nano's corpus holds out is held out here too."""
    if is_for_tuning(index):
        return DEVELOPMENT if index % 2 else CALIBRATION
    return TEST if is_held_out(index) else TRAIN


def filled(text: str, random: Random) -> tuple[str, list[str]]:
    """The text with a number in each blank, and the role of every number that it then has."""
    pieces, roles = BLANK.split(text), []  # text and the names of blanks, in turn
    values = {name: random.choice(_VALUES.get(name, _SMALL)) for name in pieces[1::2]}
    is_spelled = random.random() < 0.15
    for at, piece in enumerate(pieces):
        if at % 2 == 0:
            roles += [OTHER] * len(NUMBER.findall(piece))
            continue
        roles.append(piece if piece in BLANKS else OTHER)
        can_spell = is_spelled and values[piece] in SPELLED and pieces[at + 1].startswith(" ")
        pieces[at] = SPELLED[values[piece]] if can_spell else str(values[piece])
    return "".join(pieces), roles


def mistyped(text: str, random: Random) -> str:
    """Mostly the text itself. Else it lacks its closing mark, or a letter of a long word."""
    draw = random.random()
    if draw < 0.1:
        return text.rstrip("?.")
    if draw < 0.12 and (words := list(_LONG_WORD.finditer(text))):
        word = random.choice(words)
        at = random.randrange(word.start() + 3, word.end())
        return text[:at] + text[at + 1 :]
    return text
