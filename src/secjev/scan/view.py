"""Findings on a terminal."""

from collections.abc import Sequence
from functools import cache

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from secjev.scan.finding import ALERT, OK, REVIEW, Finding
from secjev.scan.summary import Summary
from secjev.terminal import plain

_STYLES = {ALERT: "bold red", REVIEW: "bold yellow", OK: "green"}
_MOST_GROUPS = 40
_console = cache(Console)


def _text(*parts: tuple[str, str]) -> Text:
    """A log's text is never markup or a terminal code, and can't start a line of its own."""
    return Text(" ").join(Text(plain(text).replace("\n", "\\n"), style) for text, style in parts if text)


def _verdict(verdict: str) -> tuple[str, str]:
    return f"{verdict.upper():6}", _STYLES[verdict]


def _evidence(finding: Finding) -> tuple[tuple[str, str], ...]:
    return (finding.evidence, ""), (f"{finding.file}:{finding.line}", "dim")


def print_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        _console().print(
            _text(_verdict(finding.verdict), (finding.subject, "bold"), *_evidence(finding)), soft_wrap=True
        )


def print_groups(summary: Summary) -> None:
    console, groups = _console(), summary.groups
    for group in groups[:_MOST_GROUPS]:
        console.print(_text(_verdict(group.verdict), (group.subject, "bold"), (group.caption, "")))
        for finding in group.worst:
            console.print(Padding(_text(*_evidence(finding)), (0, 0, 0, 7), expand=False))
    if len(groups) > _MOST_GROUPS:
        console.print(f"{len(groups) - _MOST_GROUPS:,} more groups: --report FILE.html or --json shows them.")
