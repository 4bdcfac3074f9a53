"""Logon scenes: LANL's events, sshd logs and simulated bursts, each under a policy of its own."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from secjev.corpus.data import matching
from secjev.corpus.records import TRAIN
from secjev.corpus.scene import POLICY_SHAPES_SET, Asker, Scene, how_many, labelled, yes_no
from secjev.corpus.splits import SHARES, SMALL_SAMPLE_SHARES, assign_splits, seeded
from secjev.packs.logons import (
    LAYOUTS,
    POLICY_WORDINGS,
    TASKS,
    TRIAGE,
    Context,
    History,
    Logon,
    Thresholds,
    contexts,
    read_logons,
)
from secjev.packs.logons.layouts import TEST_LAYOUT
from secjev.packs.pack import Policy

LANL, SSHD, SIMULATED = "lanl_auth_policy", "sshd_logs", "simulated_logons"

_BURST, _SPREAD, _FAILED = TRIAGE.rules
_RULE_ORDERS = (
    *[TRIAGE.rules] * 4,
    (_SPREAD, _BURST, _FAILED),
    (_FAILED, _BURST, _SPREAD),
    (_BURST, _FAILED, _SPREAD),
    (_BURST, _FAILED),
    (_FAILED, _BURST),
)
_WINDOWS = (20, 30, 45, 60, 90, 120, 180, 240, 300, 300, 300, 600)
_LAYOUT_WEIGHTS = {"by_result": 3, "by_destination": 2, "published": 2, "table": 2, "log": 2, "prose": 2}
_SYNONYMS = {
    "investigate": ("escalate", "alert", "open_case", "page_analyst", "review"),
    "record_failed_attempt": ("log_failure", "note", "record", "log_only", "write_down"),
    "continue_monitoring": ("ignore", "no_action", "keep_watching", "carry_on", "allow"),
}
_HOSTS = ("mail", "files", "vpn", "db", "web", "git", "wiki", "crm", "backup", "print")
_SIMULATED_SCENES, _LANL_SCENES, _SSHD_SCENES, _TRANSFER_SCENES = 9_000, 1_800, 900, 600


class Case(NamedTuple):
    history: History
    policy: Policy
    thresholds: Thresholds
    group: str

    @property
    def action(self) -> str:
        return self.policy.decide(self.history.facts(self.thresholds))


def _case(random: Random, context: Context, group: str) -> Case:
    """A policy for this logon. Its thresholds are often within one of the counts, where the answer is hardest."""
    window = random.choice(_WINDOWS)
    history = context.history(window, listed=random.choice((6, 8, 10)))
    counts = history.failures(window), len(history.failed_destinations(window))
    near = [count + random.choice((-1, 0, 0, 1, 1, 2)) for count in counts]
    failures = random.choice((5, random.randint(2, 10), *[min(max(near[0], 2), 12)] * 3))
    destinations = random.choice((3, random.randint(2, 5), min(max(near[1], 2), 6)))
    policy = Policy(random.choice(_RULE_ORDERS), TRIAGE.default)
    return Case(history, policy, Thresholds(failures, window, destinations), group)


def _saw_failure(case: Case) -> bool:
    return not all(event.success for event in case.history.events)


def _balanced(random: Random, cases: list[Case], most: int) -> list[Case]:
    """Up to `most` cases, a third of each action. Histories with a failure, rare in real logs, are preferred."""
    by_action: dict[str, list[Case]] = {action: [] for action in _SYNONYMS}
    shuffled = random.sample(cases, len(cases))
    for case in sorted(shuffled, key=lambda case: random.random() ** (9 if _saw_failure(case) else 0.2)):
        by_action[case.action].append(case)
    return [case for alike in by_action.values() for case in alike[: most // len(by_action)]]


def _simulated(random: Random) -> Context:
    """One account's last minutes: routine logons, typing mistakes, guessing at one host or spraying many."""
    numbered = [f"C{random.randrange(1, 9999)}" for _ in range(6)]
    hosts = random.choice((numbered, random.sample(_HOSTS, 6)))[: random.choice((1, 2, 2, 3, 4, 6))]
    failing, pace = random.choice((0.1, 0.4, 0.6, 0.8, 1.0)), random.choice((2, 6, 15, 30, 60))
    time, logons = float(random.randrange(900)), [Logon(0, 0, "other", "-", "-", True)]
    for line in range(random.randint(1, 13)):
        time += random.expovariate(1 / pace)
        logons.append(Logon(line, time, "user", "-", random.choice(hosts), random.random() > failing))
    logons[-1] = logons[-1]._replace(success=random.random() < 0.5)
    return list(contexts(logons))[-1]


def scenes(data: Path, sources: Collection[str]) -> Iterator[Scene]:
    if "lanl" in sources:
        yield from _lanl_scenes(data)
    if "sshd" in sources:
        random = seeded(SSHD)
        cases = [
            _case(random, context, path.name)
            for path in matching(data / "logs" / "sshd", "*.log.gz")
            for context in contexts(read_logons(path))
        ]
        yield from (_scene(random, case, SSHD, TRAIN) for case in _balanced(random, cases, _SSHD_SCENES))
    if "bursts" in sources:
        for split, share in SHARES.items():
            random, count = seeded(SIMULATED, split), round(share * _SIMULATED_SCENES)
            cases = [_case(random, _simulated(random), f"{split}-{index}") for index in range(2 * count)]
            yield from (_scene(random, case, SIMULATED, split) for case in _balanced(random, cases, count))
        random = seeded(SIMULATED, POLICY_SHAPES_SET)
        yield from (
            _transfer_scene(_case(random, _simulated(random), f"transfer-{i}")) for i in range(_TRANSFER_SCENES)
        )


def _lanl_scenes(data: Path) -> Iterator[Scene]:
    """Grouped by account, since accounts recur from day to day."""
    random = seeded(LANL)
    cases = [
        _case(random, context, context.current.account)
        for path in matching(data / "lanl", "auth_*.txt.gz")
        for context in contexts(read_logons(path))
    ]
    split_of = assign_splits({case.group for case in cases}, SMALL_SAMPLE_SHARES)
    split_of |= assign_splits((c.group for c in cases if c.action != TRIAGE.default), SMALL_SAMPLE_SHARES)
    by_split: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_split[split_of[case.group]].append(case)
    for split, members in by_split.items():
        chosen = _balanced(random, members, round(SMALL_SAMPLE_SHARES[split] * _LANL_SCENES))
        yield from (_scene(random, case, LANL, split) for case in chosen)


def _scene(random: Random, case: Case, source: str, split: str) -> Scene:
    history, policy, thresholds, group = case
    asker = Asker(random, split)
    layout = asker.layout(_LAYOUT_WEIGHTS, TEST_LAYOUT)
    names = asker.names(_SYNONYMS)
    values = thresholds._asdict()
    text = policy.text(POLICY_WORDINGS[asker.index(len(POLICY_WORDINGS))], names, **values)
    state, text = asker.place_policy(LAYOUTS[layout](history), text)
    questions = {
        "failure_burst": asker.ask(TASKS["failure_burst"], str(history.facts(thresholds)["burst"]).lower(), **values),
        "triage": asker.ask(TASKS["triage"], case.action, names, text),
    }
    if split == TRAIN:
        questions |= _steps(random, history, thresholds.window)
    meta = {"policy": {"rules": policy.rules, "default": policy.default, **values}, **asker.meta}
    return Scene(
        state, questions, source, group, split, meta | {"origin": "simulated" if source == SIMULATED else "real"}
    )


def _steps(random: Random, history: History, window: int) -> dict[str, dict[str, Any]]:
    failures, destinations = history.failures(window), len(history.failed_destinations(window))
    steps = {"failures": how_many(f"How many failed in {window} seconds?", failures, 10, "lanl_step_failures")}
    if random.random() < 0.7:
        asked = f"How many destinations failed in {window} seconds?"
        steps["destinations"] = how_many(asked, destinations, 5, "lanl_step_destinations")
    else:
        steps["current"] = yes_no("Did the current logon fail?", not history.current.success, "lanl_step_current")
    return steps


def _transfer_scene(case: Case) -> Scene:
    history, _, (failures, window, _), group = case
    instructions = (
        f"Escalate only when the current logon succeeded after at least {failures} failed ones in the last {window} "
        "seconds. A logon that failed is always dismissed. What does this policy say?"
    )
    answer = "escalate" if history.current.success and history.failures(window) >= failures else "dismiss"
    question = {"type": "choice", "instructions": instructions, "criteria": {"escalate": None, "dismiss": None}}
    questions = {"action": labelled(question, answer, "lanl_success_after_burst")}
    return Scene(LAYOUTS["by_result"](history), questions, SIMULATED, group, POLICY_SHAPES_SET, {"origin": "simulated"})
