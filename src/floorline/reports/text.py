"""The report for a terminal or a log: the verdict, the tables, the findings, the cases."""

import shlex
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from floorline.errors import counted
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.grades import gold_of
from floorline.model.report import CaseResult, Grid, Measurement, Report, SuiteReport
from floorline.model.text import figure, log_line, visible
from floorline.reports import outline
from floorline.reports.outline import VERDICTS, as_text
from floorline.reports.sections import Section, sections

_MOST_CASES = 5
_MOST_FLIPPED = 3
_MOST_ROWS = 60
_MOST_LABELS = 8
_WIDTH = 160
_BOLD, _DIM, _RED, _GREEN, _YELLOW = "1", "2", "1;31", "1;32", "1;33"
_OF_VERDICT = {"pass": _GREEN, "regression": _RED, "cannot_judge": _YELLOW, "measured": _BOLD}
_OF_LEVEL = {"error": _RED, "warning": _YELLOW, "note": _DIM}
_HEADINGS = {
    "broken": "Passed in every baseline run, and now fail",
    "fixed": "Failed in every baseline run, and now pass",
    "flaky": "Flaky: pass in some runs only",
    "added": "Added since calibration, and fail",
    None: "Fail",
}


class Line(NamedTuple):
    text: str = ""
    style: str = ""


def render(report: Report, *, coloured: bool = False) -> str:
    """Every line is escaped as a whole, and only then coloured."""
    return "".join(
        f"\x1b[{style}m{log_line(text)}\x1b[0m\n" if coloured and style else f"{log_line(text)}\n"
        for text, style in _lines(report)
    )


def _lines(report: Report) -> Iterator[Line]:
    verdict, style = VERDICTS[report.verdict], _OF_VERDICT[report.verdict]
    said = outline.headline(report)
    said = said if report.verdict == "measured" and said else f"{verdict}. {said}".strip()
    yield Line(f"floorline {report.command}: {said}", style)
    for name, suite in report.suites.items():
        yield from _suite(name, suite, confusion=report.command in ("score", "run"))
    for section in (*map(outline.grid_section, _grids_to_show(report)), *sections(report)):
        yield from _section(section)
    yield from _findings(outline.joined(report.findings))
    for name, suite in report.suites.items():
        red = _red_slices(report, name)
        if red or suite.verdict == "cannot_judge" or report.command in ("score", "run"):
            yield from _cases(name, suite, red)
        else:
            yield from _flipped(name, suite, "broken")
        yield from _flipped(name, suite, "fixed")
    closing = [Line(f"Waived: {outline.waived(waiver)}", _YELLOW) for waiver in report.waivers]
    closing += map(Line, outline.scope(report))
    if report.verdict != "measured":
        closing.append(Line(f"{verdict} (exit {report.exit_code})", style))
    yield from [Line(), *closing] if closing else []


def _findings(findings: Sequence[Finding]) -> Iterator[Line]:
    """Consecutive findings with the same code and suite do not repeat a line."""
    for _, alike in groupby(findings, key=lambda finding: (finding.code, finding.suite)):
        said: set[str] = set()
        yield Line()
        for finding in alike:
            first, *rest = finding.lines()
            yield Line(first, _OF_LEVEL[finding.level])
            yield from (Line(line) for line in rest if line not in said)
            said.update(rest)


def _grids_to_show(report: Report) -> list[Grid]:
    """For a long grid, only the scenarios on which the arms differ."""
    grids = []
    for grid in report.grids:
        rows = {
            case: cells
            for case, cells in grid.rows.items()
            if len(grid.rows) <= 20
            or any(cell.expect_fail for cell in cells.values())
            or len({cell.passed * 2 > cell.trials for cell in cells.values()}) > 1
        }
        grids += [Grid(grid.suite, grid.arms, rows)] if rows else []
    return grids


def _suite(name: str, suite: SuiteReport, *, confusion: bool) -> Iterator[Line]:
    yield from (Line(), Line(name, _BOLD))
    yield from (Line(f"  {line}") for line in outline.changes(suite))
    yield from (Line(f"  {outline.provenance(suite)}"), Line(f"  {outline.health(suite)}"), Line())
    rows = [
        (slice, metric, measurement)
        for slice, metrics in suite.metrics.items()
        for metric, measurement in metrics.items()
    ]
    shown = [row for at, row in enumerate(rows) if at < _MOST_ROWS or row[2].holds is False]
    header = ["slice", "metric", "value", "95% interval", "n", "baseline", "limit", "catches", ""]
    table = _table(header, [[slice, metric, *_cells(m)] for slice, metric, m in shown])
    styles = [_DIM, *(_RED if measurement.holds is False else "" for _, _, measurement in shown)]
    yield from map(Line, table, styles)
    if len(shown) < len(rows):
        yield Line(f"  ... and {counted(len(rows) - len(shown), 'more row')}: see --format json")
    if any(measurement.catches for _, _, measurement in shown):
        rise = ", or rise under a ceiling," if any(m.lower_is_better for *_, m in shown) else ""
        yield Line(f"  catches: the smallest drop{rise} that the gate will reliably catch", _DIM)
    yield from (Line(f"  {line}") for line in outline.rule_catches(suite))
    if confusion and suite.confusion:
        yield from _confusion(suite.confusion)


def _cells(measurement: Measurement) -> list[str]:
    has_interval = measurement.low is not None and measurement.high is not None
    status = outline.status_text(measurement)
    return [
        outline.value_text(measurement),
        f"{figure(measurement.low)} to {figure(measurement.high)}" if has_interval else "",
        f"{measurement.n:,}",
        outline.baseline_text(measurement),
        outline.limit_text(measurement).replace("≥", ">=").replace("≤", "<="),
        _drop(measurement),
        {"missed": "MISSED", "not judged": ""}.get(status, status),
    ]


def _drop(measurement: Measurement) -> str:
    if measurement.catches is None:
        return ""
    if measurement.catches <= 2e-6:
        return "any rise" if measurement.lower_is_better else "any drop"
    return figure(measurement.catches)


def _confusion(matrix: dict[str, dict[str, int]]) -> Iterator[Line]:
    given = list(dict.fromkeys([*matrix, *(label for row in matrix.values() for label in row)]))
    if len(given) <= _MOST_LABELS:
        rows = [
            [gold, *(str(row.get(label, 0)) for label in given)] for gold, row in matrix.items()
        ]
        header, *body = _table(["gold \\ output", *given], rows)
        yield from (Line(), Line(header, _DIM), *map(Line, body))


def _section(section: Section) -> Iterator[Line]:
    yield from (Line(), Line(section.title, _BOLD))
    if section.rows:
        header, *body = _table(section.header, section.rows)
        yield from (Line(header, _DIM), *map(Line, body))
    yield from (Line(f"  {line}") for line in section.lines)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned columns, without those that are empty in every row."""
    columns = [
        [visible(cell) for cell in column]
        for column in zip(header or [""] * len(rows[0]), *rows, strict=True)
        if any(column[1:])
    ]
    widths = [min(60, max(map(_width, column))) for column in columns]
    return [
        "  "
        + "  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in zip(*columns, strict=True)
    ] or [""]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text
    )


def _red_slices(report: Report, suite: str) -> set[str]:
    codes = ("below-floor", "above-ceiling", "worse-than-base")
    return {f.slice for f in report.findings if f.suite == suite and f.slice and f.code in codes}


def _flipped(name: str, suite: SuiteReport, change: str) -> Iterator[Line]:
    """A few of the cases that broke or were fixed, with the old answer and the new."""
    cases = [case for case in suite.cases if case.change == change]
    if cases:
        yield from (Line(), Line(f"{name}: {_HEADINGS[change]} ({len(cases):,})", _BOLD))
    for case in cases[:_MOST_FLIPPED]:
        yield from _case(case)
    if len(cases) > _MOST_FLIPPED:
        yield Line(f"  ... and {len(cases) - _MOST_FLIPPED:,} more, in .floorline/report.json")


def _cases(name: str, suite: SuiteReport, red: set[str]) -> Iterator[Line]:
    """The cases that explain the verdict: those with no score, or those in a failing slice."""
    failing = [case for case in suite.cases if not case.passed]
    if suite.verdict == "cannot_judge":
        failing = [case for case in failing if case.state != "scored"]
    elif suite.verdict == "regression" and OVERALL not in red:
        failing = [case for case in failing if red.intersection(case.slices)]
    if red and any(case.change == "broken" for case in failing):
        failing = [case for case in failing if case.change]
    if len(suite.cases) == 1 and suite.verdict == "measured":
        failing = suite.cases
    groups: dict[str, list[CaseResult]] = {}
    for case in failing:
        groups.setdefault(_heading(case), []).append(case)
    room = _MOST_CASES
    for heading, cases in groups.items():
        more = "at least " if suite.cases_left_out and not suite.cases[-1].passed else ""
        yield from (Line(), Line(f"{name}: {heading} ({more}{len(cases):,})", _BOLD))
        shown, room = cases[: max(room, 2)], room - len(cases)
        for case in shown:
            yield from _case(case)
        if len(shown) < len(cases):
            yield Line(f"  ... and {len(cases) - len(shown):,} more, in .floorline/report.json")
    if failing and suite.rerun and len(suite.cases) > 1:
        yield Line(f"  Run one again: {suite.rerun} {shlex.quote(failing[0].id)}")


def _heading(case: CaseResult) -> str:
    if case.state != "scored":
        return "Have no score"
    return "Pass" if case.passed else _HEADINGS.get(case.change, _HEADINGS[None])


def _case(case: CaseResult) -> Iterator[Line]:
    tags = [*case.slices[:4], *([] if case.state == "scored" else [case.state])]
    yield Line(f"  {as_text(case.id, _WIDTH)}" + (f"  [{', '.join(tags)}]" if tags else ""))
    facts = {
        "input": case.input if case.input != case.id else None,
        "gold": gold_of(case.expected, case.graders),
        "before": case.before if case.before != case.output else None,
        "output": case.output,
        "reason": case.reason or None,
    }
    for label, value in facts.items():
        if value is not None:
            most = _WIDTH * 3 if label == "reason" else _WIDTH
            yield Line(f"    {label:<7}{as_text(value, most) or '(empty)'}")
