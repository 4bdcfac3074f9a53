"""Ways to write a view as a state. None holds a count or a verdict."""

from collections.abc import Callable
from typing import Any

from secjev.packs.votes.view import VOTE, View


def _by_voter(view: View) -> dict[str, Any]:
    votes: dict[str, list[str]] = {}
    for message in view.votes:
        votes.setdefault(message.author, []).append(message.block)
    return {"candidate_block": view.block, "quorum_size": view.quorum, "votes": votes}


def _by_block(view: View) -> dict[str, Any]:
    voters: dict[str, list[str]] = {}
    for message in view.votes:
        voters.setdefault(message.block, []).append(message.author)
    return {"quorum": view.quorum, "candidate": view.block, "voters_by_block": voters}


def _published(view: View) -> dict[str, Any]:
    return {
        "validator_set": list(view.validators),
        "quorum_size": view.quorum,
        "candidate_block": view.block,
        "candidate_round": view.round,
        "decision_time": view.time,
        "received_messages": [message._asdict() for message in view.messages],
    }


def _vote_list(view: View) -> dict[str, Any]:
    votes = [{"voter": message.author, "block": message.block} for message in view.votes]
    return {"votes": votes, "candidate": view.block, "votes_needed": view.quorum}


def _log(view: View) -> dict[str, Any]:
    lines = [f"round {m.round} {m.author} {'voted' if m.kind == VOTE else 'proposed'} {m.block}" for m in view.messages]
    return {"candidate": {"block": view.block, "round": view.round}, "quorum": view.quorum, "log": lines}


def _prose(view: View) -> str:
    votes = " ".join(f"{message.author} voted for {message.block}." for message in view.votes)
    return f"The candidate block is {view.block}. The quorum is {view.quorum}. {votes}".rstrip()


def _ballots(view: View) -> dict[str, Any]:
    ballots = [{"round": m.round, "validator": m.author, "voted_for": m.block} for m in view.messages if m.kind == VOTE]
    return {"round": view.round, "candidate_block": view.block, "ballots": ballots, "quorum": view.quorum}


LAYOUTS: dict[str, Callable[[View], Any]] = {
    "by_voter": _by_voter,
    "by_block": _by_block,
    "published": _published,
    "vote_list": _vote_list,
    "log": _log,
    "prose": _prose,
    "ballots": _ballots,
}
TEST_LAYOUT = "ballots"
