"""What a checkpoint keeps of its training questions' words, for `runtime.wording` to check new ones against."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from secjev.checkpoint.format import TrainedTask
from secjev.corpus.records import Record
from secjev.protocol.request import Question
from secjev.runtime.wording import policies
from secjev.runtime.wording.check import Asked, forms_of, policy_text
from secjev.runtime.wording.lexicon import plain
from secjev.runtime.wording.own import MOST_WORDINGS, with_wordings
from secjev.training.data import task_key

_OPEN_ENDED_SHARE, _ALWAYS_LISTED = 0.25, 20  # distinct wordings, as a share of a task's questions and as a count


class Shown(NamedTuple):
    """One question as training shows it."""

    question: Question
    state: Any
    names: Mapping[str, str]  # where a policy renames its actions: from each class to its option


def shown_by_task(records: Iterable[Record]) -> dict[str, list[Shown]]:
    shown = defaultdict(list)
    for record in records:
        for name, question in record.request.questions.items():
            names = record.stated(name).get("action_names", {})
            shown[task_key(record.labels[name].task, question.type)].append(
                Shown(question, record.request.state, names)
            )
    return shown


def with_words(key: str, task: TrainedTask, shown: Sequence[Shown]) -> TrainedTask:
    """Where a task of the user's has new words in question after question, those are left to the probe."""
    if forms := forms_of(key):
        return _with_pack_words(task, shown, forms)
    listed = with_wordings(task, [each.question for each in shown])
    most = min(max(len(shown) * _OPEN_ENDED_SHARE, _ALWAYS_LISTED), MOST_WORDINGS - 1)
    if len(listed.wordings) > most:
        return task
    return replace(listed, option_words="") if len(listed.option_words.split()) > most else listed


def _with_pack_words(task: TrainedTask, shown: Iterable[Shown], forms: Mapping[str, Any]) -> TrainedTask:
    has_policy = "conditions" in forms
    texts: dict[str, set[str]] = defaultdict(set)
    distinct: dict[Asked, dict[str, str]] = {}
    for question, state, names in shown:
        if asked := Asked.of(question, state if has_policy else None):
            renamed = {name: action for action, name in names.items()}
            distinct[asked] = classes = {option.key: renamed.get(option.key, option.key) for option in question.options}
            for (name, description), own in zip(asked.options, classes.values(), strict=True):
                texts[own] |= {description} if question.type == "noul" else {name, description}
    # Where the state holds the policy, the instructions are the bare request for its action.
    known = frozenset(map(plain, {asked.instructions for asked in distinct if asked.policy or not has_policy}))
    found = (policies.traits(policy_text(each, known), names, forms) for each, names in distinct.items() if has_policy)
    return replace(
        task,
        instructions=sorted(known - {""}),
        options={name: sorted(set(map(plain, own)) - {""}) for name, own in sorted(texts.items())},
        policy_traits=sorted(set().union(*found)),
    )
