"""A comparison as tables: the differences, then the cases that changed."""

from floorline.gates.paired import p_figure
from floorline.model.comparison import Comparison, Contender, Delta
from floorline.model.floors import OVERALL
from floorline.model.report import Report
from floorline.model.text import figure
from floorline.reports.outline import as_text
from floorline.reports.sections import Section

_MOST_ROWS = 200
_CELL = 60


def sections(report: Report) -> list[Section]:
    if not report.deltas or report.comparison is None:
        return []
    comparison = report.comparison
    return [
        *([_sides(comparison.sides)] if comparison.sides else []),
        _differences(report.deltas, "B", comparison.a, comparison.b),
        *(_differences(c.deltas, c.side, comparison.a, c.label) for c in comparison.sides[2:]),
        *_changed(comparison, "broken", comparison.broken),
        *_changed(comparison, "fixed", comparison.fixed),
    ]


def _sides(sides: list[Contender]) -> Section:
    """Quality beside what it costs. A column that no side has a value for is left out."""
    columns = {
        "side": [f"{side.side} ({side.label})" for side in sides],
        "runs": [f"{side.runs:,}" for side in sides],
        **{name: [figure(side.metrics.get(name)) for side in sides] for name in sides[0].metrics},
        "cost a call": [_amount(side.cost, ".6f") for side in sides],
        "tokens a call": [_amount(side.tokens, ",.0f") for side in sides],
        "latency p95 (s)": [_amount(side.latency_p95, ".3f") for side in sides],
        "against A": ["", *map(_standing, sides[1:])],
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    return Section("Sides", list(shown), list(zip(*shown.values(), strict=True)))


def _amount(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _standing(side: Contender) -> str:
    outcomes = {delta.outcome for row in side.deltas.values() for delta in row.values()}
    if {"better", "worse"} <= outcomes:
        return "better and worse"
    return next(filter(None, outcomes), "within chance")


def _differences(deltas: dict[str, dict[str, Delta]], side: str, a: str, b: str) -> Section:
    """A table that has to be cut keeps the overall rows, then those that are beyond chance."""
    found = [(slice, name, delta) for slice, row in deltas.items() for name, delta in row.items()]
    lines = [f"A is {a}; {side} is {b}."]
    if len(found) > _MOST_ROWS:
        found.sort(key=lambda row: (row[0] != OVERALL, row[2].outcome is None))
        lines.append(f"{len(found) - _MOST_ROWS:,} more rows are in --format json.")
    rows = [(slice, name, *_cells(delta)) for slice, name, delta in found[:_MOST_ROWS]]
    values = ("A", side, f"{side} - A")
    header = ("slice", "metric", "n", *values, "95% interval", "p", "adjusted", f"{side} is")
    return Section("Differences" if side == "B" else f"Differences for {side}", header, rows, lines)


def _cells(delta: Delta) -> tuple[str, ...]:
    bounds = "" if delta.low is None else f"{_signed(delta.low)} to {_signed(delta.high)}"
    return (
        f"{delta.n:,}",
        figure(delta.a),
        figure(delta.b),
        _signed(delta.delta),
        bounds,
        *("" if p is None else p_figure(p) for p in (delta.p, delta.p_adjusted)),
        delta.outcome or "",
    )


def _signed(value: float | None) -> str:
    return "" if value is None else f"{value:+.4f}"


def _changed(comparison: Comparison, change: str, ids: list[str]) -> list[Section]:
    rows = [
        [as_text(cell, _CELL) for cell in (case.id, case.expected, case.a, case.b)]
        for case in comparison.examples
        if case.change == change
    ]
    rest = len(ids) - len(rows)
    lines = [f"{rest:,} more are in --format json."] if rest else []
    title = f"{change.capitalize()} by B ({len(ids):,})"
    return (
        [Section(title, ("case", "expected", "A", "B"), rows, lines, is_of_cases=True)]
        if ids
        else []
    )
