"""A finished corpus's states, asked about again in composed and singly written words. Each keeps its split."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any

from secjev.corpus.checks.recompute import original_spelling, tallies
from secjev.corpus.composed.policies import PolicyWriter
from secjev.corpus.composed.questions import COMPARISONS, DENIAL, NEGATIONS, NOT, Claim, grammar, worded
from secjev.corpus.composed.written import ACTIONS, REVERSED, SAME, policies_for, questions_for
from secjev.corpus.logons import SYNONYMS as LOGON_NAMES
from secjev.corpus.records import VARIED, split_path
from secjev.corpus.reserved import is_kept_for_tests
from secjev.corpus.scene import Asker, Scene, labelled, with_hints, yes_no
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, TRAIN, seeded
from secjev.corpus.votes.scenes import SYNONYMS as VOTE_NAMES
from secjev.files import numbered_lines
from secjev.packs import NAMES, get_pack, logons
from secjev.packs.pack import Policy
from secjev.packs.votes.view import CONFLICT_FIRST

_SCENES = {"votes": 30_000, "logons": 24_000, "tool_results": 4_000}  # in train, at most
_OTHER_SCENES, _MEASURING_SHARE = 2_000, 0.025
_MOST_CHARACTERS = 1_500  # of a tool result: the wording is the lesson here, and a long state only costs time
_KEPT_META = ("origin", "layout", "renamed", "marks", "model_written")
_NAMES = {"votes": VOTE_NAMES, "logons": LOGON_NAMES}
_COUNTS = {"votes": ("supporters", "conflicted", "rival_voters"), "logons": ("failures", "destinations")}
_ALSO = {"conflicting_vote": "quorum", "quorum": "conflict", "failures": "failed"}
_WRITTEN_SHARE, _WRITTEN_POLICY_SHARE = 0.5, 0.1


def composed_scenes(corpus: Path) -> Iterator[Scene]:
    pack_of = {task.task: name for name in NAMES for task in get_pack(name).tasks.values()}
    for split in (TRAIN, CALIBRATION, DEVELOPMENT):
        counts: dict[str, int] = defaultdict(int)
        for number, line in numbered_lines(split_path(corpus, split)):  # a split's scenes are in random order
            record = json.loads(line)
            pack = pack_of[next(iter(record["questions"].values()))["src"]]
            most = _SCENES.get(pack, _OTHER_SCENES) * (1 if split == TRAIN else _MEASURING_SHARE)
            if counts[pack] < most and (pack != "tool_results" or len(str(record["state"])) <= _MOST_CHARACTERS):
                counts[pack] += 1
                yield from reworded(seeded("composed", split, number), pack, record)


def reworded(random: Random, pack: str, record: Mapping[str, Any]) -> Iterator[Scene]:
    """A minimal pair of yes-or-no questions, and one of policies or else another question in new words."""
    state, old = record["state"], record["_meta"]
    if pack in _NAMES and isinstance(state, dict):
        state = {key: value for key, value in state.items() if key != "policy"}
    composer = _Composer(random, pack, record)
    composer.add_claims()
    if pack in _NAMES:
        state = composer.add_policies(state)
    composer.add_choice()
    texts = [state.get("policy", "")] if isinstance(state, dict) else []
    questions = {name: q for name, q in composer.questions.items() if not is_kept_for_tests(q["instructions"])}
    if questions and not any(map(is_kept_for_tests, texts)):
        meta = {key: old[key] for key in _KEPT_META if key in old}
        meta["meanings"] = {name: own for name, own in composer.meanings.items() if name in questions}
        group = f"{old['source']}/{old['split_group_id']}"
        yield Scene(state, questions, f"composed_{pack}", group, old["split_subset"], meta)


class _Composer:
    def __init__(self, random: Random, pack: str, record: Mapping[str, Any]) -> None:
        meta, self._asked = record["_meta"], record["questions"]
        self._random, self._pack, self._tasks, self._split = random, pack, get_pack(pack).tasks, meta["split_subset"]
        self._thresholds = {key: value for key, value in meta.get("policy", {}).items() if isinstance(value, int)}
        self._values = {name: int(q["label"]) for name, q in self._asked.items() if q["type"] == "noul"}
        if pack in _NAMES:
            self._values |= tallies(original_spelling(record["state"], meta.get("renamed", {})), self._thresholds)
        self.questions: dict[str, dict[str, Any]] = {}
        self.meanings: dict[str, dict[str, Any]] = {}  # of policy packs' questions, for `corpus check`

    def _written(self, question: str, kind: str) -> str | None:
        texts = [e.text for e in questions_for(self._pack, self._split == TRAIN) if e[2:4] == (question, kind)]
        return self._random.choice(texts).format(**self._thresholds) if texts else None

    def add_claims(self) -> None:
        """A pack's own question and, for training, the same words with one change of meaning."""
        random, own = self._random, [name for name, q in self._asked.items() if q["type"] == "noul"]
        name, seed = random.choice(own), random.random()
        same = Claim("failures", "at_least", self._thresholds["failures"]) if self._thresholds else Claim(name)
        for claim in (same, self._changed(same))[: 1 + (self._split == TRAIN)]:
            text = worded(seed, self._pack, claim, self._thresholds.get("window", 0))
            is_reversal = len(claim.negations) == 1 and claim._replace(negations=()) == same
            if (claim == same or is_reversal) and Random(seed).random() < _WRITTEN_SHARE:
                text = self._written(name, REVERSED if is_reversal else SAME) or text
            key, task = ("same", "") if claim == same else ("changed", VARIED)
            self.questions[key] = yes_no(text, claim.holds(self._values), self._tasks[name].task + task)
            if self._pack in _NAMES:
                self.meanings[key] = {"claim": claim._asdict(), "policy": self._thresholds}

    def _changed(self, claim: Claim) -> Claim:
        random, draw = self._random, self._random.random()
        if self._pack not in _COUNTS or draw < 0.35:
            kinds = (NOT, DENIAL) if claim.comparison else NEGATIONS
            return claim._replace(negations=tuple(random.sample(kinds, 1 + (random.random() < 0.1))))
        if draw < 0.5:
            return claim._replace(also=_ALSO[claim.subject])
        subject = claim.subject if claim.comparison and draw < 0.85 else random.choice(_COUNTS[self._pack])
        comparisons = [name for name in COMPARISONS if (subject, name) != ("failures", "at_least")]
        return Claim(subject, random.choice(comparisons), max(self._values[subject] + random.choice((-1, 0, 0, 1)), 2))

    def add_choice(self) -> None:
        """A choice or a score that needs no policy, in a singly written wording."""
        for name, question in self._asked.items():
            if question["type"] != "noul" and (text := self._written(name, SAME)) and self._random.random() < 0.5:
                self.questions[name] = question | {"instructions": text}

    def add_policies(self, state: Any) -> Any:
        """Two policies that differ in one thing, or one that the returned state holds."""
        random, asker = self._random, Asker(self._random, self._split)
        names = asker.names(_NAMES[self._pack])
        spoken = {action: name.replace("_", " ") for action, name in names.items()}
        is_meaningful = all(name == action or name in _NAMES[self._pack][action] for action, name in names.items())
        if is_meaningful and random.random() < 0.25:
            names = {action: name for name, action in ACTIONS[self._pack].items()}
            spoken = dict(names)
        if is_meaningful and random.random() < 0.4:
            spoken = {action: random.choice(grammar()["actions"][action]) for action in names}
        writer, first = PolicyWriter(random.random(), spoken, self._thresholds), self._policy()
        stated = [(policy, writer.text(policy)) for policy in (first, self._neighbour(first))]
        if random.random() < _WRITTEN_POLICY_SHARE:
            entry = random.choice(policies_for(self._pack, self._split == TRAIN))
            names = {action: name for name, action in ACTIONS[self._pack].items()}
            stated = [(entry.policy, entry.text.format(**self._thresholds))]
        state, text = asker.place_policy(state, stated[0][1])
        [task] = (task for task in self._tasks.values() if task.type == "choice")
        for index, (policy, own) in enumerate(stated if text else stated[:1]):
            answer = policy.decide({name: bool(value) for name, value in self._values.items()})
            question = task.question(asker.index(len(task.wordings)), None, names, text and own)
            question = labelled(question, names[answer], task.task) | {"class": answer}
            steps = {condition: self._values[condition] for condition, _ in policy.rules}
            self.questions[f"policy_{index}"] = with_hints(question, self._split, **steps)
            rules = {"rules": policy.rules, "default": policy.default, **self._thresholds}
            self.meanings[f"policy_{index}"] = {"policy": rules, "action_names": names}
        return state

    def _policy(self) -> Policy:
        """Some of the pack's conditions in any order, mostly with their usual actions."""
        random, usual = self._random, CONFLICT_FIRST if self._pack == "votes" else logons.TRIAGE
        count = len(usual.rules) if random.random() < 0.6 else random.randint(1, len(usual.rules))
        rules = random.sample(usual.rules, count)
        policy = Policy(tuple(sorted(rules, key=usual.rules.index) if random.random() < 0.5 else rules), usual.default)
        return self._swapped(policy) if random.random() < 0.2 else policy

    def _neighbour(self, policy: Policy) -> Policy:
        if len({action for _, action in policy.rules}) > 1 and self._random.random() < 0.6:
            return Policy(policy.rules[::-1], policy.default)
        return self._swapped(policy)

    def _swapped(self, policy: Policy) -> Policy:
        """With two actions in each other's place."""
        one = self._random.choice(policy.rules)[1]
        other = self._random.choice([action for action in _NAMES[self._pack] if action != one])
        swap = {one: other, other: one}
        return Policy(tuple((c, swap.get(a, a)) for c, a in policy.rules), swap.get(policy.default, policy.default))
