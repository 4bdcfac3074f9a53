"""A policy scene's state as another user might write it: other keys, another order, optional fields left out."""

from dataclasses import dataclass
from random import Random
from typing import Any

# The keys that only the test layouts have must not be among these.
_SYNONYMS = {
    "candidate_block": "candidate, proposed_block, target_block, block_under_review, proposal_id",
    "candidate": "candidate_block, candidate_id, proposed, target, deciding_on",
    "candidate_round": "current_round, round_number, this_round, round_now, epoch_now",
    "quorum_size": "quorum, threshold, required_votes, min_votes, needed",
    "quorum": "quorum_size, threshold, quorum_threshold, votes_required, q",
    "votes_needed": "quorum, quorum_size, required, min_supporters, threshold",
    "votes": "cast, received_votes, observed, vote_log, tally, seen, records",
    "voters_by_block": "votes_by_block, votes_for, support, by_block, signers",
    "received_messages": "messages, inbox, events, heard, observed_messages",
    "validator_set": "validators, committee, members, nodes",
    "voter": "validator, from, node, signer, replica, sender, author, by, id",
    "author": "voter, validator, from, sender, signer, node, replica",
    "block": "for, block_id, hash, choice, value, supports, voted",
    "kind": "type, message_type, msg",
    "round": "r, epoch, view, in_round",
    "log": "lines, events, entries, history, trace",
    "current_logon": "current, current_result, this_attempt, current_login, now, latest_result",
    "current_event": "current, this_logon, event, login_under_review, now",
    "recent_prior_events": "history, prior_events, previous_logins, events, past_logons, recent, before",
    "earlier_events": "history, rows, previous, prior_logons",
    "earlier_failures": "failures, failed_logons, prior_failed, failed",
    "earlier_successes": "successes, successful_logons, prior_ok, succeeded",
    "seconds_before_current": "age, age_seconds, secs_ago, ago, seconds_before, seconds_earlier, elapsed",
    "age": "age_s, secs_ago, ago, seconds_before, seconds_earlier",
    "destination_computer": "destination, dest, host, target, server, computer, dst",
    "to": "destination, dest, host, target, computer",
    "result": "outcome, status, auth_result",
}
_RESULTS = (("failure", "success"), ("failed", "ok"), ("denied", "accepted"), ("FAIL", "OK"), ("failed", "succeeded"))
_OPTIONAL = ("observed_seconds", "orientation", "validator_set", "decision_time", "received")
_SHARE = 0.6


@dataclass(frozen=True)
class Respelling:
    """Calling it twice gives the same changes."""

    names: dict[str, str]  # for keys, and for a logon's two results
    dropped: frozenset[str] = frozenset()
    order: float | None = None  # the seed of the fields' order
    backwards: bool = False

    def __call__(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            keys = [name for name in value if name not in self.dropped]
            if self.order is not None:
                Random(f"{self.order} {key}").shuffle(keys)
            return {self.names.get(name, name): self(value[name], name) for name in keys}
        if isinstance(value, list):
            items = [self(item, key if isinstance(item, dict) else "columns") for item in value]
            return items[::-1] if self.backwards and key != "columns" else items
        return self.names.get(value, value) if value in ("Fail", "Success") else value

    @property
    def meta(self) -> dict[str, Any]:
        """What a record keeps, so that `corpus check` can read the state."""
        return {"renamed": {new: old for old, new in self.names.items()}} if self.names else {}


def draw_respelling(random: Random, state: Any, allowed: bool) -> Respelling:
    if not allowed or isinstance(state, str) or random.random() > _SHARE:
        return Respelling({})
    keys = _keys(state)
    names: dict[str, str] = {}
    for key in sorted(keys & _SYNONYMS.keys()):
        name = random.choice(_SYNONYMS[key].split(", "))
        if random.random() < 0.7 and name not in keys and name not in names.values():
            names[key] = name
    results = dict(zip(("Fail", "Success"), random.choice(_RESULTS), strict=True))
    if (
        keys & {"current_logon", "current_event"}
        and random.random() < 0.5
        and not {*results.values()} & {*names.values()}
    ):
        names |= results
    dropped = frozenset(key for key in _OPTIONAL if random.random() < 0.7)
    return Respelling(names, dropped, random.random() if random.random() < 0.7 else None, random.random() < 0.5)


def _keys(value: Any) -> set[str]:
    if isinstance(value, dict):
        return set(value).union(*map(_keys, value.values()))
    return set().union(*map(_keys, value)) if isinstance(value, list) else set()
