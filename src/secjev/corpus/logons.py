"""Logon scenes: LANL's events, sshd logs and simulated bursts, each under a policy of its own."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from secjev.corpus.data import matching
from secjev.corpus.marks import Spans, stand_in_spans
from secjev.corpus.respell import draw_respelling
from secjev.corpus.scene import POLICY_SHAPES_SET, Asker, Scene, labelled, threshold_pair, with_hints
from secjev.corpus.splits import SHARES, SMALL_SAMPLE_SHARES, TEST, TRAIN, assign_splits, seeded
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
RULE_ORDERS = (
    *[TRIAGE.rules] * 4,
    (_SPREAD, _BURST, _FAILED),
    (_FAILED, _BURST, _SPREAD),
    (_BURST, _FAILED, _SPREAD),
    (_BURST, _FAILED),
    (_FAILED, _BURST),
)
_WINDOWS = (20, 30, 45, 60, 90, 120, 180, 240, 300, 300, 300, 600)
_LAYOUT_WEIGHTS = {"by_result": 3, "by_destination": 2, "published": 2, "table": 2, "log": 2, "prose": 2}
SYNONYMS = {
    "investigate": ("escalate", "alert", "open_case", "page_analyst", "review"),
    "record_failed_attempt": ("log_failure", "note", "record", "log_only", "write_down"),
    "continue_monitoring": ("ignore", "no_action", "keep_watching", "carry_on", "allow"),
}
_HOSTS = ("mail", "files", "vpn", "db", "web", "git", "wiki", "crm", "backup", "print")
_SIMULATED_SCENES, _LANL_SCENES, _SSHD_SCENES, _TRANSFER_SCENES = 9_000, 1_800, 900, 600
_MORE_TRAINING_SCENES = 27_000
_PAIR_TRIES = 1_200
_STAND_IN_AGE = 1_000_000


class Case(NamedTuple):
    history: History
    policy: Policy
    thresholds: Thresholds
    group: str

    @property
    def action(self) -> str:
        return self.policy.decide(self.history.facts(self.thresholds))


def _case(random: Random, context: Context, group: str, wide: bool = False) -> Case:
    """A policy for this logon. Its thresholds are often within one of the counts, where the answer is hardest.

    A `wide` one has any window, and sometimes a large threshold.
    """
    window = random.randint(10, random.choice((100, 900))) if wide else random.choice(_WINDOWS)
    history = context.history(window, listed=random.choice((6, 8, 10)))
    counts = history.failures(window), len(history.failed_destinations(window))
    near = [count + random.choice((-1, 0, 0, 1, 1, 2)) for count in counts]
    failures = random.choice((5, random.randint(2, 10), *[min(max(near[0], 2), 12)] * 3))
    if wide and random.random() < (0.7 if counts[0] > 12 else 0.08):
        failures = random.choice((15, 20, 25, 30, 50, 100))
    destinations = random.choice((3, random.randint(2, 5), min(max(near[1], 2), 6)))
    policy = Policy(random.choice(RULE_ORDERS), TRIAGE.default)
    return Case(history, policy, Thresholds(failures, window, destinations), group)


def _saw_failure(case: Case) -> bool:
    return not all(event.success for event in case.history.events)


def _balanced(random: Random, cases: list[Case], most: int) -> list[Case]:
    """Up to `most` cases, a third of each action. Histories with a failure, rare in real logs, are preferred."""
    by_action: dict[str, list[Case]] = {action: [] for action in SYNONYMS}
    shuffled = random.sample(cases, len(cases))
    for case in sorted(shuffled, key=lambda case: random.random() ** (9 if _saw_failure(case) else 0.2)):
        by_action[case.action].append(case)
    return [case for alike in by_action.values() for case in alike[: most // len(by_action)]]


def _simulated(random: Random, most_events: int = 13) -> Context:
    """One account's last minutes: routine logons, typing mistakes, guessing at one host or spraying many."""
    numbered = [f"C{random.randrange(1, 9999)}" for _ in range(6)]
    hosts = random.choice((numbered, random.sample(_HOSTS, 6)))[: random.choice((1, 2, 2, 3, 4, 6))]
    failing, pace = random.choice((0.1, 0.4, 0.6, 0.8, 1.0)), random.choice((2, 6, 15, 30, 60))
    time, logons = float(random.randrange(900)), [Logon(0, 0, "other", "-", "-", True)]
    for line in range(random.randint(1, most_events)):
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
        random = seeded(SIMULATED, "more")
        cases = [
            _case(random, _simulated(random, 60 if index % 40 == 0 else 13), f"more-{index}", wide=index % 4 == 0)
            for index in range(3 * _MORE_TRAINING_SCENES // 2)
        ]
        yield from (_scene(random, case, SIMULATED, TRAIN) for case in _balanced(random, cases, _MORE_TRAINING_SCENES))
        random = seeded(SIMULATED, POLICY_SHAPES_SET)
        yield from (
            _transfer_scene(_case(random, _simulated(random), f"transfer-{i}")) for i in range(_TRANSFER_SCENES)
        )
        for index in range(_PAIR_TRIES):
            yield from _threshold_pair(f"pair-{index}")


def _threshold_pair(group: str) -> Iterator[Scene]:
    """A threshold that a count just reaches, and one more; or two windows, where the state lists every event."""
    random = seeded(SIMULATED, group)
    context = _simulated(random)
    case = _case(random, context, group)
    history, window = case.history, case.thresholds.window
    counts = {"failures": history.failures(window), "destinations": len(history.failed_destinations(window))}
    choices = {name: (count, count + 1) for name, count in counts.items() if count >= 2}
    if len(context.earlier) == len(history.events):
        choices["window"] = window, random.choice(_WINDOWS)
    if choices and counts["failures"]:
        name = random.choice(list(choices))
        twins = (case._replace(thresholds=case.thresholds._replace(**{name: value})) for value in choices[name])
        yield from threshold_pair(*(_scene(seeded(group), twin, SIMULATED, TEST) for twin in twins))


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
    names = asker.names(SYNONYMS)
    values = thresholds._asdict()
    text = policy.text(asker.policy_wording(POLICY_WORDINGS), names, **values)
    respelling = draw_respelling(random, LAYOUTS[layout](history), split != TEST)
    state, text = asker.place_policy(respelling(LAYOUTS[layout](history)), text)
    facts, failures = history.facts(thresholds), history.failures(thresholds.window)
    conditions = [condition for condition, _ in policy.rules]
    steps = {"failures": failures, **{condition: facts[condition] for condition in conditions}}
    steps["failed_before_burst"] = conditions.index("failed") < conditions.index("burst")
    if "spread" in conditions:
        steps["destinations"] = len(history.failed_destinations(thresholds.window))
        steps["failed_before_spread"] = conditions.index("failed") < conditions.index("spread")
    burst = asker.ask(TASKS["failure_burst"], str(facts["burst"]).lower(), **values)
    questions = {
        "failure_burst": with_hints(burst, split, failures=failures, burst=facts["burst"]),
        "triage": with_hints(asker.ask(TASKS["triage"], case.action, names, text), split, **steps),
    }
    meta = {"policy": {"rules": policy.rules, "default": policy.default, **values}, **asker.meta, **respelling.meta}
    meta["marks"] = _marks(history, lambda history: respelling(LAYOUTS[layout](history)))
    return Scene(
        state, questions, source, group, split, meta | {"origin": "simulated" if source == SIMULATED else "real"}
    )


def _marks(history: History, write: Callable[[History], Any]) -> dict[str, Spans]:
    """The ages of the failures, and of each destination's latest one: those within a window are the two counts."""
    events = {str(_STAND_IN_AGE + index): event for index, event in enumerate(history.events)}
    twin = replace(history, events=[event._replace(age=int(age)) for age, event in events.items()])
    spans = stand_in_spans(write(history), write(twin))
    failures = sorted((age for age in spans if not events[age].success), key=lambda age: events[age].age)
    latest = {events[age].destination: spans[age] for age in reversed(failures)}
    return {"failure": sorted(spans[age] for age in failures), "latest_failure": sorted(latest.values())}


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
