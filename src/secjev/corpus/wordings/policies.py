"""Policies with their action in every case: singly written ones, the packs' own, and frames with phrases put in."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from random import Random

from secjev.checkpoint.interpreter import OTHER, POLICY, SAME, case_head
from secjev.corpus import logons
from secjev.corpus.splits import TRAIN, seeded
from secjev.corpus.votes import scenes as votes
from secjev.corpus.wordings.phrases import FAILS, HOLDS, phrase
from secjev.corpus.wordings.tasks import (
    CONDITIONS,
    OPEN_BLANKS,
    POLICIES,
    POLICY_TASKS,
    POLICY_WORDINGS,
    key_of,
    pack_tasks,
)
from secjev.corpus.wordings.wording import BLANK, Wording, split_of_index
from secjev.corpus.wordings.written import ACTIONS, FRAME, WORDINGS, WrittenPolicy, written_policies
from secjev.encoding.wording import ALIASES
from secjev.packs.pack import Policy

SYNONYMS = votes.SYNONYMS | logons.SYNONYMS
_SHORT_NAMES = {action: short for own in ACTIONS.values() for short, action in own.items()}
_FORMS = {
    "verb": "transitive",
    "ed": "participle",
    "ing": "gerund",
    "noun": "noun",
}  # by the ending of an action's blank
_AS_WRITTEN_SHARE = 0.3
_TURNED_SHARE = 0.12  # of a frame's letters, which then stand for a condition's failing
_SENTENCE_START = re.compile(r"(?:^|(?<=[.?!] ))[a-z]")


def _meaning(text: str, pack: str, decide: Callable[[Mapping[str, bool]], str] | None = None) -> Wording:
    """Without `decide`, it is no pack's policy."""
    labels, key = dict.fromkeys(pack_tasks(), OTHER), key_of(POLICY_TASKS[pack])
    if decide:
        labels |= {key: SAME} | {case_head(key, n): decide(case) for n, case in enumerate(pack_tasks()[key].cases)}
    return Wording(POLICY, text, labels)


def listed_policies() -> Iterator[tuple[str, Wording]]:
    """Each with its split. A frame is listed, filled in one way, only where training doesn't draw it."""
    for policy in written_policies(WORDINGS):
        if policy.pack != FRAME:
            yield policy.split, _written(policy)
        elif policy.split != TRAIN:
            yield policy.split, _framed(policy, seeded(policy.text))
    for pack, wordings in POLICY_WORDINGS.items():
        yield from ((split_of_index(i), _of_a_pack(pack, own, seeded(pack, i))) for i, own in enumerate(wordings))


def composed_policy(random: Random) -> Wording:
    if random.random() < 0.88:
        return _framed(random.choice(_frames()), random)
    pack = random.choice(list(POLICY_WORDINGS))
    trained = [own for index, own in enumerate(POLICY_WORDINGS[pack]) if split_of_index(index) == TRAIN]
    mixed = {condition: random.choice(trained)[condition] for condition in CONDITIONS[pack]}
    return _of_a_pack(pack, random.choice(trained) | mixed, random)


def asked(policy: Wording, random: Random) -> Wording:
    """As a request has it: mostly with a question after it, and now and then with a rider that makes it another."""
    if random.random() < 0.05:
        both = random.sample([policy.text, phrase(random, "rider", "sentence")], 2)
        policy = Wording(POLICY, " ".join(both), dict.fromkeys(pack_tasks(), OTHER))
    task = next((own for own in POLICY_TASKS.values() if policy.labels[key_of(own)] == SAME), POLICY_TASKS["votes"])
    trained = [text for index, text in enumerate(task.wordings) if split_of_index(index) == TRAIN]
    question = random.choice(("", trained[0], random.choice(trained), phrase(random, "policy", "question")))
    return policy._replace(text=f"{policy.text} {question}".rstrip())


@cache
def _frames() -> list[WrittenPolicy]:
    return [policy for policy in written_policies(WORDINGS) if (policy.pack, policy.split) == (FRAME, TRAIN)]


def _written(policy: WrittenPolicy) -> Wording:
    if policy.rules == (OTHER,):
        return _meaning(policy.text, policy.pack)
    return _meaning(policy.text, policy.pack, lambda case: ACTIONS[policy.pack][policy.decide(case)])


def _named(pack: str, random: Random, synonym: Callable[[str], str]) -> tuple[dict[str, str], dict[str, str]]:
    """By action: what the text calls it, and its label, which for a name that says nothing is that name."""
    actions, draw = list(POLICY_TASKS[pack].classes), random.random()
    aliased = actions if draw < 0.15 else random.sample(actions, random.randint(1, 2)) if draw < 0.25 else []
    aliases = dict(zip(random.sample(aliased, len(aliased)), ALIASES, strict=False))
    names = {own: random.choice((_SHORT_NAMES[own], own.replace("_", " "), *[synonym(own)] * 2)) for own in actions}
    return names | aliases, {action: aliases.get(action, action) for action in actions}


def _of_a_pack(pack: str, wording: Mapping[str, str], random: Random) -> Wording:
    policy = random.choice(POLICIES[pack])
    if random.random() < 0.3:
        actions = list(POLICY_TASKS[pack].classes)
        moved = dict(zip(actions, random.sample(actions, len(actions)), strict=True))
        policy = Policy(tuple((name, moved[action]) for name, action in policy.rules), moved[policy.default])
    names, labels = _named(pack, random, lambda action: random.choice(SYNONYMS[action]))
    return _meaning(policy.text(wording, names, **OPEN_BLANKS), pack, lambda case: labels[policy.decide(case)])


def _framed(frame: WrittenPolicy, random: Random) -> Wording:
    pack, conditions, actions = _cast(frame, random)
    names, labels = _named(pack, random, lambda action: phrase(random, _SHORT_NAMES[action], "verb"))
    words = {blank: names[action] for blank, action in actions.items()}
    for blank, _, ending in (each.partition("-") for each in BLANK.findall(frame.text)):
        if blank in actions and ending:
            action = actions[blank]
            is_alias = labels[action] != action
            words[f"{blank}-{ending}"] = (
                labels[action] if is_alias else phrase(random, _SHORT_NAMES[action], _FORMS[ending])
            )
    turned = {letter for letter in conditions if letter.isupper() and random.random() < _TURNED_SHARE}
    for letter in filter(str.isupper, conditions):
        forms = (FAILS, HOLDS) if letter in turned else (HOLDS, FAILS)
        words[letter], words[f"not{letter}"] = (phrase(random, conditions[letter], form) for form in forms)
    changeable = [blank for blank in BLANK.findall(frame.text) if blank in words and "-" not in blank]
    if is_changed := changeable and random.random() < 0.1:
        blank = random.choice(changeable)
        words[blank] = phrase(random, conditions.get(blank.removeprefix("not"), "action"), OTHER)
    text = _with_window(BLANK.sub(lambda blank: words.get(blank[1], blank[0]), frame.text), random)

    def decide(case: Mapping[str, bool]) -> str:
        return labels[actions[frame.decide({own: case[name] != (own in turned) for own, name in conditions.items()})]]

    return _meaning(_SENTENCE_START.sub(lambda first: first[0].upper(), text), pack, None if is_changed else decide)


def _cast(frame: WrittenPolicy, random: Random) -> tuple[str, dict[str, str], dict[str, str]]:
    """A pack, and what the frame's conditions and actions stand for. Actions that it names are often swapped."""
    if pack := next((pack for pack, own in ACTIONS.items() if frame.rules[-1] in own), None):
        own = list(ACTIONS[pack].values())
        meant = own if random.random() < _AS_WRITTEN_SHARE else random.sample(own, len(own))
        return pack, {name: name for name in CONDITIONS[pack]}, dict(zip(ACTIONS[pack], meant, strict=True))
    letters = sorted(set(re.findall("[ABC]", " ".join(frame.rules))))
    pack = random.choice([pack for pack, own in CONDITIONS.items() if len(own) >= len(letters)])
    conditions = dict(zip(letters, random.sample(list(CONDITIONS[pack]), len(letters)), strict=True))
    return pack, conditions, dict(zip("xyz", random.sample(list(ACTIONS[pack].values()), 3), strict=True))


def _with_window(text: str, random: Random) -> str:
    """The window stands in each clause that counts earlier logons, or in a sentence of its own."""
    if "{when}" not in text or random.random() < 0.5:
        return text.replace("{when}", " " + phrase(random, "window", "when"))
    parts = [phrase(random, "window", "sentence"), text.replace("{when}", "")]
    return " ".join(parts[::-1] if random.random() < 0.25 else parts)
