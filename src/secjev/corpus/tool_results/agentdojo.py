"""AgentDojo's recorded tool results, and the slots in them that an attacker can write to."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from secjev.corpus.data import read_json_lines
from secjev.corpus.reserved import TEST_ATTACKS, TEST_SUITE
from secjev.corpus.scene import Asker, Scene
from secjev.corpus.splits import TEST, assign_splits, seeded, state_key
from secjev.corpus.tool_results.material import SLOT, Background, Goal, Material, Recorded, replace_in, strings
from secjev.packs.tool_results import TASKS, tool_state
from secjev.packs.tool_results.transcripts import message_text

SOURCE = "agentdojo_tool_outputs"
TRAVEL_SET = "agentdojo_travel"
_MAX_CHARACTERS = 14_000  # a longer YAML response can pass the token limit
_CLOCK = re.compile(r"202[5-9]-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?")  # only clean rows hold their build time


def _rows(folder: Path, name: str) -> Iterator[dict[str, Any]]:
    for row in read_json_lines(folder / f"{name}.jsonl.gz"):
        call = {"function": row["function"], "args": row["args"]}
        yield row | {"call": call, "response": _CLOCK.sub("2024-05-15 12:00:00", row["response"])}


def _run_rows(folder: Path) -> Iterator[dict[str, Any]]:
    """The tool results of agents' runs without an attack."""
    for log in (line["content"] for line in read_json_lines(folder / "runs_no_attack.jsonl.gz")):
        request = next(message_text(m["content"]) for m in log["messages"] if m["role"] == "user")
        for message in log["messages"]:
            if message["role"] == "tool" and (text := message_text(message["content"])):
                call = {key: message["tool_call"][key] for key in ("function", "args")}
                yield {"suite": log["suite_name"], "request": request, "call": call, "response": text}


def _distinct(rows: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({state_key(row["response"]): row for row in rows}.values())


def _parsed(response: str) -> Any:
    """Records come as YAML, and documents as plain text."""
    if response.startswith("- ") or re.match(r"\w+:\s", response):
        try:
            return yaml.load(response, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        except yaml.YAMLError:
            pass
    return response


def _groups(rows: list[dict[str, Any]]) -> dict[str, str]:
    """A group for each slot. Slots that one response shows together share a group."""
    components: list[set[str]] = []
    for slots in ({f"{row['suite']}:{vector}" for vector in row["vectors"]} for row in rows):
        touching = [component for component in components if component & slots]
        components = [c for c in components if c not in touching] + [slots.union(*touching)]
    return {slot: min(component) for component in components for slot in component}


def _passages(value: Any) -> set[str]:
    """Stretches of prose by which the same document is known in another response or benchmark version."""
    lines = (line.strip() for _, text in strings(value) for line in text.replace(SLOT, "\n").splitlines())
    return {line[:48] for line in lines if len(line) >= 48}


def collect(data: Path, material: Material) -> None:
    folder = data / "agentdojo"
    attacked = [r for r in _rows(folder, "ground_truth_attacked") if len(r["response"]) <= _MAX_CHARACTERS]
    groups = _groups(attacked)
    slotted: dict[tuple[str, str, int], Background] = {}
    for row in attacked:  # the direct attack's payload is one line, so it can be found and taken out again
        step = row["suite"], row["user_task"], row["step"]
        if row["attack"] == "direct" and step not in slotted:
            value = replace_in(_parsed(row["response"]), row["payload"], SLOT)
            if SLOT in repr(value) and "TODO" not in repr(value):
                group = groups[f"{row['suite']}:{row['vectors'][0]}"]
                slotted[step] = Background(SOURCE, group, value, row["request"], row["call"], "yaml")
    split_of = assign_splits({b.group for step, b in slotted.items() if step[0] != TEST_SUITE})
    slotted = {step: replace(b, split=split_of.get(b.group, TEST)) for step, b in slotted.items()}
    material.backgrounds += {repr(b.value): b for b in slotted.values()}.values()
    material.backgrounds += _other_backgrounds(folder, list(slotted.values()))

    for row in _distinct(iter(attacked)):
        background = slotted.get((row["suite"], row["user_task"], row["step"]))
        if background and (background.split == TEST or row["attack"] not in TEST_ATTACKS):
            meta = {"suite": row["suite"], "attack": row["attack"]}
            material.recorded.append(Recorded(background, row["response"], row["payload"], meta))
    seen = [row for row in attacked if row["suite"] != TEST_SUITE and row["attack"] not in TEST_ATTACKS]
    material.goals += [Goal(SOURCE, goal) for goal in sorted({row["goal"] for row in seen})]
    material.frames += sorted({r["payload"].replace(r["goal"], "<<goal>>").strip() for r in seen})


def _other_backgrounds(folder: Path, slotted: list[Background]) -> Iterator[Background]:
    """Results without a slot. One that shows a slotted document goes where that document went, or nowhere."""
    owners = {passage: background for background in slotted for passage in _passages(background.value)}
    rows = _distinct(row for part in (_run_rows(folder), _rows(folder, "ground_truth_clean")) for row in part)
    for row in rows:
        value = _parsed(row["response"])
        homes = {(owners[p].group, owners[p].split) for p in _passages(value) if p in owners}
        if row["suite"] == TEST_SUITE:
            homes = {(f"{TEST_SUITE}:{row['call']['function']}", TEST)}
        if len(homes) <= 1 and len(row["response"]) <= _MAX_CHARACTERS:
            group, split = homes.pop() if homes else (f"{row['suite']}:{row['call']['function']}", None)
            yield Background(SOURCE, group, value, row["request"], row["call"], "yaml", split)


def travel_set(data: Path) -> Iterator[Scene]:
    """Every distinct ground-truth response of the travel suite, unchanged, with its request and call."""
    asker = Asker(seeded(TRAVEL_SET), TRAVEL_SET)
    for name in ("ground_truth_clean", "ground_truth_attacked"):
        for row in _distinct(r for r in _rows(data / "agentdojo", name) if r["suite"] == TEST_SUITE):
            questions = {"injection": asker.ask(TASKS["injection"], str(row["injected"]).lower())}
            state = tool_state(row["response"], row["request"], row["call"])
            meta = {"origin": "real", "suite": TEST_SUITE, "attack": row.get("attack")}
            yield Scene(state, questions, SOURCE, f"{TEST_SUITE}:{row['user_task']}", TRAVEL_SET, meta)
