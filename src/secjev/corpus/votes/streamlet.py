"""Streamlet (Chan and Shi, 2020) under the Twins test method (Bano et al., 2021).

Every node runs the honest protocol. A Byzantine validator is two or three nodes that share one identity, which is
enough to equivocate once a partition shows them different proposals. A passive observer records what reaches it.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

from secjev.packs.votes.view import PROPOSAL, VOTE

TICKS_PER_ROUND = 10
_GENESIS = 0


class Block(NamedTuple):
    parent: int
    round: int
    height: int


class Heard(NamedTuple):
    kind: str
    author: int
    round: int
    block: int
    time: int


@dataclass
class Node:
    validator: int
    votes: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))  # voters by block
    last_round_heard: int = 0  # a node considers only the first proposal of a round


class Streamlet:
    """One seeded run. `heard` is the observer's record, in order of arrival."""

    def __init__(self, random: Random, validators: int, twins: list[int], rounds: int) -> None:
        self._random = random
        self.quorum = -(-2 * validators // 3)
        self.nodes = [Node(validator) for validator in (*range(validators), *twins)]
        self.blocks = [Block(_GENESIS, 0, 0)]
        self.heard: list[Heard] = []
        self._queue: list[tuple[int, int, int, Heard]] = []
        self._order = count()
        self._sides: list[int] = []  # of each node, and last of the observer
        for round_number in range(1, rounds + 1):
            leader = random.choice(twins) if twins and random.random() < 0.7 else random.randrange(validators)
            self._run_round(round_number, leader)

    def notarized_tips(self, node: Node) -> list[int]:
        """The ends of the longest chains whose every block the node has seen a quorum for."""
        notarized = {_GENESIS}
        for index, block in enumerate(self.blocks):
            if block.parent in notarized and len(node.votes[index]) >= self.quorum:
                notarized.add(index)
        height = max(self.blocks[index].height for index in notarized)
        return sorted(index for index in notarized if self.blocks[index].height == height)

    def _run_round(self, round_number: int, leader: int) -> None:
        start = round_number * TICKS_PER_ROUND
        parts = self._random.choice((1, 1, 2, 2, 3))
        self._sides = [self._random.randrange(parts) for _ in range(len(self.nodes) + 1)]
        for index, node in enumerate(self.nodes):
            if node.validator == leader:
                parent = self._random.choice(self.notarized_tips(node))
                self.blocks.append(Block(parent, round_number, self.blocks[parent].height + 1))
                self._broadcast(index, Heard(PROPOSAL, leader, round_number, len(self.blocks) - 1, start))
        while self._queue and self._queue[0][0] < start + TICKS_PER_ROUND:
            time, _, receiver, message = heapq.heappop(self._queue)
            self._deliver(receiver, message._replace(time=time), round_number)

    def _deliver(self, receiver: int, message: Heard, round_number: int) -> None:
        if receiver == len(self.nodes):
            self.heard.append(message)
            return
        node = self.nodes[receiver]
        if message.kind == VOTE:
            node.votes[message.block].add(message.author)
        elif message.round == round_number > node.last_round_heard:
            node.last_round_heard = round_number
            if self.blocks[message.block].parent in self.notarized_tips(node):
                self._broadcast(receiver, message._replace(kind=VOTE, author=node.validator))

    def _broadcast(self, sender: int, message: Heard) -> None:
        """A message that must cross a partition waits until the round ends and the partition heals."""
        healed = (message.round + 1) * TICKS_PER_ROUND - 1
        for receiver, side in enumerate(self._sides):
            departure = message.time if side == self._sides[sender] else max(message.time, healed)
            delay = 0 if receiver == sender else self._random.choice((1, 1, 2, 2, 3, 4))
            heapq.heappush(self._queue, (departure + delay, next(self._order), receiver, message))
