"""Incidents and findings on a terminal."""

from collections.abc import Iterable
from functools import cache

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from secjev.scan.finding import ALERT, OK, REVIEW, Finding, counted
from secjev.scan.incident import CRITICAL, HIGH, LOW, MEDIUM, Incident
from secjev.terminal import plain

MOST_INCIDENTS = 40

_STYLES = {ALERT: "bold red", REVIEW: "bold yellow", OK: "green"}
_STYLES |= {CRITICAL: "bold white on red", HIGH: "bold red", MEDIUM: "bold yellow", LOW: "cyan"}
_INDENT = len(CRITICAL) + 1
_console = cache(Console)


def _text(*parts: tuple[str, str]) -> Text:
    """A log's text is never markup or a terminal code, and can't start a line of its own."""
    return Text(" ").join(Text(plain(text).replace("\n", "\\n"), style) for text, style in parts if text)


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        verdict, place = (f"{finding.verdict.upper():6}", _STYLES[finding.verdict]), f"{finding.file}:{finding.line}"
        line = _text(verdict, (finding.subject, "bold"), (finding.evidence, ""), (place, "dim"))
        _console().print(line, soft_wrap=True)


def print_incidents(incidents: Iterable[Incident], more: int = 0) -> None:
    console = _console()
    for incident in incidents:
        severity = f"{incident.severity.upper():{_INDENT - 1}}", _STYLES[incident.severity]
        console.print(_text(severity, (incident.kind.replace("_", " "), "bold"), (incident.period, "dim")))
        lines = [_text((incident.summary, "bold"))]
        ends = dict.fromkeys((incident.evidence[0], incident.evidence[-1]))
        lines += [_text((text, ""), (f"{file}:{line}", "dim")) for file, line, text in ends]
        console.print(Padding(Text("\n").join(lines), (0, 0, 0, _INDENT), expand=False))
    if more > 0:
        console.print(f"And {counted(more, 'lesser incident')}: --report FILE.html or --incidents --json shows them.")
