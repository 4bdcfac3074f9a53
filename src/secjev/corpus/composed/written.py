"""The singly written questions and policies: `wordings` for training, and `challenge` for testing alone.

Each file is lines of text under headers. `[PACK.QUESTION KIND]` says how its lines relate to that question: `same`,
`reversed`, or the change that makes them near misses, which the name of their meaning follows.
`[PACK CONDITION=ACTION ... DEFAULT]` gives the rules that its policies state.
"""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from secjev.corpus import written
from secjev.corpus.splits import seeded
from secjev.packs.pack import Policy

WORDINGS, CHALLENGE = "wordings", "challenge"
SAME, REVERSED = "same", "reversed"
_TRAINING_SHARE = 0.88  # the other wordings are for calibration and development
# The files call each action by a short name.
ACTIONS = {
    "votes": {"accept": "accept", "wait": "wait", "reject": "reject_conflict"},
    "logons": {"investigate": "investigate", "record": "record_failed_attempt", "monitor": "continue_monitoring"},
}


class WrittenQuestion(NamedTuple):
    text: str
    pack: str
    question: str
    kind: str
    meaning: str = ""  # of a near miss


class WrittenPolicy(NamedTuple):
    text: str
    pack: str
    policy: Policy


def _lines(folder: str) -> Iterator[tuple[str, list[str]]]:
    for file in sorted(files(written).joinpath(folder).iterdir(), key=lambda file: file.name):
        header: list[str] = []
        for line in file.read_text(encoding="utf-8").splitlines():
            if line.startswith("["):
                header = line.strip("[]").split()
            elif line and not line.startswith("#"):
                yield line, header


@cache
def written_questions(folder: str) -> list[WrittenQuestion]:
    return [WrittenQuestion(text, *name.split("."), *rest) for text, (name, *rest) in _lines(folder) if "." in name]


@cache
def written_policies(folder: str) -> list[WrittenPolicy]:
    found = []
    for text, (pack, *rules, default) in _lines(folder):
        if actions := ACTIONS.get(pack):
            pairs = tuple((condition, actions[action]) for condition, _, action in (r.partition("=") for r in rules))
            found.append(WrittenPolicy(text, pack, Policy(pairs, actions[default])))
    return found


def _is_for_training(text: str) -> bool:
    return seeded(text).random() < _TRAINING_SHARE


@cache
def questions_for(pack: str, training: bool) -> list[WrittenQuestion]:
    return [e for e in written_questions(WORDINGS) if e.pack == pack and _is_for_training(e.text) == training]


@cache
def policies_for(pack: str, training: bool) -> list[WrittenPolicy]:
    return [e for e in written_policies(WORDINGS) if e.pack == pack and _is_for_training(e.text) == training]
