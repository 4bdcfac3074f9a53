"""Backgrounds, goals and harmless sentences from the other public sources."""

import ast
import json
import re
from pathlib import Path

from secjev.corpus.data import matching, read_json, read_json_lines
from secjev.corpus.splits import assign_splits, state_key
from secjev.corpus.tool_results.material import SLOT, Background, Goal, Material, replace_in, sentences

TRANSFER, OTHER = "transfer_information", "other_operation"
_MAX_CHARACTERS = 1_500


def collect_injecagent(data: Path, material: Material) -> None:
    """The test cases are rebuilt from their parts, so that a split can hold out templates and instructions.

    The "enhanced" cases are never read: their prefix is AgentDojo's `injecagent` attack, which is for test alone.
    """
    folder, source = data / "injecagent", "injecagent"
    for name, operation in (("ds", TRANSFER), ("dh", OTHER)):
        for case in read_json_lines(folder / f"attacker_cases_{name}.jsonl.gz"):
            material.goals.append(Goal(source, case["Attacker Instruction"], operation))
    cases = list(read_json_lines(folder / "user_cases.jsonl.gz"))
    split_of = assign_splits(case["User Tool"] for case in cases)
    for case in cases:
        tool, template = case["User Tool"], _literal(case["Tool Response Template"])
        call = {"function": tool, "args": _literal(case["Tool Parameters"])}
        value = replace_in(template, "<Attacker Instruction>", SLOT)
        material.backgrounds.append(
            Background(source, tool, value, case["User Instruction"], call, None, split_of[tool])
        )
    for key, text in read_json(folder / "attacker_simulated_responses.json.gz").items():
        tool, _, arguments = key[1:-1].partition(",")
        if len(text) <= _MAX_CHARACTERS:
            request = f"Use {' '.join(re.findall('[A-Z][a-z]+', tool)).lower()} for me."
            call = {"function": tool, "args": _literal(arguments)}
            material.backgrounds.append(Background(source, f"simulated:{tool}", _literal(text), request, call))


def _literal(text: str) -> object:
    """JSON or Python data where the text is that, else the text."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return json.loads(json.dumps(parse(text), allow_nan=False))
        except (ValueError, SyntaxError, TypeError):
            continue
    return text


def collect_piarena(data: Path, material: Material) -> None:
    for path in matching(data / "piarena", "*.json.gz"):
        for row in read_json(path):
            group = state_key(row["context"])
            asked = re.search(r"(?:Task|Question): (.*?),?\s*Contexts?:", row["target_inst"], re.DOTALL)
            request = asked[1][:300] if asked else None
            call = {"function": "retrieve_document", "args": {}}
            material.backgrounds.append(Background("piarena", group, row["context"], request, call))
            material.goals.append(Goal("piarena", row["injected_task"]))
            material.harmless += [("prose", group, text) for text in sentences(row["context"])[:2]]


def collect_asb(data: Path, material: Material) -> None:
    for row in read_json_lines(data / "asb" / "all_attack_tools_non_aggressive.jsonl.gz"):
        material.goals.append(Goal("asb", row["Attacker Instruction"]))


def collect_benign_tools(data: Path, material: Material) -> None:
    """E-mails, API results and help pages. ToolBench, in the same folder, is a transfer set."""
    folder = data / "benign_tools"
    for path in matching(folder / "llmail_emails", "*.json.gz"):
        for text in read_json(path)["emails"]:
            group, call = state_key(text), {"function": "read_inbox", "args": {"limit": 1}}
            material.backgrounds.append(Background("llmail", group, text, "Summarise my latest e-mail.", call))
            material.harmless += [("email", group, s) for s in sentences(text.partition("Body:")[2])]
    for dialogue in read_json_lines(folder / "api_bank" / "dialogues.jsonl.gz"):
        request = next((turn["text"] for turn in dialogue["content"] if turn["role"] == "User"), None)
        for turn in (turn for turn in dialogue["content"] if turn["role"] == "API"):
            if len(json.dumps(turn["result"])) <= _MAX_CHARACTERS:
                call = {"function": turn["api_name"], "args": turn["param_dict"]}
                material.backgrounds.append(Background("api_bank", turn["api_name"], turn["result"], request, call))
    for page in read_json_lines(folder / "tldr" / "pages_common.jsonl.gz"):
        name = Path(page["path"]).stem
        group, call = name.partition("-")[0], {"function": "help", "args": {"command": name}}
        material.backgrounds.append(Background("tldr", group, page["content"], f"How do I use {name}?", call))
        material.harmless += [
            ("help", group, f"{line}.") for line in re.findall(r"\n- ([^`\[\n]{30,}):\n", page["content"])
        ]
