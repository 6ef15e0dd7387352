"""A report in a notebook: as a page in a cell, and as pandas frames."""

import html
import importlib
import warnings
from collections.abc import Sequence
from typing import Any

import msgspec

from floorline.errors import UsageError, counted
from floorline.model.comparison import Delta
from floorline.model.report import CaseResult, Measurement, Report
from floorline.reports import text
from floorline.reports.html import render

MOST_CASES = 500
"""Of each suite in the page, which is saved in the notebook. Those that need attention lead."""


def as_html(report: Report) -> str:
    """In a frame of its own, so that the page and the notebook cannot reach each other."""
    suites = {
        name: msgspec.structs.replace(
            suite,
            cases=suite.cases[:MOST_CASES],
            cases_left_out=suite.cases_left_out + len(suite.cases[MOST_CASES:]),
        )
        for name, suite in report.suites.items()
    }
    shown = msgspec.structs.replace(
        report, suites=suites, paired_cases=report.paired_cases[:MOST_CASES]
    )
    return (
        '<iframe title="floorline report" sandbox="allow-scripts" width="100%" height="600" '
        f'style="border: 0; resize: vertical" srcdoc="{html.escape(render(shown, framed=True))}">'
        "</iframe>"
    )


def as_text(report: Report) -> str:
    return text.render(report).rstrip("\n")


def cases_frame(report: Report) -> Any:
    if left_out := sum(suite.cases_left_out for suite in report.suites.values()):
        said = f"the report leaves out {counted(left_out, 'case')}, which its metrics count"
        warnings.warn(said, stacklevel=3)
    rows = [((name,), case) for name, suite in report.suites.items() for case in suite.cases]
    return _frame(["suite"], CaseResult, rows)


def metrics_frame(report: Report) -> Any:
    rows = [
        ((name, slice, metric), measurement)
        for name, suite in report.suites.items()
        for slice, row in suite.metrics.items()
        for metric, measurement in row.items()
    ]
    return _frame(["suite", "slice", "metric"], Measurement, rows)


def deltas_frame(report: Report) -> Any:
    rows = [
        ((slice, metric), delta)
        for slice, row in (report.deltas or {}).items()
        for metric, delta in row.items()
    ]
    return _frame(["slice", "metric"], Delta, rows)


def _frame(
    keys: list[str], kind: type[msgspec.Struct], rows: Sequence[tuple[tuple[str, ...], Any]]
) -> Any:
    """A column for each key, and for each field as the JSON report names it."""
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise UsageError(
            "needs-pandas",
            "a frame needs pandas, which is not installed",
            remedy="Install it, or read `to_dict()`.",
        ) from None
    cells = [(*key, *msgspec.to_builtins(msgspec.structs.astuple(row))) for key, row in rows]
    return pandas.DataFrame(cells, columns=[*keys, *kind.__struct_encode_fields__])
