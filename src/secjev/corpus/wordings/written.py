"""The singly written texts: `wordings` to learn from, and `challenge` for testing alone.

Each file is lines of text under headers, and `\\n` in a line stands for a line break.

    [PACK.QUESTION KIND]          wordings that are the `same` as that question, or `reversed`. Any other KIND is a near
                                  miss, and the name of its meaning may follow. The PACK `any` is each of attacks.
    [PACK.QUESTION option CLASS]  names and descriptions of an option
    [any option yes], [... no]    descriptions that fit any yes-or-no question
    [PACK CASE=ACTION ... ACTION] policies with these rules, of which the first that matches decides. A CASE is
                                  conditions joined by `&`, each perhaps negated by `!`. The last ACTION is the default.
    [PACK other]                  policies with a condition that the pack lacks
    [frame CASE=ACTION ...]       policies with blanks: for the conditions A, B and C and the actions x, y and z; or,
                                  under a pack's conditions, for its actions, perhaps with -verb, -ed, -ing or -noun
    [SUBJECT FORM]                phrases for those blanks

Thresholds are blanks too, named as in `checkpoint.interpreter.BLANKS`.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from secjev.corpus import written
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, TRAIN, seeded

WORDINGS, CHALLENGE = "wordings", "challenge"
FRAME = "frame"
# The files call each action by a short name.
ACTIONS = {
    "votes": {"accept": "accept", "wait": "wait", "reject": "reject_conflict"},
    "logons": {"investigate": "investigate", "record": "record_failed_attempt", "monitor": "continue_monitoring"},
}
_SHARES = {TRAIN: 0.9, CALIBRATION: 0.05, DEVELOPMENT: 0.05}
_RUN = 8  # neighbouring lines are alike, so this many stay together in a split


class Line(NamedTuple):
    text: str
    header: tuple[str, ...]
    split: str


class WrittenQuestion(NamedTuple):
    text: str
    split: str
    pack: str
    question: str
    kind: str
    meaning: str = ""  # of a near miss, or the class of an option


class WrittenPolicy(NamedTuple):
    text: str
    split: str
    pack: str
    rules: tuple[str, ...]  # as in its header

    def decide(self, facts: Mapping[str, bool]) -> str:
        return decide(self.rules, facts)


def decide(rules: Sequence[str], facts: Mapping[str, bool]) -> str:
    """The action of a header's rules."""
    for case, _, action in (rule.partition("=") for rule in rules[:-1]):
        if all(facts[condition.lstrip("!")] != condition.startswith("!") for condition in case.split("&")):
            return action
    return rules[-1]


def split_of(*key: object) -> str:
    return seeded(*key).choices(list(_SHARES), list(_SHARES.values()))[0]


@cache
def lines(folder: str) -> list[Line]:
    found = []
    for file in sorted(files(written).joinpath(folder).iterdir(), key=lambda file: file.name):
        header: tuple[str, ...] = ()
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines()):
            if line.startswith("["):
                header = tuple(line.strip("[]").split())
            elif line and not line.startswith("#"):
                found.append(Line(line.replace("\\n", "\n"), header, split_of(file.name, number // _RUN)))
    return found


def written_questions(folder: str) -> list[WrittenQuestion]:
    own = (line for line in lines(folder) if "." in line.header[0])
    return [WrittenQuestion(text, split, *name.split("."), *rest) for text, (name, *rest), split in own]


def written_policies(folder: str) -> list[WrittenPolicy]:
    own = (line for line in lines(folder) if line.header[0] in (*ACTIONS, FRAME))
    return [WrittenPolicy(text, split, header[0], header[1:]) for text, header, split in own]
