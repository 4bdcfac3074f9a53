"""`secjev scan`."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from secjev.cli.options import (
    BaseOption,
    DeviceOption,
    EscalateBelowOption,
    EscalateOption,
    JsonOption,
    ModelOption,
    PrecisionOption,
    RayOption,
    TemperatureOption,
    model_options,
    wants_json,
)
from secjev.files import replaced_file
from secjev.protocol.errors import SecjevError
from secjev.terminal import progress_bar, say

if TYPE_CHECKING:
    from secjev.scan.finding import Batch
    from secjev.scan.settings import Settings
    from secjev.scan.summary import Summary
    from secjev.scan.writers import Writer

_Format = Literal["jsonl", "csv", "ocsf", "html"]
_BY_SUFFIX: dict[str, _Format] = {".csv": "csv", ".html": "html", ".htm": "html", ".ocsf": "ocsf"}


def scan(
    context: typer.Context,
    files: Annotated[list[Path] | None, typer.Argument(help="Files and folders. Without any, or -, stdin.")] = None,
    keep_ok: Annotated[bool, typer.Option("--all", help="Print the records that are ok too.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new lines, until Ctrl-C.")] = False,
    as_json: JsonOption = False,
    kind: Annotated[_Format | None, typer.Option("--format", help="[default: by --out's ending, or jsonl]")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Write the findings to this file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML report.")] = None,
    pack: Annotated[list[str] | None, typer.Option(help="A pack to read every file with, or your own TOML.")] = None,
    failures: Annotated[int, typer.Option(min=1, help="Logons: earlier failures that make a burst.")] = 5,
    window: Annotated[int, typer.Option(min=1, help="Logons: the seconds in which they count.")] = 300,
    destinations: Annotated[int, typer.Option(min=1, help="Logons: machines that one account failed at.")] = 3,
    quorum: Annotated[int | None, typer.Option(min=1, help="Votes: in place of each record's own.")] = None,
    policy: Annotated[str | None, typer.Option(help="Logons or votes: your own policy, put to the model.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="Connections: normal traffic, or a saved baseline.")] = None,
    budget: Annotated[float, typer.Option(min=0, max=0.5, help="The share of false alarms on such traffic.")] = 0.01,
    save_baseline: Annotated[Path | None, typer.Option(help="Save --baseline's scores here.")] = None,
    ray: RayOption = None,
    model: ModelOption = "nano",
    base: BaseOption = None,
    precision: PrecisionOption = None,
    device: DeviceOption = "auto",
    temperature: TemperatureOption = None,
    escalate_to: EscalateOption = None,
    escalate_below: EscalateBelowOption = 0.8,
) -> None:
    """Scan logs and tool results. The exit status is 0 if all is clean, 1 with findings and 2 after an error."""
    from secjev.packs.logons import Thresholds
    from secjev.scan import on_ray, run
    from secjev.scan.settings import Settings, with_packs
    from secjev.scan.sources import STDIN, find_streams

    options = model_options(context)
    thresholds = Thresholds(failures, window, destinations)
    settings = Settings(options, policy=policy, thresholds=thresholds, quorum=quorum, keep_ok=keep_ok, follow=follow)
    streams, passed = find_streams(files or [STDIN])
    read = streams + (find_streams([baseline])[0] if baseline else [])
    _check_outputs([out, report, save_baseline], [path for stream in read for path in stream])
    settings = _with_baseline(with_packs(settings, pack or []), baseline, budget, save_baseline)
    if not files and save_baseline:
        say("Nothing was scanned: name files for that, or - for stdin")
        return
    if not files and sys.stdin.isatty():
        raise SecjevError("name the files or folders to scan, or pipe a log in")
    if policy is not None and not policy.strip():
        raise SecjevError("--policy is empty")
    if follow and out:
        raise SecjevError("--out is written when a scan ends: with --follow, redirect the output instead")
    if passed:
        say(f"Passed over as hidden, special or documentation: {', '.join(map(str, passed))}")
    kind = kind or (_BY_SUFFIX.get(out.suffix.lower(), "jsonl") if out else "jsonl" if wants_json(as_json) else None)
    gc.freeze()  # else every module would be searched for garbage again and again
    gc.set_threshold(50_000)
    batches = on_ray.scan_on_ray(ray, streams, settings) if ray else run.scan(streams, settings)
    raise typer.Exit(_write(batches, settings, kind, out, report))


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise SecjevError(f"{path} is read or written already by this scan: write outside the scanned folders")
        if path.is_dir() or path.suffix.lower() == ".gz":
            raise SecjevError(f"can't write {path}: name a file, and one that isn't compressed")
        taken.add(path.resolve())


def _with_baseline(settings: "Settings", path: Path | None, budget: float, save: Path | None) -> "Settings":
    from secjev.scan.run import read_baseline

    if path is None:
        if save:
            raise SecjevError("--save-baseline needs --baseline, a sample of normal connections")
        return settings
    baseline = read_baseline(path, settings)
    if save:
        baseline.save(save)
        say(f"Saved {save}")
    if budget * (baseline.size + 1) < 1:
        say(f"The baseline has only {baseline.size:,} connections: too few to hold false alarms to {budget:.2%}")
    return replace(settings, limits=baseline.limits(budget))


def _write(
    batches: Iterator["Batch"], settings: "Settings", kind: _Format | None, out: Path | None, report: Path | None
) -> int:
    """Files are replaced at the end, and only by a scan that judged something or met no error."""
    from secjev.scan import view, writers
    from secjev.scan.report import html_report
    from secjev.scan.summary import Summary

    for_people = kind is None or bool(out and sys.stdout.isatty())
    summary = Summary(grouped=for_people or kind == "html" or bool(report))
    with ExitStack() as stack:
        page, path = (target and stack.enter_context(replaced_file(target)) for target in (report, out))
        file = stack.enter_context(path.open("w", encoding="utf-8")) if path else sys.stdout
        write: Writer | None = None if kind is None or kind == "html" else writers.writer(kind, file)
        if kind is None and (settings.follow or settings.keep_ok):
            write = view.print_findings
        _drain(batches, summary, write, settings.follow, shown=not (write and file.isatty()))
        if summary.errors and not summary.judged:
            raise typer.Exit(summary.status)
        if kind == "html":
            file.write(html_report(summary))
        if page:
            page.write_text(html_report(summary), encoding="utf-8")
        file.flush()
    if for_people:
        view.print_groups(summary)
    say(str(summary))
    return summary.status


def _drain(batches: Iterator["Batch"], summary: "Summary", write: "Writer | None", follow: bool, shown: bool) -> None:
    with progress_bar("Scanning", None, shown=shown and not follow, transient=True) as advance:
        try:
            for batch in batches:
                summary.add(batch)
                for message in (*batch.notes, *(f"secjev: {error}" for error in batch.errors)):
                    say(message)
                if write and batch.findings:
                    write(batch.findings)
                if follow:
                    sys.stdout.flush()
                else:
                    advance("records", batch.judged)
        except KeyboardInterrupt:
            if not follow:  # there it is the usual end
                raise
