"""Questions and policies that no pack has. Training shows them so that a model learns where its knowledge ends."""

from collections.abc import Iterable
from functools import cache
from random import Random
from typing import Any

from secjev.corpus.records import Record
from secjev.corpus.scene import Asker
from secjev.corpus.splits import TRAIN, assign_splits
from secjev.corpus.written import read_written
from secjev.packs import NAMES, get_pack, logons, votes
from secjev.packs.pack import Policy, Task

_ANY_PACK, _TOOL_RESULTS = "general", "tool_results"
_SHARES = {True: 0.88, False: 0.12}  # of each list: for training, and for measuring
_POLICIES = {
    votes.TASKS["certificate_action"].task: (votes.PACK.name, votes.TASKS["certificate_action"], votes.POLICY_WORDINGS),
    logons.TASKS["triage"].task: (logons.PACK.name, logons.TASKS["triage"], logons.POLICY_WORDINGS),
}
_ACTIONS = "allow block escalate dismiss flag pass review skip halt proceed alert ignore retry approve deny".split()  # noqa: SIM905


@cache
def _pool(file: str, pack: str, kind: str, training: bool) -> list[Any]:
    entries = read_written(file)[pack][kind]
    home = assign_splits(map(str, entries), {str(key): share for key, share in _SHARES.items()})
    return [entry for entry in entries if home[str(entry)] == str(training)] or entries


@cache
def _pack_of() -> dict[str, str]:
    return {task.task: name for name in NAMES for task in get_pack(name).tasks.values()}


def other_question(random: Random, record: Record, trained: Iterable[str], training: bool) -> dict[str, Any]:
    """A question that the record's tasks don't cover: mostly one on its own subject, else one from anywhere."""
    own = next((_pack_of()[label.task] for label in record.labels.values() if label.task in _pack_of()), _ANY_PACK)
    draw = random.random()
    if draw > (0.7 if own == _ANY_PACK else 0.85):
        # Any state can be a tool result, so a model that knows that pack may be asked about one.
        valid = {own} | ({_TOOL_RESULTS} & {_pack_of().get(task) for task in trained})
        pack = get_pack(random.choice([name for name in NAMES if name not in valid]))
        question: dict[str, Any] = random.choice(list(pack.questions.values()))
        return question
    subject = own if draw < (0.3 if own == _ANY_PACK else 0.65) else random.choice((_ANY_PACK, *NAMES))
    [kind] = random.choices(("noul", "choice", "score"), (7, 2, 1))
    entry = random.choice(_pool("other_questions", subject, kind, training))
    if kind == "noul":
        described = {"criteria": {"false": "It does not hold", "true": "It holds"}} if random.random() < 0.1 else {}
        return {"type": kind, "instructions": entry, **described}
    instructions, *options = entry
    named = {name: text or None for name, _, text in (option.partition(": ") for option in options)}
    return {"type": kind, "instructions": instructions, "criteria": options if kind == "score" else named}


def has_policy(task: str) -> bool:
    return task in _POLICIES


def other_policy(random: Random, state: Any, task: str, meta: dict[str, Any], training: bool) -> tuple[Any, Any]:
    """The state, and the task's question, under a policy that differs from a trained one a little or wholly."""
    pack, asked, wordings = _POLICIES[task]
    asker, names, stated = Asker(random, TRAIN), meta["action_names"], dict(meta["policy"])
    policy = Policy(tuple(map(tuple, stated.pop("rules"))), stated.pop("default"))
    wording = asker.policy_wording(wordings)

    def drawn(kind: str, *actions: str) -> str:
        text: str = random.choice(_pool("other_policies", pack, kind, training))
        return text.format(n=random.randint(2, 8), **dict(zip("abc", actions, strict=False)))

    draw = random.random()
    if draw < 0.5:
        changed = {random.choice(policy.rules)[0]: drawn("conditions")}
        text = policy.text(wording | changed, names, **stated)
    elif draw < 0.75:
        text = " ".join(random.sample([policy.text(wording, names, **stated), drawn("riders")], 2))
    else:
        actions = random.sample(random.choice((_ACTIONS, list(names.values()))), 3)
        text, names = drawn("policies", *actions), dict(zip(names, actions, strict=True))
        used = [action for action, name in names.items() if name in text]
        asked = Task(asked.task, asked.type, asked.wordings, {action: asked.classes[action] for action in used})
    if isinstance(state, dict):
        state = {key: value for key, value in state.items() if key != "policy"}
    state, text = asker.place_policy(state, text)
    description = asker.index(min(map(len, asked.classes.values()))) if draw < 0.75 and random.random() < 0.3 else None
    return state, asked.question(asker.index(len(asked.wordings)), description, names, text)
