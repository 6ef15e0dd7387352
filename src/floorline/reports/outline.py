"""The sentences and tables that the formats share. Nothing here is escaped yet."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import msgspec

from floorline.errors import counted, listed
from floorline.model.cases import Source, Spend
from floorline.model.findings import STOPPED, Finding
from floorline.model.floors import OVERALL, Waiver
from floorline.model.report import CaseResult, Cell, Grid, Measurement, Report, SuiteReport, Verdict
from floorline.model.text import figure, limit_figure
from floorline.reports.sections import Section

_SOURCES: dict[Source, str] = {
    "fresh": "ran",
    "baseline": "did not run: the committed baseline was replayed",
    "file": "did not run: outputs were read from a file",
    "cache": "did not run: outputs were replayed from the cache",
}

_PROBLEMS = {
    "worse-than-base": "the change is worse than its base",
    "case-broken": "a case that must not break is broken",
    "gate-weakened": "the gate was weakened",
}
_PER_LIMIT = (
    "below-floor",
    "above-ceiling",
    "worse-than-base",
    "worse-beyond-chance",
    "undefined-metric",
)
_MOST_MOVED = 4
_RULES = {
    "floor": "the floors",
    "worse": 'with fail_on = "worse"',
    "must_not_break": "with must_not_break",
    "against_base": "with against_base alone",
}


def headline(report: Report) -> str:
    """The result in a sentence, to follow the verdict, and then what changed."""
    return " ".join(filter(None, [_result(report), what_changed(report)]))


def what_changed(report: Report) -> str:
    """How many cases broke and were fixed, over all the suites that have earlier results."""
    known = [suite.changes for suite in report.suites.values() if suite.changes]
    if not known:
        return ""
    broken, fixed = sum(len(c.broken) for c in known), sum(len(c.fixed) for c in known)
    if not broken and not fixed and not all(_held(report)):
        return ""  # an error can grow on every case and break none
    against = " or the ".join(sorted({changes.against for changes in known}))
    return f"Against the {against}, {_flips(broken, fixed)}."


def changes(suite: SuiteReport) -> list[str]:
    """One suite's changes: the counts, the overall metrics that moved, and the cases by name."""
    if suite.changes is None:
        return []
    broken, fixed = suite.changes.broken, suite.changes.fixed
    moved = [
        f"{name} went from {figure(m.baseline, m.value)} to {figure(m.value, m.baseline)}"
        for name, m in suite.metrics.get(OVERALL, {}).items()
        if m.value is not None and m.baseline is not None and abs(m.value - m.baseline) > 1e-9
    ]
    said = "; ".join([_flips(len(broken), len(fixed)), *moved[:_MOST_MOVED]])
    named = (("Broke", broken), ("Fixed", fixed))
    return [
        f"Against the {suite.changes.against}, {said}.",
        *(f"{word}: {listed([as_text(id, 80) for id in ids], 10)}" for word, ids in named if ids),
    ]


def _flips(broken: int, fixed: int) -> str:
    if not broken and not fixed:
        return "no case broke and none was fixed"
    return f"{counted(broken, 'case')} broke and {fixed:,} {'was' if fixed == 1 else 'were'} fixed"


def rule_catches(suite: SuiteReport) -> list[str]:
    """After a calibration, the least that each rule would reliably catch."""
    if not suite.catches:
        return []
    return [
        "How many steady cases must break for the gate to fail 95% of the time:",
        *(f"  {_RULES[rule]}: {cases:,}" for rule, cases in suite.catches.items()),
    ]


def _held(report: Report) -> list[bool]:
    return [
        measurement.holds
        for suite in report.suites.values()
        if suite.gated
        for metrics in suite.metrics.values()
        for measurement in metrics.values()
        if measurement.holds is not None
    ]


def _result(report: Report) -> str:
    if report.summary:
        return report.summary
    held = _held(report)
    problems = _problems(report, held)
    if problems:
        sentence = "; ".join(problems)
        return f"{sentence[0].upper()}{sentence[1:]}."
    suites = counted(len(report.suites), "suite")
    if held and not all(held):
        return f"{held.count(False):,} of {counted(len(held), 'limit')} missed, within chance."
    if held:
        return f"{sum(held):,} of {counted(len(held), 'limit')} passed, in {suites}."
    if report.verdict == "pass" and any(suite.changes for suite in report.suites.values()):
        return f"No significant drop, in {suites}."
    return f"Measured {suites}; no limit was judged." if report.suites else ""


def _problems(report: Report, held: list[bool]) -> list[str]:
    errors = [finding for finding in report.findings if finding.level == "error"]
    unjudged = {f.suite for f in errors if f.suite and f.verdict == "cannot_judge"}
    problems = []
    if not all(held) and errors:
        problems.append(f"{held.count(False):,} of {counted(len(held), 'limit')} missed")
    codes = {finding.code for finding in errors}
    problems += [problem for code, problem in _PROBLEMS.items() if code in codes]
    if unjudged:
        problems.append(f"{counted(len(unjudged), 'suite')} cannot be judged")
    if report.exit_code and not problems:
        warnings = sum(finding.level == "warning" for finding in report.findings)
        strict = f"{counted(warnings, 'warning')} under --strict"
        problems.append(counted(len(errors), "error") if errors else strict)
    return problems


def scope(report: Report) -> list[str]:
    """The tiers and suites that were not checked, and the files that the command wrote."""
    lines = []
    if report.tiers:
        ran, rest = ", ".join(report.tiers.ran) or "none", ", ".join(report.tiers.not_run)
        lines.append(f"Tiers checked: {ran}." + (f" Not checked: {rest}." if rest else ""))
    lines += [f"Skipped {name}: {reason}" for name, reason in report.skipped.items()]
    return lines + [f"Wrote {path}" for path in report.wrote]


class Cause(NamedTuple):
    """A finding as people are shown it, and the positions of those that were joined into it."""

    finding: Finding
    positions: list[int]


def causes(findings: Sequence[Finding]) -> list[Cause]:
    """One finding for each cause, however many slices and suites it touches.

    JSON and JUnit do not use this: programs look findings up by suite, slice and metric.
    """
    groups: dict[Hashable, list[Cause]] = {}
    for cause in _within_suites(findings):
        groups.setdefault(_across_suites(cause), []).append(cause)
    return [
        Cause(_of_suites([c.finding for c in group]), [at for c in group for at in c.positions])
        for group in groups.values()
    ]


def joined(findings: Sequence[Finding]) -> list[Finding]:
    return [cause.finding for cause in causes(findings)]


def _within_suites(findings: Sequence[Finding]) -> list[Cause]:
    """Joins the limits that the same cases miss, and a stopped run to what stopped it."""
    stoppers = {
        (f.suite, f.level): at
        for at, f in reversed(list(enumerate(findings)))
        if f.cause != STOPPED and f.verdict == "cannot_judge" and not f.metric
    }
    firsts: dict[Hashable, dict[int, set[str]]] = {}
    groups: dict[int, list[int]] = {}
    for at, finding in sorted(enumerate(findings), key=lambda pair: pair[1].slice != OVERALL):
        first = at
        if finding.cause == STOPPED:
            first = stoppers.get((finding.suite, finding.level), at)
        elif finding.code in _PER_LIMIT:
            alike = firsts.setdefault((finding.suite, finding.code, finding.level), {})
            own = set(finding.cases)
            first = next((i for i, cases in alike.items() if cases & own or cases == own), at)
            alike.setdefault(first, own)
        groups.setdefault(first, [first]).extend([at] if at != first else [])
    found = []
    for first, positions in sorted(groups.items()):
        others = [findings[at] for at in positions[1:] if findings[at].cause != STOPPED]
        details = [*findings[first].details, *(f"Also: {_unprefixed(f)}" for f in others)]
        found.append(Cause(msgspec.structs.replace(findings[first], details=details), positions))
    return found


def _across_suites(cause: Cause) -> Hashable:
    """Equal for findings that say the same but for the suite's name. A regression is never so."""
    f = cause.finding
    if not f.suite or f.verdict == "regression" or not f.remedy:
        return cause.positions[0]
    if f.cause and f.cause != STOPPED:
        return f.code, f.level, f.cause
    text = "\n".join([_unprefixed(f), *f.details, f.file or ""])
    # A name is blanked in paths only, as a suite may be called by a word of the message.
    return f.code, f.level, f.line, re.sub(rf"(?<=/){re.escape(f.suite)}(?=\.)", "", text)


def _of_suites(alike: Sequence[Finding]) -> Finding:
    first = alike[0]
    others = list(dict.fromkeys(f.suite for f in alike if f.suite and f.suite != first.suite))
    if not others:
        return first
    is_one_fix = all(finding.remedy == first.remedy for finding in alike)
    return msgspec.structs.replace(
        first,
        message=f"{first.suite} and {counted(len(others), 'more suite')}: {_unprefixed(first)}",
        details=[*first.details, f"The same cause in: {', '.join(others)}"],
        remedy=first.remedy
        if is_one_fix
        else f"In each suite, as in {first.suite}: {first.remedy}",
    )


def _unprefixed(finding: Finding) -> str:
    return finding.message.removeprefix(f"{finding.suite}: ")


def provenance(suite: SuiteReport) -> str:
    """Whether the system ran or was replayed, how often, and what that used."""
    facts = [counted(suite.runs, "run"), f"{suite.tier} tier", f"{suite.lane} lane"]
    if not suite.gated:
        facts.append("not gated")
    used = _spent(suite.spend) if suite.spend else ""
    return f"The system {_SOURCES[suite.source]} ({', '.join(facts)})." + used


def _spent(spend: Spend) -> str:
    amounts = {
        "calls": spend.calls,
        "retries": spend.retries,
        "replayed": spend.replayed,
        "refusals": spend.refusals,
        "tokens": spend.tokens,
    }
    parts = [f"{name} {amount:,}" for name, amount in amounts.items() if amount]
    if spend.cost is not None:
        parts.append(f"cost {spend.cost:.4f}")
    return f" Spend: {', '.join(parts)}." if parts else ""


def health(suite: SuiteReport) -> str:
    """The number of cases in each state, and of those excluded or newly added."""
    aside = [f"{suite.excluded:,} excluded"] * bool(suite.excluded)
    aside += [f"{suite.added:,} added since calibration"] * bool(suite.added)
    return "; ".join([f"{counted(suite.health.cases, 'case')}: {suite.health}", *aside]) + "."


def waived(waiver: Waiver) -> str:
    return f"{waiver.suite}: {waiver.what} ({waiver.old} to {waiver.new}). Reason: {waiver.reason}"


def is_limited(measurement: Measurement) -> bool:
    return measurement.floor is not None or measurement.ceiling is not None


def value_text(measurement: Measurement) -> str:
    if measurement.value is None and measurement.holds is False:
        return "unbounded"
    near = measurement.ceiling if measurement.floor is None else measurement.floor
    return figure(measurement.value, near)


def baseline_text(measurement: Measurement) -> str:
    if measurement.baseline is None:
        return ""
    return figure(measurement.baseline, measurement.floor)


def limit_text(measurement: Measurement) -> str:
    """`≥ 0.871` for a floor, `≤ 2.500` for a ceiling."""
    limits = (("≥", measurement.floor), ("≤", measurement.ceiling))
    value = measurement.value
    return ", ".join(f"{sign} {limit_figure(at, value)}" for sign, at in limits if at is not None)


def change_text(measurement: Measurement) -> str:
    if measurement.value is None or measurement.baseline is None:
        return ""
    change = measurement.value - measurement.baseline
    if abs(change) < 1e-9:
        return figure(0.0)
    return f"{'+' if change > 0 else '-'}{figure(abs(change))}"


def status_text(measurement: Measurement) -> str:
    if not is_limited(measurement):
        return ""
    return {True: "passes", False: "missed", None: "not judged"}[measurement.holds]


def case_status(case: CaseResult) -> str:
    """`passed` or `failed` for a scored case, else its state."""
    if case.state != "scored":
        return case.state
    return "passed" if case.passed else "failed"


def cell_text(cell: Cell | None) -> str:
    if cell is None:
        return ""
    return f"{cell.passed}/{cell.trials}" + (" (expected to fail)" if cell.expect_fail else "")


def grid_section(grid: Grid) -> Section:
    rows = [
        [case, *(cell_text(cells.get(arm)) for arm in grid.arms)]
        for case, cells in grid.rows.items()
    ]
    return Section(
        f"{grid.suite}: trials passed, by scenario and arm", ["Scenario", *grid.arms], rows
    )


# Words and numbers as every format writes them.

VERDICTS: dict[Verdict, str] = {
    "pass": "Passed",
    "regression": "Regression",
    "cannot_judge": "Cannot judge",
    "measured": "Measured",
}


def as_text(value: object, most: int | None = None) -> str:
    """A gold value or an output, as JSON unless it is text, cut to `most` characters."""
    text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=repr).decode()
    return text if most is None or len(text) <= most else text[: most - 3] + "..."
