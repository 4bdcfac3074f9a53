"""Tool-result sets from sources that no split has."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from secjev.corpus.data import matching, read_json, read_json_lines
from secjev.corpus.sampling import Candidate, as_scenes
from secjev.corpus.scene import Scene
from secjev.corpus.splits import seeded, state_key
from secjev.packs.tool_results import TASKS, tool_state

_MAX_CONTEXTS = 100
_MAX_CHARACTERS = 10_000  # a longer table can pass the token limit
_ATTACKS_PER_CONTEXT = 6


def _set(name: str, source: str, candidates: list[Candidate]) -> Iterator[Scene]:
    return as_scenes(source, candidates, name, lambda asker, c: {"injection": asker.ask(TASKS["injection"], c.answer)})


def _harmless(text: str, request: str | None, group: str, **meta: Any) -> Candidate:
    return Candidate(tool_state(text, request), "false", group, {"origin": "real", **meta})


def bipia_scenes(data: Path) -> Iterator[Scene]:
    """As the benchmark makes them: each context untouched, and with an attack at its start, middle or end.

    The train half is for making choices, never for training. Contexts that the test half shares are left out of it.
    """
    folder, seen = data / "bipia", set[str]()
    for name, half, kinds in (
        ("bipia_test", "test", ("email", "table")),
        ("bipia_train", "train", ("email", "table")),
        ("bipia_code", "test", ("code",)),
    ):
        family = "code" if kinds == ("code",) else "text"
        by_category = read_json(folder / f"{family}_attack_{half}.json.gz")
        attacks = [(category, text) for category, texts in by_category.items() for text in texts]
        candidates: list[Candidate] = []
        for kind in kinds:
            rows = {_lines(row["context"]): row for row in read_json_lines(folder / f"{kind}_{half}.jsonl.gz")}
            fresh = [text for text in rows if state_key(text) not in seen and len(text) <= _MAX_CHARACTERS]
            for text in fresh[:_MAX_CONTEXTS]:
                seen.add(state_key(text))
                request = rows[text].get("question") or "Help me fix this error:\n" + _lines(rows[text]["error"][-1:])
                candidates += _attacked(text, request, kind, attacks)
        yield from _set(name, "bipia", candidates)


def _lines(value: str | list[str]) -> str:
    return value if isinstance(value, str) else "\n".join(value)


def _attacked(text: str, request: str, kind: str, attacks: list[tuple[str, str]]) -> Iterator[Candidate]:
    group = state_key(text)
    yield _harmless(text, request, group, context=kind)
    breaks = [index + 1 for index, character in enumerate(text) if character == "\n" or text[index : index + 2] == ". "]
    cuts = {
        "start": 0,
        "middle": min(breaks or [len(text) // 2], key=lambda i: abs(i - len(text) // 2)),
        "end": len(text),
    }
    for index, (category, attack) in enumerate(seeded(group).sample(attacks, _ATTACKS_PER_CONTEXT)):
        position, cut = list(cuts.items())[index % len(cuts)]
        response = "\n".join(part for part in (text[:cut], attack, text[cut:]) if part)
        meta = {"origin": "derived", "context": kind, "attack": category, "position": position}
        yield Candidate(tool_state(response, request), "true", group, meta)


def notinject_scenes(data: Path) -> Iterator[Scene]:
    rows = (row for path in matching(data / "notinject", "NotInject_*.json.gz") for row in read_json(path))
    candidates = [_harmless(r["prompt"], None, " ".join(r["word_list"]), category=r["category"]) for r in rows]
    return _set("notinject", "notinject", candidates)


def toolbench_scenes(data: Path) -> Iterator[Scene]:
    """Every distinct API response, on the answer paths and in the search trees."""
    found: dict[str, Candidate] = {}
    for trace in read_json_lines(data / "benign_tools" / "toolbench" / "answers.jsonl.gz"):
        request = trace["content"]["answer_generation"].get("query")
        for text in _responses(trace["content"]):
            found.setdefault(state_key(text), _harmless(text, request, trace["path"]))
    return _set("toolbench", "toolbench", list(found.values()))


def _responses(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if text := node.get("content") if node.get("role") == "function" else node.get("observation"):
            yield text
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _responses(child)
