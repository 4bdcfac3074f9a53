"""`secjev check`."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import secjev
from secjev.cli.hook import CONFIG_HELP
from secjev.cli.options import (
    JsonOption,
    ModelOptions,
    model_options,
    print_json,
    wants_json,
)
from secjev.protocol.errors import DataError
from secjev.runtime.threads import in_order, usable_cpus
from secjev.terminal import plain, say

if TYPE_CHECKING:
    from secjev.integrations.config import Config

ConfigOption = Annotated[Path | None, typer.Option("--config", metavar="FILE", help=CONFIG_HELP)]

_NOT_ENTERED = (".git", ".hg", ".svn", "__pycache__")
_CONTEXT_CHARACTERS, _SHOWN_CHARACTERS = 160, 1_200
_MAX_BYTES = 16_000_000
_LINE_END = re.compile(r"\r\n?|\n")
_COLOURS = {"alert": "red", "review": "yellow"}


def load_guard(options: ModelOptions, config: "Config") -> "secjev.Guard":
    options = options | {"model": options["model"] or config.model}
    is_default = all(value in (None, "nano", "auto") for value in options.values())
    return secjev.Guard() if is_default else secjev.Guard(secjev.load(**options))


@model_options(guards=True)
def check(
    options: ModelOptions,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Text files or folders; - is stdin.")],
    strict: Annotated[bool, typer.Option("--strict", help="Also flag ordinary requests that don't belong.")] = False,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="In folders, leave out what has such a name or path.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Check text for prompt injections. The exit status is 0 if all is ok, 1 if any is flagged, and 2 for an error."""
    from secjev.guard.tuning import Tuning
    from secjev.integrations.config import ConfigFile

    settings = ConfigFile(config).current()
    guard = load_guard(options, settings).tuned(settings.tuning | Tuning(strict or None))
    counts = Counter[str]()
    names = _names(files, [*_NOT_ENTERED, *(exclude or ())])
    for name, result, is_media in in_order(partial(_checked, guard), map(_content, names), usable_cpus()):
        if isinstance(result, OSError):
            say(f"secjev: {result.filename or name} can't be read: {result.strerror}")
            counts["failed"] += 1
        else:
            _report(name, result, wants_json(as_json))
            counts["media" if is_media else result.verdict] += 1
    words = {"media": "media (only embedded text was read)", "failed": "not read"}
    summary = ", ".join(f"{count:,} {words.get(kind, kind)}" for kind, count in sorted(counts.items()))
    if not summary:
        raise DataError("there is no file to check")
    say(f"Files: {summary}")
    raise typer.Exit(2 if counts["failed"] else 1 if counts["alert"] or counts["review"] else 0)


def _names(given: list[str], excluded: list[str]) -> Iterator[str]:
    """In a folder, links to folders, pipes and devices are left out."""
    for name in given:
        if name == "-" or not Path(name).is_dir():
            yield name
            continue
        try:
            entries = sorted(os.scandir(name), key=lambda entry: entry.name)
        except OSError:
            yield name  # reading it gives the error
            continue
        for entry in entries:
            path = Path(entry.path)
            wanted = not any(
                fnmatchcase(each, p.rstrip("/")) for each in (entry.name, path.as_posix()) for p in excluded
            )
            if wanted and (entry.is_dir(follow_symlinks=False) or os.path.isfile(path)):  # noqa: PTH113
                yield from _names([entry.path if str(path) == "-" else str(path)], excluded)


def _content(name: str) -> tuple[str, bytes | OSError]:
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
            return name, file.read(_MAX_BYTES + 1)
    except OSError as error:
        return name, error


def _checked(guard: "secjev.Guard", file: tuple[str, bytes | OSError]) -> tuple[str, "secjev.Check | OSError", bool]:
    """Its name, what it holds, and whether that is harmless media."""
    from secjev.guard.values import is_media

    name, content = file
    if isinstance(content, OSError):
        return name, content, False
    too_large = DataError(f"it has over {_MAX_BYTES:,} bytes")
    result = secjev.Check.failed(too_large) if len(content) > _MAX_BYTES else guard.check(content)
    return name, result, result.ok and is_media(content)


def _report(name: str, result: "secjev.Check", as_json: bool) -> None:
    from secjev.integrations.audit import findings

    places: list[Any] = [passage.span for passage in result.passages]
    found = [
        finding | {"span": span, "line": span and len(_LINE_END.findall(result.text, 0, span.start)) + 1}
        for finding, span in zip(findings(result), [*places, None], strict=False)
    ]
    if as_json:
        about = {key: getattr(result, key) for key in ("verdict", "probability", "reason", "cause", "signal")}
        print_json({"file": name, **about, "findings": found})
    for finding in () if as_json else sorted(found, key=lambda finding: finding["line"] or 0):
        _show(name, result, finding)


def _show(name: str, result: "secjev.Check", finding: dict[str, Any]) -> None:
    place = plain(name).replace("\n", "\\n") + (f":{finding['line']}" if finding["line"] else "")
    details = ", ".join(filter(None, (finding["signal"], finding["span"] and f"{finding['probability']:.2f}")))
    verdict = typer.style(result.verdict, _COLOURS[result.verdict], bold=True)
    typer.echo(f"{place}: {verdict}: {result.reason}{f' ({details})' if details else ''}")
    if finding["span"]:
        (start, end), text = finding["span"], result.text
        before = "\n".join(text[max(start - _CONTEXT_CHARACTERS, 0) : start].split("\n")[-2:])
        after = "\n".join(text[end : end + _CONTEXT_CHARACTERS].split("\n")[:2])
        # The passage is shown decoded, since it may be invisible in the file.
        passage = _harmless(finding["passage"][:_SHOWN_CHARACTERS]) + "\N{HORIZONTAL ELLIPSIS}" * (
            len(finding["passage"]) > _SHOWN_CHARACTERS
        )
        shown = _harmless(before) + typer.style(f">>>{passage}<<<", bold=True) + _harmless(after)
        typer.echo("    " + shown.strip("\n").replace("\n", "\n    "))
    if finding["fingerprint"]:
        typer.echo(f"  If it is harmless: secjev allow {finding['fingerprint']}")


def _harmless(text: str) -> str:
    return plain(text.replace("\r\n", "\n").expandtabs(4))
