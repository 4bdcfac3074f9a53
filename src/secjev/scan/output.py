"""Where a scan's results go."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from secjev.files import replaced_file
from secjev.scan import report, view
from secjev.scan.batch import Batch
from secjev.scan.settings import Settings
from secjev.scan.summary import Summary
from secjev.scan.writers import Writer, writer
from secjev.terminal import progress_bar, say


@dataclass(frozen=True)
class Output:
    kind: str | None  # jsonl, csv, ocsf or html; None for a terminal
    incidents: bool = False  # in JSON Lines or CSV, in place of findings
    out: Path | None = None
    report: Path | None = None

    @property
    def lists_findings(self) -> bool:
        return self.kind in ("jsonl", "csv") and not self.incidents

    def write(self, batches: Iterator[Batch], settings: Settings) -> int:
        """The exit status. Files are replaced at the end, and only by a scan that judged something or met no error."""
        summary = Summary(settings.follow)
        with ExitStack() as stack:
            page, path = (target and stack.enter_context(replaced_file(target)) for target in (self.report, self.out))
            file = stack.enter_context(path.open("w", encoding="utf-8")) if path else sys.stdout
            if self.kind and isinstance(file, io.TextIOWrapper):
                file.reconfigure(encoding="utf-8")  # a pipe's is the locale's, which may lack a name's letters
            on_findings, on_incidents = self._writers(file, settings)
            shown = not (on_findings and file.isatty()) and not settings.follow
            _drain(batches, summary, on_findings, on_incidents if settings.follow else None, shown, settings.follow)
            if summary.is_empty:
                say("secjev: there are no records to scan")
            if summary.is_empty or (summary.errors and not summary.judged):
                raise SystemExit(summary.status)
            incidents = summary.incidents()
            worst = list(islice(incidents, report.MOST_INCIDENTS))
            if self.kind and on_incidents and not settings.follow:
                on_incidents(chain(worst, incidents))
            if self.kind == "html":
                file.write(report.html_report(summary, worst))
            if page:
                page.write_text(report.html_report(summary, worst), encoding="utf-8")
            file.flush()
        if not settings.follow and (self.kind is None or (self.out and sys.stdout.isatty())):
            view.print_incidents(worst[: view.MOST_INCIDENTS], summary.severities.total() - view.MOST_INCIDENTS)
        for line in (*summary.assumptions, str(summary)):
            say(line)
        return summary.status

    def _writers(self, file: TextIO, settings: Settings) -> tuple[Writer | None, Writer | None]:
        """For findings and for incidents."""
        if self.kind is None:
            return view.print_findings if settings.keep_ok else None, view.print_incidents
        if self.kind == "html":
            return None, None
        write = writer(self.kind, file, incidents=not self.lists_findings)
        return (write, None) if self.lists_findings else (None, write)


def _drain(
    batches: Iterator[Batch],
    summary: Summary,
    on_findings: Writer | None,
    on_news: Writer | None,
    shown: bool,
    follow: bool,
) -> None:
    with progress_bar("Scanning", None, shown=shown, transient=True) as advance:
        try:
            for batch in batches:
                news = summary.add(batch)
                for message in (*batch.notes, *(f"secjev: {error}" for error in batch.errors)):
                    say(message)
                if on_findings and batch.findings:
                    on_findings(batch.findings)
                if on_news and news:
                    on_news(news)
                if follow:
                    sys.stdout.flush()
                elif batch.judged:
                    advance("records", batch.judged)
        except KeyboardInterrupt:
            if not follow:  # there it is the usual end
                raise
            summary.was_stopped = True
