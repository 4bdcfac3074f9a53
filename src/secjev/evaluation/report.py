"""An evaluation as one HTML file, with no script and nothing to fetch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np

from secjev.evaluation.metrics import ERROR_BUDGETS, Metrics, Scores
from secjev.evaluation.outcomes import Outcome
from secjev.evaluation.tables import TITLES, shown, weakest_first
from secjev.pages import report_page

_HEADLINES = ("task_macro", "balanced", "ece", "confident_errors", "decidable_at_1", "familiar")
_BESIDE_PLOTS = ("questions", "balanced", "ece", "confident_errors")
_LEFT, _TOP, _WIDTH, _HEIGHT = 46, 10, 240, 190
_CURVE_POINTS = 120


class _Part(NamedTuple):
    """A task or a slice: a row of a table, and a section with plots."""

    anchor: str
    name: str
    metrics: Metrics
    outcomes: Sequence[Outcome]


def html_report(summary: Mapping[str, Any], outcomes: Sequence[Outcome]) -> str:
    overall = _Part("overall", "All tasks", summary["overall"], outcomes)
    tasks = _parts("task", summary["tasks"], outcomes, lambda outcome: [outcome.task])
    slices = _parts("slice", summary["slices"], outcomes, lambda outcome: outcome.slices)
    body = Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).substitute(
        headlines="".join(f"<div><b>{shown(m, overall.metrics[m])}</b>{TITLES[m]}</div>" for m in _HEADLINES),
        tasks=_table("Task", [*tasks, overall], without="task_macro"),
        slices=f"<h2>By slice, weakest first</h2>{_table('Slice', slices)}" if slices else "",
        plots="".join(map(_section, (overall, *tasks, *slices))),
    )
    return report_page(f"{summary['model']} on {summary['data']}", body)


def _parts(
    kind: str, named: Mapping[str, Metrics], outcomes: Sequence[Outcome], names_of: Callable[[Outcome], Iterable[str]]
) -> list[_Part]:
    own = defaultdict(list)
    for outcome in outcomes:
        for name in names_of(outcome):
            own[name].append(outcome)
    ranked = enumerate(weakest_first(named).items(), 1)
    return [_Part(f"{kind}-{rank}", name, metrics, own[name]) for rank, (name, metrics) in ranked]


def _table(kind: str, parts: Sequence[_Part], without: str = "") -> str:
    """The order's own metric comes first. One that no row defines is left out."""
    known = (name for name in TITLES if name != without and any(part.metrics[name] is not None for part in parts))
    columns = sorted(known, key=lambda name: name != "balanced")
    head = "".join(f'<th scope="col">{title}</th>' for title in (kind, *(TITLES[name] for name in columns)))
    body = "".join(
        f'<tr id="row-{part.anchor}"><td><a href="#{part.anchor}">{escape(part.name)}</a></td>'
        f"{''.join(f'<td>{shown(name, part.metrics[name])}</td>' for name in columns)}</tr>"
        for part in parts
    )
    return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _section(part: _Part) -> str:
    title = f'<h3>{escape(part.name)} <small><a href="#row-{part.anchor}">Back to the table</a></small></h3>'
    figures = " · ".join(f"{TITLES[name]}: {shown(name, part.metrics[name])}" for name in _BESIDE_PLOTS)
    return f'<section id="{part.anchor}">{title}<small>{figures}</small>{_plots(part.outcomes)}</section>'


def _plots(outcomes: Sequence[Outcome]) -> str:
    scores = Scores.of(outcomes)
    return f'<div class="plots">{_reliability(scores)}{_risk_coverage(scores)}</div>'


def _placing(top: float) -> Callable[[float, float], tuple[float, float]]:
    return lambda x, y: (round(_LEFT + x * _WIDTH, 1), round(_TOP + (1 - y / top) * _HEIGHT, 1))


def _line(kind: str, points: Iterable[tuple[float, float]]) -> str:
    return f'<polyline class="{kind}" points="{" ".join(f"{x},{y}" for x, y in points)}"/>'


def _reliability(scores: Scores) -> str:
    place, marks = _placing(1), []
    for count, confidence, right in scores.reliability().T:
        if count:
            x, y = place(confidence / count, right / count)
            tip = f"{count:,.0f} questions: {confidence / count:.1%} sure, {right / count:.1%} right"
            radius = 2 + 8 * (count / len(scores.right)) ** 0.5
            marks.append(f'<circle cx="{x}" cy="{y}" r="{radius:.1f}"><title>{tip}</title></circle>')
    caption = "Reliability. A calibrated model lies on the diagonal; a larger dot holds more questions."
    return _figure(caption, "confidence", "accuracy", 1, _line("guide", (place(0, 0), place(1, 1))) + "".join(marks))


def _risk_coverage(scores: Scores) -> str:
    coverage, risk = scores.risk_coverage()
    kept = np.unique(np.searchsorted(coverage, np.linspace(0, 1, _CURVE_POINTS + 1)[1:]))
    top = next(top for top in (0.06, 0.12, 0.2, 0.4, 1.0) if top >= risk[kept].max())
    place = _placing(top)
    budgets = "".join(_line("guide", (place(0, budget), place(1, budget))) for budget in ERROR_BUDGETS.values())
    curve = _line("curve", map(place, [0, *coverage[kept]], [risk[kept[0]], *risk[kept]]))
    caption = "Risk and coverage, taking the surest answers first. The dashed lines are error budgets of 1% and 5%."
    return _figure(caption, "share answered", "error rate", top, budgets + curve)


def _figure(caption: str, across: str, up: str, top: float, content: str) -> str:
    place, axes = _placing(top), []
    for share in (0, 0.25, 0.5, 0.75, 1):
        (x, y), (left, bottom) = place(share, share * top), place(0, 0)
        axes += [
            _line("grid", ((left, y), (left + _WIDTH, y))),
            f'<text x="{x}" y="{bottom + 15}" text-anchor="middle">{share:.0%}</text>',
            f'<text x="{left - 5}" y="{y + 3}" text-anchor="end">{100 * share * top:g}%</text>',
        ]
    axes += [
        f'<text x="{_LEFT + _WIDTH / 2}" y="{_TOP + _HEIGHT + 31}" text-anchor="middle">{across}</text>',
        f'<text transform="translate(9 {_TOP + _HEIGHT / 2}) rotate(-90)" text-anchor="middle">{up}</text>',
    ]
    svg = f'<svg viewBox="0 0 304 238" role="img" aria-label="{caption}">{"".join(axes)}{content}</svg>'
    return f"<figure>{svg}<figcaption>{caption}</figcaption></figure>"
