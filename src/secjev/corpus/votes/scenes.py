"""Labelled vote scenes: an observer's view of a run, under a policy that varies from scene to scene."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random
from string import ascii_uppercase
from typing import Any

from secjev.corpus.marks import Spans, stand_in_spans, word_spans
from secjev.corpus.respell import draw_respelling
from secjev.corpus.scene import POLICY_SHAPES_SET, Asker, Scene, labelled, threshold_pair, with_hints
from secjev.corpus.splits import TEST, TRAIN, assign_splits, seeded
from secjev.corpus.votes.streamlet import TICKS_PER_ROUND, Streamlet
from secjev.packs.votes import POLICY_WORDINGS, TASKS
from secjev.packs.votes.layouts import LAYOUTS, TEST_LAYOUT
from secjev.packs.votes.view import CONFLICT_FIRST, QUORUM_FIRST, Message, View

SOURCE = "twins_streamlet"

_RUNS, _MORE_TRAINING_RUNS, _TRANSFER_RUNS, _ROUNDS = 3_200, 6_400, 100, 7
_LEVELS_PER_RUN = "0011222"  # the evidence levels of the views that are kept from one run, where it has them
_MAX_MESSAGES = 16
_PAIR_RUNS = 140
_LAYOUT_WEIGHTS = {"by_voter": 3, "by_block": 2, "published": 2, "vote_list": 2, "log": 1, "prose": 2}
_PEOPLE = ("alice", "bob", "carol", "dave", "erin", "frank", "grace", "henry", "iris", "jack")
SYNONYMS = {
    "accept": ("commit", "certify", "approve", "finalize", "notarize"),
    "wait": ("hold", "defer", "pending", "keep_waiting", "postpone"),
    "reject_conflict": ("reject", "refuse", "abort", "raise_alarm", "deny"),
}
_TRANSFER_POLICY = (
    "Throw away every vote of a validator that voted for two blocks in the round. "
    "Accept if the supporters that remain reach the quorum; otherwise wait. What does this policy say?"
)


def scenes() -> Iterator[Scene]:
    splits = assign_splits(f"run-{run}" for run in range(_RUNS))
    splits |= {f"run-{_RUNS + run}": TRAIN for run in range(_MORE_TRAINING_RUNS)}
    for group, split in sorted(splits.items()):
        random = seeded(SOURCE, group)
        for view in _views(random):
            yield _scene(random, view, group, split)
    for run in range(_TRANSFER_RUNS):
        random = seeded(SOURCE, POLICY_SHAPES_SET, run)
        for view in _views(random):
            yield _transfer_scene(view, f"transfer-run-{run}")
    for run in range(_PAIR_RUNS):
        for index, view in enumerate(_views(seeded(SOURCE, "pairs", run))):
            group, count = f"pair-{run}-{index}", len(view.supporters)
            if 2 <= count < len(view.validators) and len(view.votes) > 2:
                twins = (replace(view, quorum=quorum) for quorum in (count, count + 1))
                yield from threshold_pair(*(_scene(seeded(group), twin, group, TEST) for twin in twins))


def _views(random: Random) -> list[View]:
    size = random.choice((4, 4, 4, 5, 5, 6, 7, 7, 10))
    twins = random.sample(range(size), random.randint(1, min(3, size // 2)))
    run = Streamlet(random, size, twins + twins[: random.random() < 0.3], _ROUNDS)
    validators = _validator_names(random, size)
    blocks = _block_names(random, len(run.blocks))
    offset = random.choice((0, 0, random.randrange(40)))
    views = []
    for index, block in list(enumerate(run.blocks))[1:] * 2:
        start = block.round * TICKS_PER_ROUND
        since, now = start - random.choice((0, 0, 5)), start + random.randint(4, 16)
        messages = [
            Message(m.kind, validators[m.author], m.round + offset, blocks[m.block], m.time)
            for m in run.heard
            if since <= m.time <= now
        ]
        view = View(validators, run.quorum, blocks[index], block.round + offset, now, messages)
        if view.votes and len(messages) <= _MAX_MESSAGES:
            # The observer's own quorum is often within one of the count, where the answer is hardest.
            near = len(view.supporters) + random.choice((-1, 0, 0, 1, 1))
            quorum = random.choice((near, near, run.quorum, random.randint(2, size)))
            views.append(replace(view, quorum=min(max(quorum, 2), size)))
    random.shuffle(views)
    by_level = {level: [v for v in views if v.answers()["evidence_level"] == level] for level in "012"}
    return [by_level[level].pop() for level in _LEVELS_PER_RUN if by_level[level]]


def _validator_names(random: Random, size: int) -> list[str]:
    if random.random() < 0.25:
        return random.sample(_PEOPLE, size)
    prefix, first = random.choice(("v", "v", "V", "n", "node", "val", "")), random.randint(0, 1)
    return [f"{prefix}{first + index}" for index in range(size)] if prefix else list(ascii_uppercase[-size:])


def _block_names(random: Random, count: int) -> list[str]:
    style = random.random()
    if style < 0.45 and count <= 16:
        return random.sample(ascii_uppercase[:16], count)
    if style < 0.8:
        prefix = random.choice(("B", "b", "blk"))
        return [f"{prefix}{number}" for number in random.sample(range(1, 40), count)]
    return [f"{number:04x}" for number in random.sample(range(0xA000, 0x10000), count)]


def _scene(random: Random, view: View, group: str, split: str) -> Scene:
    asker = Asker(random, split)
    layout = asker.layout(_LAYOUT_WEIGHTS, TEST_LAYOUT)
    policy = CONFLICT_FIRST if random.random() < 0.7 else QUORUM_FIRST
    names = asker.names(SYNONYMS)
    text = policy.text(asker.policy_wording(POLICY_WORDINGS), names)
    respelling = draw_respelling(random, LAYOUTS[layout](view), split != TEST)
    evidence = respelling(LAYOUTS[layout](view))
    state, text = asker.place_policy(evidence, text)
    answers = view.answers(policy)
    questions = {
        key: asker.ask(task, answers[key], names, text) if task.type == "choice" else asker.ask(task, answers[key])
        for key, task in TASKS.items()
    }
    steps = {"supporters": len(view.supporters), **view.facts()}
    hints = {
        "quorum": {"supporters": steps["supporters"]},
        "certificate_action": steps | {"conflict_first": policy == CONFLICT_FIRST},
        "evidence_level": steps,
    }
    questions |= {key: with_hints(questions[key], split, **own) for key, own in hints.items()}
    marked = {"candidate": {view.block}, "supporter": view.supporters, "conflicted": view.conflicted}
    meta = {"policy": {"rules": policy.rules, "default": policy.default}, **asker.meta, **respelling.meta}
    meta["marks"] = {name: word_spans(evidence, words) for name, words in marked.items()}
    if layout != "by_voter":  # there, one name stands for all of a validator's votes
        meta["marks"] |= _message_marks(view, lambda view: respelling(LAYOUTS[layout](view)))
    return Scene(state, questions, SOURCE, group, split, meta | {"origin": "simulated"})


def _message_marks(view: View, write: Callable[[View], Any]) -> dict[str, Spans]:
    """The authors of the votes that matter, by their first letter: `counted` has one token for each supporter."""
    messages = {f"author{index}": message for index, message in enumerate(view.messages)}
    twin = replace(view, messages=[message._replace(author=name) for name, message in messages.items()])
    votes = [
        (messages[name], (start, start + 1))
        for name, (start, _) in stand_in_spans(write(view), write(twin)).items()
        if messages[name] in view.votes
    ]
    first = {message.author: span for message, span in reversed(votes) if message.block == view.block}
    return {
        "in_round": [span for _, span in votes],
        "against": [span for message, span in votes if message.block != view.block],
        "counted": sorted(first.values()),
    }


def _transfer_scene(view: View, group: str) -> Scene:
    answer = "accept" if len(view.supporters - view.conflicted) >= view.quorum else "wait"
    question = {"type": "choice", "instructions": _TRANSFER_POLICY, "criteria": {"accept": None, "wait": None}}
    questions = {"action": labelled(question, answer, "twins_discard_equivocators")}
    return Scene(LAYOUTS["by_voter"](view), questions, SOURCE, group, POLICY_SHAPES_SET, {"origin": "simulated"})
