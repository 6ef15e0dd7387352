"""A proof as tables: the probes, then how close each limit is to being missed."""

from floorline.model.report import Report
from floorline.model.text import figure, limit_figure
from floorline.model.tool_results import Breach
from floorline.reports.sections import Section

_MOST_ROWS = 60
_RESULTS = {True: "ok", False: "FAILED", None: "not shown"}
_HEADER = ("slice", "metric", "limit", "worst", "cases", "can break", "from the baseline")


def sections(report: Report) -> list[Section]:
    found = []
    for name, proof in (report.proofs or {}).items():
        rows = [(probe.name, _RESULTS[probe.holds], probe.outcome) for probe in proof.probes]
        found += [Section(f"{name}: probes", ("probe", "result", "outcome"), rows)] if rows else []
        found += [_limits(name, proof.limits)] if proof.limits else []
    return found


def _limits(suite: str, breaches: list[Breach]) -> Section:
    """A table that has to be cut keeps the limits that cannot be missed."""
    lines = []
    if len(breaches) > _MOST_ROWS:
        breaches = sorted(breaches, key=lambda breach: breach.trips)
        lines.append(f"{len(breaches) - _MOST_ROWS:,} more rows are in --format json.")
    has_baseline = any(breach.can_break_now is not None for breach in breaches)
    width = len(_HEADER) - (not has_baseline)
    rows = [_row(breach)[:width] for breach in breaches[:_MOST_ROWS]]
    title = f"{suite}: cases that can break before a limit is missed"
    return Section(title, _HEADER[:width], rows, lines)


def _row(breach: Breach) -> tuple[str, ...]:
    return (
        breach.slice,
        breach.metric,
        f"{'>=' if breach.side == 'floor' else '<='} {limit_figure(breach.limit)}",
        figure(breach.worst),
        f"{breach.cases:,}",
        _number(breach.can_break) if breach.trips else "all: it is never missed",
        _number(breach.can_break_now),
    )


def _number(cases: int | None) -> str:
    return "" if cases is None else f"{cases:,}"
