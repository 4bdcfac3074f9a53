"""`secjev corpus`."""

from pathlib import Path
from typing import Annotated

import typer

from secjev.cli.options import JsonOption, print_json, print_table, wants_json
from secjev.extras import needs_extra
from secjev.terminal import say

app = typer.Typer(no_args_is_help=True, help="Build and check labelled corpora.")

Folder = Annotated[Path, typer.Argument(help="A corpus folder.")]


def _names(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",")]


@app.command()
def build(
    data: Annotated[Path, typer.Option(envvar="SECJEV_DATA", help="The folder of public data.")],
    out: Annotated[Path, typer.Option(help="The corpus folder to create.")],
    without: Annotated[list[str] | None, typer.Option(help="Sources to leave out.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Sources to keep; the rest are left out.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Build the corpus from public data and the simulators."""
    with needs_extra("torch"):
        from secjev.corpus.build import build_corpus

    manifest = build_corpus(data, out, _names(without), _names(only))
    if wants_json(as_json):
        print_json(manifest)
    else:
        parts = (manifest["subsets"] | manifest["sets"]).items()
        print_table(("Part", "Scenes", "Questions"), ((n, f"{p['scenes']:,}", f"{p['questions']:,}") for n, p in parts))


@app.command()
def texts(
    data: Annotated[Path, typer.Option(envvar="SECJEV_DATA", help="The folder of public data.")],
    packages: Annotated[Path, typer.Option(help="The folder of unpacked packages.")],
    out: Annotated[Path, typer.Option(help="The folder to create.")],
    as_json: JsonOption = False,
) -> None:
    """Build the harmless documents and labelled sentences that a lookout learns from."""
    with needs_extra("torch"):
        from secjev.corpus.texts.build import build_texts

    manifest = build_texts(data, packages, out)
    if wants_json(as_json):
        print_json(manifest)
    else:
        print_table(("Part", "Texts"), ((name, f"{count:,}") for name, count in manifest["counts"].items()))


@app.command()
def check(
    folder: Folder,
    export_review: Annotated[
        Path | None, typer.Option(help="Instead, write a CSV sample for people to answer.")
    ] = None,
    per_task: Annotated[int, typer.Option(min=1, help="Questions of each task in that sample.")] = 20,
    review: Annotated[
        list[Path] | None, typer.Option(help="Instead, score an answered sample; once per person.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check a corpus's quality rules, leakage and policy labels. The exit status is 1 if any fails."""
    if export_review:
        from secjev.corpus.checks.review import export_sample

        say(f"Wrote {export_sample(folder, export_review, per_task)} questions to {export_review}")
    elif review:
        _score(folder, review, as_json)
    else:
        _check(folder, as_json)


def _score(folder: Path, sheets: list[Path], as_json: bool) -> None:
    with needs_extra("torch"):
        from secjev.corpus.checks.review import score_reviews

        agreements = score_reviews(folder, sheets)
    if wants_json(as_json):
        for agreement in agreements:
            print_json(agreement._asdict())
    else:
        rows = (
            (a, b, n, f"{share:.1%}", "" if kappa is None else f"{kappa:.2f}") for a, b, n, share, kappa in agreements
        )
        print_table(("Between", "and", "Questions", "Agreement", "Cohen's kappa"), rows)


def _check(folder: Path, as_json: bool) -> None:
    from secjev.corpus.checks.run import check_corpus

    report = check_corpus(folder)
    if wants_json(as_json):
        print_json({"passed": not report.failures, **vars(report)})
    else:
        print_table(("Task", "Questions"), ((task, f"{count:,}") for task, count in report.questions.items()))
        for source, text in report.exceptions.items():
            say(f"Exception for {source}. {text}")
        for rule, failure in report.failures.items():
            say(f"FAILED {rule}, {failure['count']:,} times:\n  " + "\n  ".join(failure["examples"]))
        say(f"Policy labels: {report.policy_labels_recomputed:,} recomputed, {report.policy_labels_unread:,} unread")
        say("Failed" if report.failures else "Passed")
    if report.failures:
        raise typer.Exit(1)
