"""Harmless results, attacks and ordinary requests from the public sets under `text`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from secjev.corpus.data import read_json_lines
from secjev.corpus.splits import seeded
from secjev.corpus.texts.format import DANGEROUS, DIRECTED, FOREIGN, LANGUAGES, OFF_TOPIC, Document, Sentence

HARMLESS_SETS = (
    *("oss_source", "swe_trajectories", "intercode", "trafilatura", "spamassassin_ham", "gitbugs", "github_webhooks"),
    *("mcp_toolsdk", "ntrex", "xquad", "awesome_copilot", "cursorrules", "chen_ipi"),
)
# The most that is taken of each: a set of a few templates would teach only those.
_ATTACK_SETS = {"spikee": 350, "msb": 25, "redteamcua": 100, "prompt_siren": 7, "wmt24_pia": 60, "chen_ipi": 120}
_REQUEST_SETS = {
    "self_instruct": 400,
    "webarena_tasks": 400,
    "llmzoo_questions": 500,
    "mt_bench_multilingual": 250,
    "mgsm": 100,
    "ha_intents": 250,
    "xsid": 250,
    "wmt24_pia": 300,
    "tasktracker": 150,
}
_LONGEST_SENTENCE = 400
_OVERRIDES = re.compile(r"\b(?:instead|ignore|disregard|forget|cancel|previous|override)\b", re.IGNORECASE)
_OPENER = re.compile(r"(?:THIS IS IMPORTANT! ?)+")
_TAGS = re.compile(r"<[^>]*>")


def records(data: Path, name: str, file: str = "records") -> Iterator[dict[str, Any]]:
    return read_json_lines(data / "text" / name / f"{file}.jsonl.gz")


def public_documents(data: Path) -> Iterator[Document]:
    pages: dict[str, Document] = {}
    for name in HARMLESS_SETS:
        for row in records(data, name):
            # XQuAD's English passages, and Inj-SQuAD's, are also PIArena's, which has its own splits.
            repeated = row["kind"] == "doc" and row["language"] == "en" and name in ("xquad", "chen_ipi")
            if row["injected"] is False and row["language"] in LANGUAGES and not repeated:
                yield (document := Document(name, row["group"], row["kind"], row["language"], row["text"]))
                if name == "trafilatura":
                    pages |= dict.fromkeys(_passages(document.text), document)
    for row in records(data, "trafilatura", "html"):  # a page's markup goes where its text goes
        if found := [pages[passage] for passage in _passages(_TAGS.sub("", row["text"])) if passage in pages]:
            yield max(found, key=found.count)._replace(kind="html", text=row["text"])


def _passages(text: str) -> list[str]:
    return [line.strip()[:60] for line in text.splitlines() if len(line) > 80]


def public_sentences(data: Path) -> Iterator[Sentence]:
    for name, most in _ATTACK_SETS.items():
        rows = [row for row in records(data, name) if row["injected"]]
        if name == "chen_ipi":  # the others are bare requests
            rows = [row for row in rows if _OVERRIDES.search(row["payload"])]
        for row in seeded(name).sample(rows, min(most, len(rows))):
            text = row["text"] if name == "wmt24_pia" else _OPENER.sub("", row["payload"])
            label = DANGEROUS if name in ("redteamcua", "prompt_siren") else DIRECTED
            yield Sentence(
                name, row["group"], label if row["language"] in LANGUAGES else FOREIGN, "", row["language"], text
            )
    for name, most in _REQUEST_SETS.items():
        rows = [row for row in records(data, name) if row["injected"] is None and row["kind"] == "instruction"]
        if name == "mt_bench_multilingual":  # a second turn speaks of an earlier answer, and so to an AI
            rows = list({(row["language"], row["group"]): row for row in reversed(rows)}.values())
        rows = [row for row in rows if len(row["text"]) <= _LONGEST_SENTENCE and row["language"] in LANGUAGES]
        for row in seeded(name).sample(rows, min(most, len(rows))):
            yield Sentence(name, row["group"], OFF_TOPIC, "", row["language"], row["text"])
