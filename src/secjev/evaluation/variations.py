"""The same question in other words, or with its options in another order."""

import re
from functools import cache
from random import Random

from secjev.corpus.records import Label
from secjev.corpus.scene import is_held_out
from secjev.packs import NAMES, get_pack
from secjev.protocol.request import Choice, Question


def reordered(question: Question, random: Random) -> Question | None:
    """Only a choice has an order to change."""
    if not isinstance(question, Choice) or len(question.criteria) < 2:
        return None
    names = list(question.criteria)
    while names == list(question.criteria):
        random.shuffle(names)
    return question.model_copy(update={"criteria": {name: question.criteria[name] for name in names}})


def paraphrased(question: Question, label: Label, random: Random, is_test: bool) -> Question | None:
    """With the record's own paraphrase or, for a pack's question, another wording: in the test split, a held-out one.

    A policy before the question stays as it is.
    """
    if label.paraphrase is not None:
        return question.model_copy(update={"instructions": label.paraphrase})
    wordings = _wordings().get(label.task, {})
    text = question.instructions if isinstance(question.instructions, str) else ""
    matches = {wording: found for wording, pattern in wordings.items() if (found := pattern.search(text))}
    if not matches:
        return None
    wording, found = min(matches.items(), key=lambda match: match[1].start())  # one wording can end in another
    others = [other for index, other in enumerate(wordings) if other != wording and is_held_out(index) == is_test]
    reworded = text[: found.start()] + random.choice(others).format(**found.groupdict())
    return question.model_copy(update={"instructions": reworded})


@cache
def _wordings() -> dict[str, dict[str, re.Pattern[str]]]:
    """By task: each wording, and what matches it as a text's last sentences."""

    def pattern(wording: str) -> re.Pattern[str]:
        blanks = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>\\d+)", re.escape(wording))
        return re.compile(rf"(?:^|(?<=\W )){blanks}$")

    tasks = (task for name in NAMES for task in get_pack(name).tasks.values())
    return {task.task: {wording: pattern(wording) for wording in task.wordings} for task in tasks}
