"""Questions with their meaning: singly written ones, the packs' own, and those that a grammar composes."""

import re
from collections.abc import Iterator
from functools import cache
from random import Random

from secjev.checkpoint.interpreter import OTHER, QUESTION, REVERSED, SAME
from secjev.corpus.splits import TRAIN
from secjev.corpus.wordings.phrases import FAILS, HOLDS, phrase
from secjev.corpus.wordings.tasks import ASKED_BY, POLICY_TASKS, key_of, pack_tasks
from secjev.corpus.wordings.wording import Wording, split_of_index
from secjev.corpus.wordings.written import WORDINGS, split_of, written_questions
from secjev.corpus.written import read_written
from secjev.packs import NAMES, get_pack

ANY = "any"
# These packs all ask whether something is an attack, so only its subject shows whose question it is.
SUBJECTS = {
    "traffic": re.compile("window|packet|traffic|captur"),
    "connections": re.compile("conn|flow|session|traffic|packet"),
    "updates": re.compile("update|client|gradient|train|poison|weight|model|byzantine"),
}
_COUNTED = {  # how a count's comparison relates to "at least", and the blank that makes it so
    "at_least": (SAME, "{failures}"),
    "more_than": (SAME, "{failures-1}"),
    "fewer_than": (REVERSED, "{failures}"),
    "at_most": (REVERSED, "{failures-1}"),
    "exactly": (OTHER, "{failures}"),
}
_OPPOSITE = {SAME: REVERSED, REVERSED: SAME, OTHER: OTHER}


def meaning(text: str, pack: str, question: str, sense: str) -> Wording:
    """A wording that relates so to one question, and is no wording of the others."""
    labels = dict.fromkeys(pack_tasks(), OTHER)
    keys = {name: key_of(get_pack(name).tasks["attack"]) for name in SUBJECTS}
    if pack == ANY:
        return Wording(QUESTION, text, labels | dict.fromkeys(keys.values(), sense))
    if pack in SUBJECTS:
        named = [name for name, subject in SUBJECTS.items() if subject.search(text.lower())]
        for name in named or (SUBJECTS if sense != OTHER else ()):
            del labels[keys[name]]
    return Wording(QUESTION, text, labels | {key_of(get_pack(pack).tasks[question]): sense})


def listed_questions() -> Iterator[tuple[str, Wording]]:
    """Each with its split."""
    for text, split, pack, question, kind, _ in written_questions(WORDINGS):
        if kind != "option":
            yield split, meaning(text, pack, question, kind if kind in (SAME, REVERSED) else OTHER)
    nothing = dict.fromkeys(pack_tasks(), OTHER)
    for pack in NAMES:
        for question, task in get_pack(pack).tasks.items():
            sense = OTHER if task in POLICY_TASKS.values() else SAME  # without its policy, it asks nothing
            for index, text in enumerate(task.wordings):
                yield split_of_index(index), meaning(text, pack, question, sense)
    for pack, kinds in read_written("other_questions").items():
        # A pack's own list of yes-or-no questions has reversals too, and doesn't mark them.
        texts = [entry[0] for entry in kinds["choice"] + kinds["score"]] + kinds["noul"] * (pack not in NAMES)
        yield from ((split_of(text), Wording(QUESTION, text, nothing)) for text in texts)


def composed_question(random: Random) -> Wording:
    """A frame around a subject and what is said of it. Each negation turns its sense, and any other change ends it."""
    grammar = read_written("grammar")
    if random.random() < 0.5:
        return _of_a_condition(random)
    if random.random() < 0.3:
        pack, question = "logons", "failure_burst"
        sense, verb, subject, rest = _counted(random)
    else:
        pack = random.choice(list(grammar["facts"]))
        question, fact = random.choice(list(grammar["facts"][pack].items()))
        sense, said = random.choice(((SAME, "holds"), (REVERSED, "opposite")))
        verb, subject, rest = "is", random.choice(fact["subjects"]), random.choice(fact[said])
        if subject != "there" and random.random() < 0.3:
            sense, rest = _OPPOSITE[sense], f"not {rest}"
        if (change := random.choice(("other_subjects", "quantified", "added", "", "", "", ""))) in fact:
            sense, words = OTHER, random.choice(fact[change])
            subject, rest = (subject, f"{rest} {words}") if change == "added" else (words, rest)
    denied = random.random() < 0.15
    frame = random.choice(grammar["denials" if denied else "frames"])
    text = frame.format(verb=verb, subject=subject, rest=rest)
    return meaning(text, pack, question, _OPPOSITE[sense] if denied else sense)


def _of_a_condition(random: Random) -> Wording:
    condition, (pack, question) = random.choice(list(ASKED_BY.items()))
    sense, form = random.choice(((SAME, HOLDS), (SAME, HOLDS), (REVERSED, FAILS), (OTHER, OTHER)))
    clause, when = phrase(random, condition, form), " " + phrase(random, "window", "when")
    if pack == "logons":
        clause = clause.replace("{when}", when) if "{when}" in clause else clause + when
    return meaning(random.choice(read_written("grammar")["of_a_clause"]).replace("@", clause), pack, question, sense)


def _counted(random: Random) -> tuple[str, str, str, str]:
    """A sense, and a clause's verb, subject and rest."""
    grammar, comparison = read_written("grammar"), random.choice(list(_COUNTED))
    (sense, blank), counted = _COUNTED[comparison], random.choice(("failures", "failures", "failures", "others"))
    amount, sense = (
        random.choice(grammar["comparisons"][comparison]).format(n=blank),
        OTHER if counted == "others" else sense,
    )
    if random.random() < 0.5:
        return sense, "are", "there", f"{amount} {random.choice(grammar['counts'][counted])}"
    verb, noun, rest = random.choice(grammar["counted_clauses"][counted]).split(maxsplit=2)
    return sense, verb, f"{amount} {noun}", f"{rest} {phrase(random, 'window', 'when')}"


def extended_question(random: Random) -> Wording:
    """A listed question with a few words more, which either say nothing or change it."""
    grammar, wording = read_written("grammar"), random.choice(_answerable())
    if random.random() < 0.5:
        return wording._replace(text=random.choice(grammar["courtesies"]).replace("@", wording.text))
    text = random.choice(grammar["qualifiers"]).replace("@", wording.text.rstrip("?."))
    return Wording(QUESTION, text, dict.fromkeys(pack_tasks(), OTHER))


@cache
def _answerable() -> list[Wording]:
    return [own for split, own in listed_questions() if split == TRAIN and set(own.labels.values()) != {OTHER}]
