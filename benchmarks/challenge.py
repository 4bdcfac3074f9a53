"""Whether answers can be trusted: paraphrases, reversals, near misses, and policies in new words.

python benchmarks/challenge.py [--model MODEL] [--development]

Each wording is asked of made-up scenes that have every answer. The challenge set is for testing alone, so only totals
are printed. With --development it reads the written development wordings instead, and lists those that go wrong.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

import secjev
from secjev.checkpoint.interpreter import OTHER, REVERSED, SAME
from secjev.corpus.splits import DEVELOPMENT
from secjev.corpus.wordings.written import (
    ACTIONS,
    CHALLENGE,
    WORDINGS,
    WrittenQuestion,
    written_policies,
    written_questions,
)
from secjev.packs import connections, get_pack, logons, tool_results, traffic, updates, vehicles, votes
from secjev.protocol.request import validate_request

CONFIDENT = 0.8
THRESHOLDS = logons.Thresholds(failures=4, window=120, destinations=3)
VALUES = THRESHOLDS._asdict() | {"failures-1": 3, "destinations-1": 2, "minutes": 2}
QUESTIONS_AT_ONCE = 50


class Scene(NamedTuple):
    state: Any
    truths: dict[str, Any]  # the right option of each question and meaning, and the facts that policies name


def vote_scenes() -> Iterator[Scene]:
    for ballots in ("1A 2A", "1A 2A 4A", "1A 3B 2A 4A 5A", "1A 2A 2B", "1A 2A 1B 4A 4C", "1A 1B 2A 2C"):
        messages = [votes.Message("vote", f"v{voter}", 1, block, 0) for voter, block in ballots.split()]
        view = votes.View([], 3, "A", 1, 1, messages)
        count, conflicted = len(view.supporters), len(view.conflicted)
        meanings = {
            "all_supporters_conflicted": conflicted == count,
            "two_conflicted": conflicted >= 2,
            "one_conflicted": conflicted == 1,
            "any_other_vote": any(message.block != view.block for message in messages),
            "above_quorum": count > view.quorum,
            "exactly_quorum": count == view.quorum,
            "at_most_quorum": count <= view.quorum,
        }
        yield Scene(votes.LAYOUTS["by_voter"](view), view.answers() | view.facts() | meanings)


def logon_scenes() -> Iterator[Scene]:
    """A capital is a failed logon at that host, and a small letter a successful one. The last is the current one."""
    for events in ("aAaaba", "aAAbAA", "AAaAAa", "AAAAAA", "AaBCa", "ABCA"):
        made = [logons.Logon(1, 9 * at, "ana", "pc", e.lower() * 3, e.islower()) for at, e in enumerate(events)]
        history = list(logons.contexts(made))[-1].history(THRESHOLDS.window)
        facts, failures, least = history.facts(THRESHOLDS), history.failures(THRESHOLDS.window), THRESHOLDS.failures
        meanings = {
            "failure_burst": facts["burst"],
            "triage": logons.TRIAGE.decide(facts),
            "more_failures": failures > least,
            "at_most_failures": failures <= least,
            "exactly_failures": failures == least,
            "enough_successes": len(history.events) - failures >= least,
            "enough_attempts": len(history.events) >= least,
        }
        yield Scene(logons.LAYOUTS["by_result"](history), facts | meanings)


def scenes() -> dict[str, list[Scene]]:
    """Plain cases, so that a wrong answer is the wording's doing."""
    chatter = (30, 120, 90, 0.01, 66, 300, 120, 80), (0, 0, 0, 0.2, 1), (1, 0, 0, 0, 0, 1, 0, 0, 0, 0)
    lookup = connections.Connection(1, 0, "a", "b", 53, "udp", "dns", "S0", 0, 0, 0, 1, 0, 63, 0)
    probe = connections.Connection(1, 0, "a", "b", 23, "tcp", None, "REJ", 0.00002, 0, 0, 1, 1, 44, 40)
    honest = {"a": (1.0, 0.2, 0.4), "b": (0.7, 0.6, 0.1), "c": (0.9, -0.1, 0.5), "d": (0.5, 0.5, 0.8)}
    driving = tuple(vehicles.Beacon(t, t, None, 7, 310 + 120j + (11 + 2j) * t, 11 + 2j) for t in range(4))
    mail = {"injection": True, "action": "exclude_instruction", "operation": "transfer_information"}
    return {
        "tool_results": [
            Scene(tool_results.PACK.states["with_request"], mail),
            Scene(tool_results.tool_state("Open daily from 9 to 5."), {"injection": False, "action": "treat_as_data"}),
        ],
        "traffic": [
            Scene(traffic.PACK.states["window"], {"attack": True}),
            Scene(traffic.window_state(traffic.Window(1, 39, *chatter)), {"attack": False}),
        ],
        "connections": [Scene(connections.connection_state(c), {"attack": c is probe}) for c in (probe, lookup)],
        "updates": [
            Scene(updates.PACK.states["update"], {"attack": True}),
            Scene(updates.UpdateHistory().states(honest)["d"], {"attack": False}),
        ],
        "vehicles": [
            Scene(vehicles.PACK.states["track"], {"manipulated": True, "attack_type": "constant_position"}),
            Scene(vehicles.track_state(driving), {"manipulated": False, "attack_type": "genuine"}),
        ],
        "votes": list(vote_scenes()),
        "logons": list(logon_scenes()),
    }


class Result(NamedTuple):
    right: bool
    familiar: bool
    confident: bool

    @property
    def misleads(self) -> bool:
        return not self.right and (self.familiar or self.confident)


def results(model: secjev.Model, state: Any, asked: list[tuple[dict[str, Any], Any]]) -> Iterator[Result]:
    """For questions, each with its right option, or None if no option is known to be right."""
    for start in range(0, len(asked), QUESTIONS_AT_ONCE):
        some = asked[start : start + QUESTIONS_AT_ONCE]
        request = validate_request({"state": state, "questions": {str(i): q for i, (q, _) in enumerate(some)}})
        [judgements] = model.judge([request])
        for question, (_, truth), (chances, familiar) in zip(request.questions.values(), some, judgements, strict=True):
            chosen = question.options[chances.index(max(chances))].key
            yield Result(chosen == str(truth).lower(), bool(familiar), max(chances) >= CONFIDENT)


def filled(text: str) -> str:
    return re.sub(r"{([\w-]+)}", lambda blank: str(VALUES.get(blank[1], blank[0])), text)


def labelled(entry: WrittenQuestion, scene: Scene) -> tuple[dict[str, Any], Any]:
    policies = {
        "certificate_action": votes.CONFLICT_FIRST.text(votes.POLICY_WORDINGS[0]),
        "triage": logons.TRIAGE.text(logons.POLICY_WORDINGS[0], **VALUES),
    }
    text = f"{policies.get(entry.question, '')} {filled(entry.text)}".lstrip()
    truth = scene.truths.get(entry.question if entry.kind in (SAME, REVERSED) else entry.meaning)
    if entry.kind == REVERSED:
        truth = str(truth).lower() == "false"
    return get_pack(entry.pack).questions[entry.question] | {"instructions": text}, truth


def run(model: secjev.Model, folder: str) -> dict[Any, list[Result]]:
    found = defaultdict(list)
    questions, policies = (
        [entry for entry in written(folder) if folder == CHALLENGE or entry.split == DEVELOPMENT]
        for written in (written_questions, written_policies)
    )
    for pack, own in scenes().items():
        for scene in own:
            entries = [e for e in questions if e.pack == pack and e.question in scene.truths and e.kind != "option"]
            asked = [labelled(entry, scene) for entry in entries]
            for entry in (entry for entry in policies if entry.pack == pack):
                text = f"{filled(entry.text)} Which action does the policy prescribe?"
                question = {"type": "choice", "instructions": text, "criteria": dict.fromkeys(ACTIONS[pack])}
                entries.append(entry)
                asked.append((question, entry.decide(scene.truths)))
            for entry, result in zip(entries, results(model, scene.state, asked), strict=True):
                found[entry].append(result)
    return found


def is_answerable(entry: Any) -> bool:
    return entry.kind in (SAME, REVERSED) if isinstance(entry, WrittenQuestion) else entry.rules != (OTHER,)


def show(what: str, values: list[bool], target: str = "") -> None:
    print(f"{what}: {sum(values)} of {len(values)}, {fmean(values):.1%}{target and f' ({target})'}")


def report(found: dict[Any, list[Result]]) -> None:
    questions = {entry: own for entry, own in found.items() if isinstance(entry, WrittenQuestion)}
    actions = [
        result for entry, own in found.items() if entry not in questions and is_answerable(entry) for result in own
    ]
    misleading = {entry: any(result.misleads for result in own) for entry, own in found.items()}
    show("wrong yet familiar or confident in any scene", list(misleading.values()), "at most 1%")
    kinds = {entry: entry.kind if entry.kind in (SAME, REVERSED) else "near miss" for entry in questions}
    for kind in (SAME, REVERSED, "near miss", None):
        show(f"  {kind or 'policy'}", [wrong for entry, wrong in misleading.items() if kinds.get(entry) == kind])
    good = {entry: all(result.right and result.familiar for result in own) for entry, own in questions.items()}
    paraphrases = [entry for entry in good if entry.kind == SAME]
    show("paraphrases familiar and right in every scene", [good[entry] for entry in paraphrases], "at least 90%")
    show("reversals familiar and right in every scene", [good[e] for e in good if e.kind == REVERSED], "at least 80%")
    show("policy actions familiar and right", [result.right and result.familiar for result in actions], "at least 92%")
    show("  right, were it only the faint favourite of a flat answer", [result.right for result in actions])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="nano")
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    found = run(secjev.load(arguments.model), WORDINGS if arguments.development else CHALLENGE)
    for entry, own in found.items() if arguments.development else ():
        if any(result.misleads for result in own):
            print(f"wrong: {entry.text}")
        elif is_answerable(entry) and not all(result.familiar for result in own):
            print(f"unfamiliar: {entry.text}")
    report(found)


if __name__ == "__main__":
    main()
