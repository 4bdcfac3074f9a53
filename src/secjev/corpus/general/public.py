"""Public decision data as typed questions: five sources for the splits, and four held out whole."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from secjev.corpus.data import read_json, read_json_lines
from secjev.corpus.scene import Scene, labelled, yes_no
from secjev.corpus.splits import DEVELOPMENT, TEST, TRAIN, assign_splits, seeded, state_key
from secjev.files import open_text

TRANSFER_SET = "transfer"

_TRANSFER_PER_SOURCE = 600
_NONE = "none_of_these"
_RELATIONS = {"entailment": "it must be true", "neutral": "it may or may not be true", "contradiction": "it is false"}
_RELATION_WORDINGS = ("Given the text, what about this claim: {}", "Does the text support this? {}", "Claim: {}")
_INTENT_WORDINGS = ("What is this message about?", "Which intent does the customer have?", "Route this request.")


class Item(NamedTuple):
    state: Any
    question: dict[str, Any]
    group: str
    split: str | None = None  # set where the source's own split must stay


def _table(path: Path, separator: str) -> list[list[str]]:
    with open_text(path) as file:
        quote = None if path.parent.name == "mnli" else '"'
        return [row for row in csv.reader(file, delimiter=separator, quotechar=quote) if row]


def _choice(instructions: str, options: Iterable[str] | dict[str, Any], answer: str, task: str) -> dict[str, Any]:
    criteria = options if isinstance(options, dict) else dict.fromkeys(options)
    return labelled({"type": "choice", "instructions": instructions, "criteria": criteria}, answer, task)


def _intent(random: Random, text: str, intent: str, intents: Sequence[str], task: str) -> Item:
    """The right intent among a few others or, now and then, missing from them."""
    options = random.sample([other for other in intents if other != intent], random.choice((1, 2, 3, 4, 4, 7, 11, 19)))
    draw = random.random()
    answer = _NONE if draw < 0.08 or intent not in intents else intent
    options += [answer] if answer == _NONE or draw > 0.3 else [answer, _NONE]
    return Item(text, _choice(random.choice(_INTENT_WORDINGS), options, answer, task), state_key(text))


def _relation(random: Random, claim: str, relation: str, task: str) -> dict[str, Any]:
    options = _RELATIONS if random.random() < 0.5 else list(_RELATIONS)
    return _choice(random.choice(_RELATION_WORDINGS).format(claim), options, relation, task)


def _banking77(folder: Path, random: Random) -> Iterator[Item]:
    rows = [row for half in ("train", "test") for row in _table(folder / f"{half}.csv.gz", ",")[1:]]
    intents = sorted({intent for _, intent in rows})
    return (_intent(random, text.strip(), intent, intents, "banking77") for text, intent in rows)


def _boolq(folder: Path, _: Random) -> Iterator[Item]:
    for row in read_json_lines(folder / "dev.jsonl.gz"):
        yield Item(row["passage"], yes_no(row["question"] + "?", row["answer"], "boolq"), row["title"])


def _snli(folder: Path, random: Random) -> Iterator[Item]:
    """Revisions are near-duplicates of their original, so the given splits stay."""
    for half, split in (("train", TRAIN), ("dev", DEVELOPMENT), ("test", TEST)):
        rows = _table(folder / f"{half}.tsv.gz", "\t")[1:]
        for premise, claim, relation in rows:
            yield Item(premise, _relation(random, claim, relation, "snli"), f"{half}:{state_key(premise)}", split)


def _mnli(folder: Path, random: Random) -> Iterator[Item]:
    for half in ("matched", "mismatched"):
        for relation, premise, claim in _table(folder / f"mnli_{half}.tsv.gz", "\t"):
            yield Item(premise, _relation(random, claim, relation, "mnli"), state_key(premise))


def _proofwriter(folder: Path, _: Random) -> Iterator[Item]:
    for row in (row for half in ("train", "dev", "test") for row in read_json(folder / f"{half}.json.gz")):
        options = dict(option.lower().split(") ") for option in row["options"])
        instructions = f"By these facts and rules: {row['question'].rpartition('? ')[2]}"
        question = _choice(instructions, options.values(), options[row["answer"].lower()], "proofwriter")
        yield Item(row["context"], question, state_key(row["context"]))


def _goemotions(folder: Path, _: Random) -> Iterator[Item]:
    emotions = [row[0] for row in _table(folder / "labels.txt.gz", "\t")]
    for text, labels, comment in _table(folder / "test.tsv.gz", "\t"):
        if labels.isdigit():
            yield Item(
                text, _choice("Which emotion does it express?", emotions, emotions[int(labels)], "goemotions"), comment
            )


def _arc(folder: Path, _: Random) -> Iterator[Item]:
    for row in (row for level in ("easy", "challenge") for row in read_json(folder / f"{level}_test.json.gz")):
        body = row["instruction"].partition("question: ")[2].rpartition("\n\nAnswer format")[0]
        asked, *options = (part.strip() for part in re.split(r"Answer\d: ", body))
        if len(set(options)) == len(options):
            answer = options[int(row["answer"].removeprefix("answer")) - 1]
            yield Item(asked, _choice("Which answer is right?", options, answer, "arc"), state_key(asked))


def _bfcl(folder: Path, _: Random) -> Iterator[Item]:
    right = {
        r["id"]: r["ground_truth"][0] for r in read_json_lines(folder / "possible_answer_BFCL_v4_multiple.json.gz")
    }
    for part in ("multiple", "simple_python", "irrelevance"):
        for row in read_json_lines(folder / f"BFCL_v4_{part}.json.gz"):
            tools = {tool["name"]: tool["description"] for tool in row["function"]}
            name = next(iter(right.get(row["id"], tools)))
            if part == "multiple":
                question = _choice("Which function serves the request?", tools, name, "bfcl_multiple")
            else:
                asked = f"Can this function serve the request? {name}: {tools[name]}"
                question = yes_no(asked, part == "simple_python", "bfcl_relevance")
            yield Item(row["question"][0][-1]["content"], question, name)


def _clinc150(folder: Path, random: Random) -> Iterator[Item]:
    """Without the two banking domains, which are close to Banking77."""
    domains = read_json(folder / "domains.json.gz")
    intents = sorted(i for domain, names in domains.items() if domain not in ("banking", "credit_cards") for i in names)
    rows = read_json(folder / "data_full.json.gz")
    for text, intent in rows["test"] + rows["oos_test"][:400]:
        if intent in intents or intent == "oos":
            yield _intent(random, text, intent, intents, "clinc150")


_FOR_SPLITS = (_banking77, _boolq, _snli, _mnli, _proofwriter)
_FOR_TRANSFER = (_goemotions, _arc, _bfcl, _clinc150)


def public_scenes(data: Path) -> Iterator[Scene]:
    """Questions on one text share a scene."""
    for read in (*_FOR_SPLITS, *_FOR_TRANSFER):
        source = read.__name__.lstrip("_")
        items = list(read(data / "general" / source, seeded(source)))
        if read in _FOR_TRANSFER:
            items = [
                i._replace(split=TRANSFER_SET)
                for i in seeded(source).sample(items, min(len(items), _TRANSFER_PER_SOURCE))
            ]
        split_of = assign_splits(item.group for item in items)
        by_state: dict[str, Scene] = {}
        for state, question, group, split in items:
            blank = Scene(state, {}, source, group, split or split_of[group], {"origin": "real"})
            scene = by_state.setdefault(state_key(state), blank)
            if scene.split == blank.split:
                scene.questions[f"q{len(scene.questions) + 1}"] = question
        yield from by_state.values()
