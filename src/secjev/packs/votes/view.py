"""What one observer has heard about a candidate block, and what follows from it exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from secjev.packs.pack import Policy

VOTE, PROPOSAL = "vote", "proposal"

CONFLICT_FIRST = Policy((("conflict", "reject_conflict"), ("quorum", "accept")), default="wait")
QUORUM_FIRST = Policy(CONFLICT_FIRST.rules[::-1], default="wait")


class Message(NamedTuple):
    kind: str
    author: str
    round: int
    block: str
    received: float


@dataclass(frozen=True)
class View:
    validators: Sequence[str]
    quorum: int
    block: str
    round: int
    time: float
    messages: Sequence[Message]

    @property
    def votes(self) -> list[Message]:
        """The votes of the candidate's round, repeats included."""
        return [m for m in self.messages if m.kind == VOTE and m.round == self.round]

    @property
    def supporters(self) -> set[str]:
        return {m.author for m in self.votes if m.block == self.block}

    @property
    def conflicted(self) -> set[str]:
        """The supporters that also voted for another block in the round."""
        return self.supporters & {m.author for m in self.votes if m.block != self.block}

    def facts(self) -> dict[str, bool]:
        return {"conflict": bool(self.conflicted), "quorum": len(self.supporters) >= self.quorum}

    def answers(self, policy: Policy = CONFLICT_FIRST) -> dict[str, str]:
        """The right class of each of the pack's questions."""
        facts = self.facts()
        return {
            "conflicting_vote": str(facts["conflict"]).lower(),
            "quorum": str(facts["quorum"]).lower(),
            "certificate_action": policy.decide(facts),
            "evidence_level": "2" if facts["conflict"] else "0" if facts["quorum"] else "1",
        }
