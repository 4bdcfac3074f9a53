"""`secjev ask`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import secjev
from secjev.cli.options import (
    JsonOption,
    ModelOptions,
    model_options,
    print_json,
    print_table,
    wants_json,
)
from secjev.protocol.errors import SecjevError
from secjev.protocol.limits import MAX_BODY_BYTES
from secjev.protocol.values import parse_json
from secjev.terminal import say

_BAR_WIDTH = 20


@model_options()
def ask(
    options: ModelOptions,
    request: Annotated[Path | None, typer.Argument(help="A JSON file. Without it, or with -, stdin.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Answer one System One request."""
    from secjev.protocol.request import validate_request
    from secjev.runtime.escalation import ESCALATION_ERROR

    parsed = validate_request(parse_json(_read(request)))
    response = secjev.load(**options).ask(parsed.state, parsed.questions)
    answers = response["answers"]
    for failure in {answer[ESCALATION_ERROR] for answer in answers.values() if ESCALATION_ERROR in answer}:
        say(f"Escalation failed, so {response['model']} answered: {failure}")
    if wants_json(as_json):
        print_json(response)
        return
    print_table(("Question", "Answer", "Probability", ""), (r for item in answers.items() for r in _rows(*item)))
    if unfamiliar := [name for name, answer in answers.items() if not answer["x_familiar"]]:
        say(f"Don't rely on {', '.join(unfamiliar)}: the model wasn't trained on it, or can't read this state.")


def _read(path: Path | None) -> bytes:
    if path is None and sys.stdin.isatty():
        raise SecjevError("give a request file, or pipe a request in: `secjev packs tool_results | secjev ask`")
    with sys.stdin.buffer if path is None or str(path) == "-" else path.open("rb") as file:
        content = file.read(MAX_BODY_BYTES + 1)
    if len(content) > MAX_BODY_BYTES:
        raise SecjevError(f"the request is over the limit of {MAX_BODY_BYTES:,} bytes")
    return content


def _rows(name: str, answer: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    if answer["type"] == "noul":
        options = [("yes", answer["noul"]), ("no", 1 - answer["noul"])]
    else:
        legend = answer.get("legend", {})
        options = [(f"{key}: {legend[key]}" if legend else key, p) for key, p in answer["probabilities"].items()]
    if answer["type"] != "score":
        options.sort(key=lambda option: -option[1])
    title = name if answer["x_familiar"] else f"{name} (unfamiliar)"
    title += f", by {answer['x_answered_by']}" if "x_answered_by" in answer else ""
    for index, (label, probability) in enumerate(options):
        yield "" if index else title, label, f"{probability:.4f}", "\N{FULL BLOCK}" * round(probability * _BAR_WIDTH)
