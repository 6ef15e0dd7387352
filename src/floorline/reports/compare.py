"""A comparison as tables: the differences, then the cases that changed."""

from floorline.gates.paired import p_figure
from floorline.model.comparison import Comparison, Delta
from floorline.model.floors import OVERALL
from floorline.model.report import Report
from floorline.model.text import figure
from floorline.reports.outline import as_text
from floorline.reports.sections import Section

_MOST_ROWS = 200
_CELL = 60
_HEADER = ("slice", "metric", "n", "A", "B", "B - A", "95% interval", "p", "adjusted", "B is")


def sections(report: Report) -> list[Section]:
    if not report.deltas or report.comparison is None:
        return []
    comparison = report.comparison
    return [
        _differences(report.deltas, comparison),
        *_changed(comparison, "broken", comparison.broken),
        *_changed(comparison, "fixed", comparison.fixed),
    ]


def _differences(deltas: dict[str, dict[str, Delta]], comparison: Comparison) -> Section:
    """A table that has to be cut keeps the overall rows, then those that are beyond chance."""
    found = [(slice, name, delta) for slice, row in deltas.items() for name, delta in row.items()]
    lines = [f"A is {comparison.a}; B is {comparison.b}."]
    if len(found) > _MOST_ROWS:
        found.sort(key=lambda row: (row[0] != OVERALL, row[2].outcome is None))
        lines.append(f"{len(found) - _MOST_ROWS:,} more rows are in --format json.")
    rows = [(slice, name, *_cells(delta)) for slice, name, delta in found[:_MOST_ROWS]]
    return Section("Differences", _HEADER, rows, lines)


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
