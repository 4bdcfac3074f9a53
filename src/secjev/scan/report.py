"""A scan as one HTML file, with no script and nothing to fetch."""

import html
from collections.abc import Iterable, Sequence

from secjev.pages import report_page
from secjev.scan.finding import counted, is_date, shown_time
from secjev.scan.incident import CRITICAL, HIGH, LOW, MEDIUM, SEVERITIES, Incident, listed
from secjev.scan.summary import CLEAN, Summary
from secjev.terminal import plain

MOST_INCIDENTS = 1_000

_OPEN, _DRAWN, _NAMES = 5, 30, 25
_WIDTH, _ROW = 960, 8
_LEGEND = {
    CRITICAL: "An attack appears to have succeeded.",
    HIGH: "A large attack, one from your own network, or an alert of the model or of an intrusion detection system.",
    MEDIUM: "An attack, with no sign that it succeeded.",
    LOW: "Worth a look: a weak sign, or lines that were not understood.",
}


def _text(value: object) -> str:
    return html.escape(plain(str(value)))


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"


def _badge(severity: str) -> str:
    return f'<span class="verdict {severity}">{severity}</span>'


def html_report(summary: Summary, incidents: Sequence[Incident]) -> str:
    """`incidents` are the worst, in order."""
    succeeded = [incident for incident in incidents if incident.succeeded]
    others = incidents[len(succeeded) :]
    parts = ["<h2>What succeeded</h2>", *(_incident(incident, True) for incident in succeeded)]
    if not succeeded:
        unread = summary.errors or summary.damaged or any(incident.kind == "unrecognised" for incident in incidents)
        parts.append(f"<p>No attack appears to have succeeded{' in what could be read' * bool(unread)}.</p>")
    totals = {severity: summary.severities[severity] for severity in reversed(SEVERITIES)}
    totals |= {"records judged": summary.judged, "skipped as irrelevant": summary.skipped, "damaged": summary.damaged}
    parts += ['<div class="headlines">', *(f"<div><b>{n:,}</b>{name}</div>" for name, n in totals.items()), "</div>"]
    for title, notes in (("Not scanned in full", summary.errors), ("Assumed", summary.assumptions)):
        parts += [f"<h2>{title}</h2>", _list(map(_text, notes))] * bool(notes)
    parts += _timeline([incident for incident in incidents if is_date(incident.first)][:_DRAWN])
    if others:
        parts += [
            "<h2>Other incidents, worst first</h2>",
            *(_incident(each, n < _OPEN) for n, each in enumerate(others)),
        ]
    elif summary.status == CLEAN:
        parts.append("<p>There are no incidents.</p>")
    if (more := summary.severities.total() - len(incidents)) > 0:
        parts.append(f"<p>And {counted(more, 'lesser incident')}, which <code>--incidents</code> lists.</p>")
    parts += ["<h2>Files</h2>", _files(summary), "<h2>Legend</h2>"]
    parts += [_list(f"{_badge(severity)} {meaning}" for severity, meaning in _LEGEND.items())]
    return report_page("secjev scan", "\n".join([*parts, "<footer>Times are UTC.</footer>"]))


def _timeline(incidents: Sequence[Incident]) -> list[str]:
    if not incidents:
        return []
    spans = [(incident.first or 0, incident.last or 0) for incident in incidents]
    start, end = min(first for first, _ in spans), max(last for _, last in spans)
    scale, bars = (_WIDTH - 4) / max(end - start, 1), []
    for row, (incident, (first, last)) in enumerate(zip(incidents, spans, strict=True)):
        box = f'x="{(first - start) * scale:.1f}" y="{row * _ROW}" width="{4 + (last - first) * scale:.1f}"'
        tip = f"<title>{_text(incident.summary)}, {incident.period}</title>"
        bars.append(f'<rect class="{incident.severity}" {box} height="{_ROW - 2}">{tip}</rect>')
    return [
        '<h2>Timeline</h2><figure class="timeline">',
        f"<figcaption>One row for each of the worst {counted(len(bars), 'incident')}</figcaption>",
        f'<svg viewBox="0 0 {_WIDTH} {len(bars) * _ROW}" role="img">{"".join(bars)}</svg>',
        f"<div><span>{shown_time(start)}</span><span>{shown_time(end)}</span></div></figure>",
    ]


def _incident(incident: Incident, is_open: bool) -> str:
    lists = {"Sources": incident.sources, "Accounts": incident.accounts, "Targets": incident.targets}
    items = [f"{title}: {_text(listed(names, _NAMES))}" for title, names in lists.items() if len(names) > 3]
    items += [f"{_text(text)} <small>{_text(file)}:{line}</small>" for file, line, text in incident.evidence]
    caption = ", ".join(filter(None, (incident.kind.replace("_", " "), incident.period)))
    return (
        f"<details{' open' * is_open}><summary>{_badge(incident.severity)} <b>{_text(incident.summary)}</b> "
        f"<small>{caption}</small></summary>{_list(items)}</details>"
    )


def _files(summary: Summary) -> str:
    header = "".join(f"<th>{title}</th>" for title in ("file", "read as", "used", "skipped", "damaged"))
    rows = (
        f"<tr><td>{_text(each.file)}</td><td>{_text(each.outcome)}</td>"
        f"<td>{each.used:,}</td><td>{each.skipped:,}</td><td>{each.damaged:,}</td></tr>"
        for each in summary.files.values()
    )
    return f'<div class="wide"><table><tr>{header}</tr>{"".join(rows)}</table></div>'
