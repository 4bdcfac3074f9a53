"""The packs' questions as the interpreter knows them, each with the canonical questions that answer it."""

from dataclasses import replace
from functools import cache

from secjev.checkpoint.interpreter import Canonical, PackTask, Threshold
from secjev.corpus.logons import RULE_ORDERS
from secjev.packs import NAMES, get_pack, logons, votes
from secjev.packs.pack import Policy, Task
from secjev.packs.votes.view import CONFLICT_FIRST, QUORUM_FIRST

THRESHOLDS = {
    "failures": Threshold(2, 100, 12),
    "destinations": Threshold(2, 6, 3),
    "window": Threshold(1, 86_400, 300),
}
OPEN_BLANKS = {name: f"{{{name}}}" for name in THRESHOLDS}

# By pack: its task with a policy, the policies that nano was taught, their wordings, and their conditions' thresholds.
POLICY_TASKS = {"votes": votes.TASKS["certificate_action"], "logons": logons.TASKS["triage"]}
POLICIES = {
    "votes": [CONFLICT_FIRST, QUORUM_FIRST],
    "logons": [Policy(rules, logons.TRIAGE.default) for rules in dict.fromkeys(RULE_ORDERS)],
}
POLICY_WORDINGS = {"votes": votes.POLICY_WORDINGS, "logons": logons.POLICY_WORDINGS}
CONDITIONS: dict[str, dict[str, list[str]]] = {
    "votes": {"conflict": [], "quorum": []},
    "logons": {"burst": ["failures", "window"], "spread": ["destinations", "window"], "failed": []},
}
# The conditions that are a pack's yes-or-no question too.
ASKED_BY = {
    "conflict": ("votes", "conflicting_vote"),
    "quorum": ("votes", "quorum"),
    "burst": ("logons", "failure_burst"),
}


def key_of(task: Task) -> str:
    return f"{task.task}:{task.type}"


@cache
def pack_tasks() -> dict[str, PackTask]:
    return {key_of(task): _described(pack, task) for pack in NAMES for task in get_pack(pack).tasks.values()}


def _described(pack: str, task: Task) -> PackTask:
    described = PackTask(task.type, {name: texts[0] for name, texts in task.classes.items()}, [_own(task, [])])
    if task is not POLICY_TASKS.get(pack):
        return described
    described = replace(described, conditions=CONDITIONS[pack])
    facts = [
        _own(get_pack(pack).tasks[question], [int(case[condition]) for case in described.cases])
        for condition, (own, question) in ASKED_BY.items()
        if own == pack
    ]
    policies = [
        Canonical(
            key_of(task),
            task.question(0, None, None, policy.text(POLICY_WORDINGS[pack][0], None, **OPEN_BLANKS)),
            [list(task.classes).index(policy.decide(case)) for case in described.cases],
        )
        for policy in POLICIES[pack]
    ]
    return replace(described, canonical=facts + policies)


def _own(task: Task, answers: list[int]) -> Canonical:
    description = None if task.type == "noul" else 0
    return Canonical(key_of(task), task.question(0, description, None, "", **OPEN_BLANKS), answers)
