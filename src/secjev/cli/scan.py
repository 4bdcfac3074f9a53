"""`secjev scan`."""

import gc
import signal
import sys
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from secjev.cli.options import (
    JsonOption,
    ModelOptions,
    RayOption,
    model_options,
    wants_json,
)
from secjev.files import STDIN
from secjev.protocol.errors import SecjevError
from secjev.terminal import say

if TYPE_CHECKING:
    from secjev.scan.settings import Settings

_Format = Literal["jsonl", "csv", "ocsf", "html"]
_BY_SUFFIX: dict[str, _Format] = {".csv": "csv", ".html": "html", ".htm": "html", ".ocsf": "ocsf"}


@model_options()
def scan(
    options: ModelOptions,
    files: Annotated[list[Path] | None, typer.Argument(help="Files and folders. Without any, or -, stdin.")] = None,
    keep_ok: Annotated[bool, typer.Option("--all", help="Print the records that are ok too.")] = False,
    incidents: Annotated[bool, typer.Option("--incidents", help="JSON Lines or CSV: one line an incident.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new lines, until Ctrl-C.")] = False,
    as_json: JsonOption = False,
    kind: Annotated[_Format | None, typer.Option("--format", help="[default: by --out's ending, or jsonl]")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Write the results to this file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML report.")] = None,
    pack: Annotated[list[str] | None, typer.Option(help="A pack to read every file with, or your own TOML.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of times that name none. [default: UTC]")
    ] = None,
    year: Annotated[
        int | None, typer.Option(min=1990, max=2100, help="Of each log's first line, if it has none.")
    ] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, typer.Option(help="Of dates such as 01/02/2026.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Report from then on: a time, or 24h, 7d.")] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="NETWORK", help="An address or network to trust.")] = None,
    failures: Annotated[int, typer.Option(min=1, help="Logons: earlier failures that make a burst.")] = 5,
    window: Annotated[int, typer.Option(min=1, help="Logons: the seconds in which they count.")] = 300,
    destinations: Annotated[int, typer.Option(min=1, help="Logons: machines that one account failed at.")] = 3,
    quorum: Annotated[int | None, typer.Option(min=1, help="Votes: in place of each record's own.")] = None,
    policy: Annotated[str | None, typer.Option(help="Logons or votes: your own policy, put to the model.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="Connections: normal traffic, or a saved baseline.")] = None,
    budget: Annotated[float, typer.Option(min=0, max=0.5, help="The share of false alarms on such traffic.")] = 0.01,
    save_baseline: Annotated[Path | None, typer.Option(help="Save --baseline's scores here.")] = None,
    ray: RayOption = None,
) -> None:
    """Scan logs and tool results. The exit status is 0 if all is clean, 1 with incidents and 2 after an error."""
    from secjev.packs.logons import Thresholds
    from secjev.scan import on_ray, run
    from secjev.scan.batch import Batch, Scanned
    from secjev.scan.options import check_outputs, moment_of, networks_of, zone_of
    from secjev.scan.output import Output
    from secjev.scan.settings import Settings, with_packs
    from secjev.scan.sources import find_streams

    kind = kind or (_BY_SUFFIX.get(out.suffix.lower(), "jsonl") if out else "jsonl" if wants_json(as_json) else None)
    output = Output(kind, incidents, out, report)
    settings = Settings(
        options,
        policy=policy,
        thresholds=Thresholds(failures, window, destinations),
        quorum=quorum,
        keep_ok=keep_ok and (output.lists_findings or kind is None),
        wants_findings=output.lists_findings or keep_ok,
        follow=follow,
        zone=None if timezone is None else zone_of(timezone),
        year=year,
        day_first=date_order and date_order == "dmy",
        allow=networks_of(allow or []),
    )
    settings = replace(settings, since=None if since is None else moment_of(since, settings.calendar()))
    streams, passed = find_streams(files or [STDIN])
    read = [path for stream in streams + (find_streams([baseline])[0] if baseline else []) for path in stream]
    read += filter(Path.is_file, map(Path, [*(pack or []), options["model"]]))
    check_outputs([out, report, save_baseline], read)
    _interrupt(follow)
    settings = _with_baseline(with_packs(settings, pack or []), baseline, budget, save_baseline)
    if not files and save_baseline:
        say("Nothing was scanned: name files for that, or - for stdin")
        return
    if not files and sys.stdin.isatty():
        raise SecjevError("name the files or folders to scan, or pipe a log in")
    if policy is not None and not policy.strip():
        raise SecjevError("--policy is empty")
    if keep_ok and incidents:
        raise SecjevError("--all lists records and --incidents lists incidents: give one of them")
    if follow and out:
        raise SecjevError("--out is written when a scan ends: with --follow, redirect the output instead")
    if passed:
        say(f"Passed over as hidden, special or documentation: {', '.join(map(str, passed))}")
    gc.freeze()  # else every module would be searched for garbage again and again
    gc.set_threshold(50_000)
    batches = on_ray.scan_on_ray(ray, streams, settings) if ray else run.scan(streams, settings)
    unread = Batch(files=[Scanned(str(path), "passed over") for path in passed])
    raise typer.Exit(output.write(chain([unread], batches), settings))


def _interrupt(follow: bool) -> None:
    """Make a request to end unwind as Ctrl-C does, so that no draft of an output stays behind."""

    def stop(number: int, _: object) -> None:
        raise KeyboardInterrupt if follow else SystemExit(128 + number)

    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, stop)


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
