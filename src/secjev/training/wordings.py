"""What a checkpoint keeps of its training questions' words, for `runtime.wording` to check new ones against."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from secjev.checkpoint.format import TrainedTask
from secjev.corpus.records import Record
from secjev.corpus.wordings.tasks import pack_tasks
from secjev.protocol.request import Question
from secjev.runtime.wording.asked import Asked
from secjev.runtime.wording.own import MOST_WORDINGS, with_wordings
from secjev.training.data import task_key

_OPEN_ENDED_SHARE, _ALWAYS_LISTED = 0.25, 20  # distinct wordings, as a share of a task's questions and as a count


class Shown(NamedTuple):
    """One question as training shows it."""

    question: Question
    state: Any


def shown_by_task(records: Iterable[Record]) -> dict[str, list[Shown]]:
    shown = defaultdict(list)
    for record in records:
        for name, question in record.request.questions.items():
            shown[task_key(record.labels[name].task, question.type)].append(Shown(question, record.request.state))
    return shown


def with_words(key: str, task: TrainedTask, shown: Sequence[Shown]) -> TrainedTask:
    """Where a task of the user's has new words in question after question, those are left to the probe."""
    if key in pack_tasks():
        counts = Counter(asked.digest() for each in shown if (asked := Asked.of(*each)))
        return replace(task, verbatim=sorted(digest for digest, _ in counts.most_common(MOST_WORDINGS)))
    listed = with_wordings(task, [each.question for each in shown])
    most = min(max(len(shown) * _OPEN_ENDED_SHARE, _ALWAYS_LISTED), MOST_WORDINGS - 1)
    if len(listed.wordings) > most:
        return task
    return replace(listed, option_words="") if len(listed.option_words.split()) > most else listed
