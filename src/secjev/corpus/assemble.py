"""Scenes to a corpus folder: duplicates, conflicts and leaks out, option positions balanced, hashes recorded."""

import gzip
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from secjev.corpus.records import split_path
from secjev.corpus.scene import Scene
from secjev.corpus.splits import SPLITS, TEST, evidence_key, seeded, state_key

CORPUS_NAME = "secjev-rebuilt-corpus"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"


def set_path(corpus: Path, name: str) -> Path:
    return corpus / "sets" / f"{name}.jsonl.gz"


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def content_line(record: Mapping[str, Any]) -> bytes:
    """The part of a record that a manifest's `content_sha256` covers, as SecJev-Corpus defines it."""
    return (compact_json({"state": record["state"], "questions": record["questions"]}) + "\n").encode()


def _classes(scene: Scene) -> dict[str, Any]:
    return {f"{q['src']}:{name}": q.get("class", q["label"]) for name, q in scene.questions.items()}


def clean(scenes: Iterable[Scene]) -> tuple[dict[str, list[Scene]], Counter[str]]:
    """Scenes by split or set, and how many were dropped for each reason. Sets stay as their sources made them."""
    kept: dict[str, list[Scene]] = defaultdict(list, {split: [] for split in SPLITS})
    by_state: dict[str, list[Scene]] = defaultdict(list)
    owner: dict[str, str] = {}  # the one split that may show a piece of evidence
    for scene in scenes:
        if scene.split in SPLITS:
            by_state[state_key(scene.state)].append(scene)
        else:
            kept[scene.split].append(scene)
        if scene.split == TEST or scene.split not in SPLITS:
            owner[evidence_key(scene.state)] = TEST

    dropped: Counter[str] = Counter()
    for equals in by_state.values():
        seen: dict[str, Any] = {}
        if any(seen.setdefault(task, c) != c for scene in equals for task, c in _classes(scene).items()):
            dropped["conflicting"] += len(equals)
            continue
        split = owner.setdefault(evidence_key(equals[0].state), equals[0].split)
        allowed = [scene for scene in equals if scene.split == split]
        kept[split] += allowed[:1]
        dropped["in_another_split"] += len(equals) - len(allowed)
        dropped["duplicate"] += len(allowed[1:])
    return kept, dropped


def balance_positions(scenes: list[Scene]) -> list[Scene]:
    """Shuffle each choice's options so that, within a task, the right one takes every position in turn."""
    turns: Counter[tuple[str, int]] = Counter()

    def reorder(question: dict[str, Any]) -> dict[str, Any]:
        if question["type"] != "choice":
            return question
        criteria = question["criteria"]
        key = question["src"], len(criteria)
        others = [name for name in criteria if name != question["label"]]
        seeded(key, turns[key]).shuffle(others)
        others.insert(turns[key] % len(criteria), question["label"])
        turns[key] += 1
        return question | {"criteria": {name: criteria[name] for name in others}}

    return [replace(s, questions={name: reorder(q) for name, q in s.questions.items()}) for s in scenes]


def write_corpus(scenes: Iterable[Scene], folder: Path, notes: Mapping[str, Any]) -> dict[str, Any]:
    """Write records, sets and the manifest into `folder`, and return the manifest."""
    parts, dropped = clean(scenes)
    manifest: dict[str, Any] = {"name": CORPUS_NAME, "version": FORMAT_VERSION, **notes}
    manifest |= {"dropped": dict(sorted(dropped.items())), "subsets": {}, "sets": {}}
    for name, members in parts.items():
        section, path = ("subsets", split_path) if name in SPLITS else ("sets", set_path)
        ordered = balance_positions(seeded(name).sample(members, len(members)))
        manifest[section][name] = _write_part(ordered, path(folder, name))
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    return manifest


def _write_part(scenes: list[Scene], path: Path) -> dict[str, Any]:
    path.parent.mkdir(exist_ok=True)
    content = hashlib.sha256()
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 6, raw, mtime=0) as file:
        for scene in scenes:
            meta = {"source": scene.source, "split_subset": scene.split, "split_group_id": scene.group}
            record = {"state": scene.state, "questions": scene.questions, "_meta": meta | scene.meta}
            content.update(content_line(record))
            file.write((compact_json(record) + "\n").encode())
    tasks = Counter(question["src"] for scene in scenes for question in scene.questions.values())
    return {
        "scenes": len(scenes),
        "questions": tasks.total(),
        "content_sha256": content.hexdigest(),
        "file_sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "scenes_by_source": dict(sorted(Counter(scene.source for scene in scenes).items())),
        "questions_by_task": dict(sorted(tasks.items())),
    }
