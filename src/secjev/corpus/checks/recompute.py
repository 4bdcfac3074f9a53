"""Policy labels, worked out again from what a record shows.

This module must import nothing from `secjev.packs`: it reads each layout back from the state and applies the rules
with code of its own, so that a mistake in a pack, or evidence that a layout loses, shows as a mismatch.
"""

import re
from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NamedTuple

VOTE_TASKS = ("twins_visible_conflict", "twins_quorum", "twins_policy_action", "twins_evidence_level")
LOGON_TASKS = ("lanl_observable_policy", "lanl_known_logon_action_v16")

# The published corpus has one policy for each domain, and so doesn't store it.
_PUBLISHED_VOTE_POLICY = {"rules": [["conflict", "reject_conflict"], ["quorum", "accept"]], "default": "wait"}
_PUBLISHED_LOGON_POLICY = {
    "rules": [["burst", "investigate"], ["spread", "investigate"], ["failed", "record_failed_attempt"]],
    "default": "continue_monitoring",
    "failures": 5,
    "window": 300,
    "destinations": 3,
}


class Votes(NamedTuple):
    candidate: str
    quorum: int
    ballots: list[tuple[str, str]]  # voter and block, in the candidate's round


class Logons(NamedTuple):
    current_failed: bool
    events: list[tuple[int, str, str]]  # age, result and destination
    more_failures: int
    more_destinations: list[str]


def _groups(pattern: str, text: str) -> tuple[str, ...]:
    if not (found := re.search(pattern, text)):
        raise ValueError(f"no match for {pattern}")
    return found.groups()


def read_votes(state: Any) -> Votes:
    if isinstance(state, str):
        candidate, quorum = _groups(r"block is (\S+)\. The quorum is (\d+)\.", state)
        return Votes(candidate, int(quorum), re.findall(r"(\S+) voted for (\S+)\.", state))
    candidate = state.get("candidate_block", state.get("candidate"))
    if "received_messages" in state:
        messages = [m for m in state["received_messages"] if m.get("received", 0) <= state.get("decision_time", inf)]
        ballots = [
            (m["author"], m["block"]) for m in messages if (m["kind"], m["round"]) == ("vote", state["candidate_round"])
        ]
    elif "log" in state:
        ballots = re.findall(rf"round {candidate['round']} (\S+) voted (\S+)", "\n".join(state["log"]))
        candidate = candidate["block"]
    elif "ballots" in state:
        ballots = [(b["validator"], b["voted_for"]) for b in state["ballots"] if b["round"] == state["round"]]
    elif "voters_by_block" in state:
        ballots = [(voter, block) for block, voters in state["voters_by_block"].items() for voter in voters]
    elif isinstance(state["votes"], dict):
        ballots = [(voter, block) for voter, blocks in state["votes"].items() for block in blocks]
    else:
        ballots = [(vote["voter"], vote["block"]) for vote in state["votes"]]
    [size] = [state[key] for key in ("quorum_size", "quorum", "votes_needed") if key in state]
    return Votes(candidate, size, ballots)


_EVENT_READERS: dict[str, Callable[[Any], list[tuple[int, str, str]]]] = {
    "recent_prior_events": lambda v: [(e["seconds_before_current"], e["result"], e["destination_computer"]) for e in v],
    "earlier_failures": lambda v: [(e["age"], "Fail", e["to"]) for e in v],
    "earlier_successes": lambda v: [(e["age"], "Success", e["to"]) for e in v],
    "earlier_attempts": lambda v: [(e["seconds_ago"], e["result"], e["destination"]) for e in v],
    "earlier_events": lambda v: [(age, result, place) for age, result, place in v],
    "log": lambda v: [(int(words[0]), words[3], words[4]) for words in map(str.split, v)],
    "seconds_ago_by_destination": lambda v: [
        (age, result, place) for place, results in v.items() for result, ages in results.items() for age in ages
    ],
}


def read_logons(state: Any) -> Logons:
    if isinstance(state, str):
        told = re.findall(r"(\d+) seconds ago (\S+) (failed|succeeded)", state)
        events = [(int(age), "Fail" if verb == "failed" else "Success", place) for age, place, verb in told]
        more = re.search(r"(\d+) more failed in the window, on (.*)\.$", state)
        failed = _groups(r"current logon (\w+)", state) == ("failed",)
        return Logons(failed, events, int(more[1]) if more else 0, more[2].split(", ") if more else [])
    events = [event for key, read in _EVENT_READERS.items() if key in state for event in read(state[key])]
    if "current_event" in state:
        older = state["older_history_summary"]
        failed = state["current_event"]["result"] == "Fail"
        return Logons(failed, events, older["failed_attempts"], list(older["known_failed_destination_computers"]))
    older = state.get("more_failures_in_window", {"count": 0, "destinations": []})
    return Logons(state["current_logon"] == "Fail", events, older["count"], older["destinations"])


def _first_match(policy: Mapping[str, Any], **holds: bool) -> str:
    for condition, action in policy["rules"]:
        if holds[condition]:
            return str(action)
    return str(policy["default"])


def _vote_classes(votes: Votes, policy: Mapping[str, Any]) -> tuple[object, ...]:
    blocks_of: dict[str, set[str]] = {}
    for voter, block in votes.ballots:
        blocks_of.setdefault(voter, set()).add(block)
    backers = [blocks for blocks in blocks_of.values() if votes.candidate in blocks]
    conflict, quorum = any(len(blocks) > 1 for blocks in backers), len(backers) >= votes.quorum
    return conflict, quorum, _first_match(policy, conflict=conflict, quorum=quorum), 2 if conflict else int(not quorum)


def _logon_classes(logons: Logons, policy: Mapping[str, Any]) -> tuple[object, ...]:
    failed_at = [place for age, result, place in logons.events if result == "Fail" and 0 < age <= policy["window"]]
    burst = len(failed_at) + logons.more_failures >= policy["failures"]
    spread = len({*failed_at, *logons.more_destinations}) >= policy["destinations"]
    return burst, _first_match(policy, burst=burst, spread=spread, failed=logons.current_failed)


def original_spelling(value: Any, renamed: Mapping[str, str]) -> Any:
    """A state with the keys and results that `_meta.renamed` lists put back."""
    if isinstance(value, dict):
        return {renamed.get(key, key): original_spelling(item, renamed) for key, item in value.items()}
    if isinstance(value, list):
        return [original_spelling(item, renamed) for item in value]
    return renamed[value] if renamed.get(value) in ("Fail", "Success") else value


def recompute(task: str, state: Any, policy: Mapping[str, Any] | None) -> str | None:
    """The right class of a policy task, or None if the state is in no known layout."""
    try:
        if task in VOTE_TASKS:
            answer = _vote_classes(read_votes(state), policy or _PUBLISHED_VOTE_POLICY)[VOTE_TASKS.index(task)]
        else:
            answer = _logon_classes(read_logons(state), policy or _PUBLISHED_LOGON_POLICY)[LOGON_TASKS.index(task)]
    except (KeyError, TypeError, ValueError, AttributeError, IndexError):
        return None
    return str(answer).lower()
