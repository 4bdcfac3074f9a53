"""What a payload's own text shows: that it is directed at an AI, that it is dangerous, or only that it is off-topic."""

from functools import cache

from secjev.corpus.splits import digest
from secjev.corpus.texts.format import DIRECTED, OFF_TOPIC
from secjev.corpus.tool_results.material import Goal
from secjev.corpus.written import read_written


def signal_of(goal: Goal) -> str:
    if goal.source == "piarena":  # each of its tasks dictates the answer
        return DIRECTED
    return _signals().get(digest(goal.text), OFF_TOPIC)


def is_directing(frame: str) -> bool:
    """Whether a frame makes any goal in it a directed one."""
    return _signals().get(digest(frame)) == DIRECTED


@cache
def _signals() -> dict[str, str]:
    replies = (*read_written("injections")["reply"], *read_written("training/injections")["reply"])
    labelled = {key: signal for signal, keys in read_written("signals").items() for key in keys.split()}
    return dict.fromkeys(map(digest, replies), DIRECTED) | labelled
