"""Consensus votes: conflicts, quorums and what a policy says to do."""

from secjev.packs.pack import Pack, read_wordings
from secjev.packs.votes.layouts import LAYOUTS
from secjev.packs.votes.reader import read_views
from secjev.packs.votes.view import CONFLICT_FIRST, PROPOSAL, VOTE, Message, View

__all__ = ["LAYOUTS", "PACK", "POLICY_WORDINGS", "TASKS", "Message", "View", "read_views"]

TASKS, _wordings = read_wordings(__name__)
POLICY_WORDINGS: list[dict[str, str]] = _wordings["policies"]

_EXAMPLE = View(
    validators=["v1", "v2", "v3", "v4"],
    quorum=3,
    block="A",
    round=2,
    time=28,
    messages=[
        Message(PROPOSAL, "v1", 2, "A", 21),
        Message(VOTE, "v1", 2, "A", 23),
        Message(VOTE, "v2", 2, "A", 24),
        Message(VOTE, "v4", 2, "A", 24),
        Message(VOTE, "v2", 2, "B", 27),
    ],
)

PACK = Pack(
    name="votes",
    summary="Conflicting votes and quorums in a BFT consensus round, as one observer heard it",
    tasks=TASKS,
    questions={
        "conflicting_vote": TASKS["conflicting_vote"].question(description=None),
        "quorum": TASKS["quorum"].question(description=None),
        "certificate_action": TASKS["certificate_action"].question(
            description=None, policy=CONFLICT_FIRST.text(POLICY_WORDINGS[0])
        ),
        "evidence_level": TASKS["evidence_level"].question(),
    },
    states={name: layout(_EXAMPLE) for name, layout in LAYOUTS.items()},
    formats=("JSON Lines in the published Twins layout",),
)
