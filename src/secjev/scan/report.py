"""A scan as one HTML file, with no script and nothing to fetch."""

import html
from collections import Counter

from secjev.pages import report_page
from secjev.scan.finding import ALERT, REVIEW, shown_time
from secjev.scan.summary import Group, Summary
from secjev.terminal import plain

_BARS, _WIDTH, _HEIGHT = 120, 960, 70
_OPEN_GROUPS, _MOST_GROUPS = 5, 1_000


def _text(value: object) -> str:
    return html.escape(plain(str(value)))


def html_report(summary: Summary) -> str:
    groups = summary.groups
    totals = {
        "alerts": summary.verdicts[ALERT],
        "to review": summary.verdicts[REVIEW],
        "records judged": summary.judged,
    }
    totals |= {"skipped as irrelevant": summary.skipped, "damaged": summary.damaged}
    parts = ['<div class="headlines">', *(f"<div><b>{n:,}</b>{name}</div>" for name, n in totals.items()), "</div>"]
    if summary.errors:
        parts += ["<h2>Not scanned in full</h2><ul>", *(f"<li>{_text(e)}</li>" for e in summary.errors), "</ul>"]
    if groups:
        parts += ["<h2>Timeline</h2>", *(_timeline(*key, counts) for key, counts in summary.timelines.items())]
        parts += ["<h2>Findings, worst first</h2>"]
        parts += [_group(group, rank < _OPEN_GROUPS) for rank, group in enumerate(groups[:_MOST_GROUPS])]
    more = f"{len(groups) - _MOST_GROUPS:,} more groups are not shown. " if len(groups) > _MOST_GROUPS else ""
    footer = f"{more}Each group shows its three worst findings; JSON Lines and CSV output list them all. Times are UTC."
    return report_page("secjev scan", "\n".join([*parts, f"<footer>{footer}</footer>"]))


def _timeline(file: str, timed: bool, counts: Counter[tuple[int, str]]) -> str:
    first, last = min(counts)[0], max(counts)[0]
    step = max((last - first + 1) / _BARS, 60 if timed else 1)
    bars = Counter[tuple[int, str]]()
    for (place, verdict), count in counts.items():
        bars[int((place - first) / step), verdict] += count
    tallest = max(bars[bar, ALERT] + bars[bar, REVIEW] for bar, _ in bars)
    used = max(bars)[0] + 1

    def label(place: float) -> str:
        return shown_time(place) if timed else f"line {place:,.0f}"

    shapes, width = [], _WIDTH / used
    for bar in sorted({bar for bar, _ in bars}):
        top = float(_HEIGHT)
        for verdict in (verdict for verdict in (ALERT, REVIEW) if bars[bar, verdict]):
            top -= (height := max(2, (_HEIGHT - 4) * bars[bar, verdict] / tallest))
            box = f'x="{bar * width:.1f}" y="{top:.1f}" width="{width - 1:.1f}" height="{height:.1f}"'
            tip = f"{label(first + bar * step)}: {bars[bar, verdict]:,} {verdict}"
            shapes.append(f'<rect class="{verdict}" {box}><title>{tip}</title></rect>')
    return (
        f'<figure class="timeline"><figcaption>{_text(file)}: up to {tallest:,} findings a bar</figcaption>'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img">{"".join(shapes)}</svg>'
        f"<div><span>{label(first)}</span><span>{label(last)}</span></div></figure>"
    )


def _group(group: Group, is_open: bool) -> str:
    items = (
        f"<li>{_text(each.evidence)} <small>{_text(each.file)}:{each.line}, by {each.decided_by}</small></li>"
        for each in group.worst
    )
    return (
        f'<details{" open" * is_open}><summary><span class="verdict {group.verdict}">{group.verdict}</span> '
        f"<b>{_text(group.subject)}</b> <small>{group.caption}</small></summary>"
        f"<ul>{''.join(items)}</ul></details>"
    )
