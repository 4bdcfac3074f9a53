"""`secjev eval` and `secjev compare`."""

import json
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

import secjev
from secjev.cli.options import (
    JsonOption,
    ModelOptions,
    RayOption,
    model_options,
    print_json,
    print_table,
    wants_json,
)
from secjev.files import new_folder
from secjev.protocol.errors import SecjevError
from secjev.terminal import say

_FORMAT = {"format": "secjev-evaluation", "version": 1}
_FOR_A_LOCAL_MODEL = ("base", "precision", "device", "temperature", "escalate_to")
_BY_TASK = ("questions", "accuracy", "balanced", "ece")


@model_options("; or a System One server's URL")
def evaluate(
    options: ModelOptions,
    data: Annotated[Path, typer.Argument(help="Labelled JSON Lines, or a corpus folder.")],
    split: Annotated[str | None, typer.Option(help="A corpus's split or set. [default: development]")] = None,
    test: Annotated[bool, typer.Option("--test", help="Use the test split.")] = False,
    out: Annotated[Path | None, typer.Option(help="The folder to create. [default: evaluation-N]")] = None,
    consistency: Annotated[int, typer.Option(min=0, help="Scenes to ask again, paraphrased and reordered.")] = 2_000,
    remote_model: Annotated[str, typer.Option(help="With a URL: the model to ask for.")] = "jev-latest",
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure a model on labelled data, and save its predictions and a report.

    A server's key is read from SECJEV_REMOTE_KEY.
    """
    from secjev.evaluation import metrics, outcomes, report, run, tables
    from secjev.runtime.engine import Judge
    from secjev.runtime.remote import RemoteModel, is_url

    judge: Judge
    if not is_url(model := options["model"]):
        judge = secjev.load(**options)
    elif ray or any(options[name] not in (None, "auto") for name in _FOR_A_LOCAL_MODEL):
        raise SecjevError("--base, --precision, --device, --temperature, --escalate-to and --ray are for a local model")
    else:
        judge = RemoteModel(model, remote_model)
    out = out or next(path for n in count(1) if not (path := Path(f"evaluation-{n}")).exists())
    with new_folder(out) as draft:
        records = run.read_labelled(data, split, test)
        found = run.evaluate(run.on_ray(ray, options) if ray else judge, records, consistency)
        summary = {**_FORMAT, "model": judge.name, "data": records[0].file, **metrics.summarize(found)}
        outcomes.write_outcomes(found, draft / outcomes.PREDICTIONS)
        (draft / "metrics.json").write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
        (draft / "report.html").write_text(report.html_report(summary, found), encoding="utf-8", errors="replace")
    if wants_json(as_json):
        print_json(summary)
    else:
        by_task = tables.rows(tables.weakest_first(summary["tasks"]), _BY_TASK)
        print_table(("Task", *map(tables.TITLES.__getitem__, _BY_TASK)), by_task)
        print()  # noqa: T201
        overall = summary["overall"]
        print_table(("Overall", ""), ((title, tables.shown(m, overall[m])) for m, title in tables.TITLES.items()))
    say(f"Saved {out}. The report is {out / 'report.html'}")


def compare(
    first: Annotated[Path, typer.Argument(help="A folder from `secjev eval`: the reference.")],
    second: Annotated[Path, typer.Argument(help="Another, on the same data.")],
    as_json: JsonOption = False,
) -> None:
    """Compare two evaluations: the second minus the first, with paired 95% intervals."""
    from secjev.evaluation import compare as comparison
    from secjev.evaluation.outcomes import read_outcomes
    from secjev.evaluation.tables import TITLES, shown

    result = comparison.compare(read_outcomes(first), read_outcomes(second))
    if wants_json(as_json):
        print_json(result)
        return
    lines = [(TITLES[metric], metric, row) for metric, row in result["overall"].items()]
    lines += [(f"{task}, balanced", "balanced", rows["balanced"]) for task, rows in result["tasks"].items()]
    cells = (
        (
            title,
            *(shown(metric, row[key]) for key in ("first", "second")),
            shown(metric, row["difference"], "+") + ("" if row["low"] <= 0 <= row["high"] else " *"),
            " to ".join(shown(metric, row[key], "+") for key in ("low", "high")),
        )
        for title, metric, row in lines
    )
    print_table(("", str(first), str(second), "Difference", "95% interval"), cells)
    say(f"{result['questions']:,} questions in {result['groups']:,} groups. * The interval leaves out zero.")
