"""Scenario by arm, and the degradation checks that `expect_fail` declares.

A case that is expected to fail still counts in its arm's metrics: they describe the arm as it is,
so arms stay comparable and the mark cannot be used to hide a case from a floor.
"""

from collections.abc import Collection, Iterable, Mapping

import msgspec

from floorline.errors import DataError, counted, listed, suggest
from floorline.gates.graded import Graded
from floorline.gates.judgement import Judgement
from floorline.metrics.common import trials_of
from floorline.model.cases import Case
from floorline.model.findings import Finding
from floorline.model.report import CaseResult, Cell, Grid
from floorline.model.suites import Project
from floorline.model.targets import listed_in

_FIELD = "expect_fail"
_MOST_ROWS = 200


def expected_to_fail(case: Case, arm: str | None) -> bool:
    return _FIELD in case.fields and arm in _arms_named(case)


def _arms_named(case: Case) -> list[str]:
    """A table cell may list several arms with commas or semicolons."""
    cells = (str(item).replace(";", ",").split(",") for item in listed_in(case, _FIELD))
    return [name.strip() for names in cells for name in names if name.strip()]


def check_arms(cases: Iterable[Case], arms: Collection[str], file: str) -> None:
    """Refuse a degradation check that could never be made. `arms` are all that the suite has."""
    for case in cases:
        named = _arms_named(case) if _FIELD in case.fields else ()
        for name in named:
            if name not in arms:
                raise DataError(
                    "unknown-arm",
                    f'case "{case.id}" is expected to fail in the arm "{name}", '
                    "which the suite does not have",
                    file=file,
                    remedy=suggest(name, arms),
                )
        if named and set(named) == set(arms):
            raise DataError(
                "no-control-arm",
                f'case "{case.id}" is expected to fail in every arm, so its failure shows nothing',
                file=file,
                remedy="Leave at least one arm in which the case must pass.",
            )


def grid_of(family: str, arms: Mapping[str, Mapping[str, Cell]]) -> Grid:
    """`arms` goes from arm to case id; the grid, from case id to arm."""
    ids = sorted({case for cells in arms.values() for case in cells})
    rows = {
        case: {arm: cells[case] for arm, cells in arms.items() if case in cells} for case in ids
    }
    return Grid(family, list(arms), rows)


def degradation_findings(
    grid: Grid, *, judged: Collection[str], checked: Collection[str] = ()
) -> list[Finding]:
    """Where a case with `expect_fail` did not fail in those arms and pass in the others.

    It is an error when most trials went the wrong way in one of the `judged` arms, so that a stray
    trial of a noisy agent only warns. `checked` are the ids of cases with `expect_fail`, needed
    when the arm that they name is not in the grid.
    """
    checks = {
        case: row
        for case, row in grid.rows.items()
        if case in checked or any(cell.expect_fail for cell in row.values())
    }
    findings = []
    for arm in grid.arms:
        cells = {case: row[arm] for case, row in checks.items() if arm in row}
        findings += _arm_findings(f"{grid.suite}/{arm}", cells, arm in judged)
    return findings


def _arm_findings(suite: str, cells: Mapping[str, Cell], judged: bool) -> list[Finding]:
    passing = {case: cell for case, cell in cells.items() if cell.expect_fail and cell.passed}
    failing = {
        case: cell
        for case, cell in cells.items()
        if not cell.expect_fail and cell.passed < cell.trials
    }
    unseen = [case for case, cell in cells.items() if not cell.trials]
    findings = []
    if passing:
        mostly = any(2 * cell.passed > cell.trials for cell in passing.values())
        findings.append(
            (Finding.worse if judged and mostly else Finding.warning)(
                "unexpected-pass",
                f"{suite}: {counted(len(passing), 'case')} that must fail in this arm passed",
                "The case does not need what this arm switches off, or the switch no longer works. "
                "Check the arm's args, then make the case harder or drop its expect_fail.",
                suite=suite,
                details=[_counts(passing)],
                cases=list(passing),
            )
        )
    if failing:
        mostly = any(2 * cell.passed < cell.trials for cell in failing.values())
        findings.append(
            (Finding.worse if judged and mostly else Finding.warning)(
                "control-failed",
                f"{suite}: {counted(len(failing), 'case')} with expect_fail must pass in this arm, "
                "and failed",
                "Fix the system. The expected failure in another arm proves nothing until this "
                "arm passes.",
                suite=suite,
                details=[_counts(failing)],
                cases=list(failing),
            )
        )
    if unseen:
        findings.append(
            (Finding.unjudged if judged else Finding.warning)(
                "degradation-unchecked",
                f"{suite}: {counted(len(unseen), 'case')} with expect_fail had no scored trial",
                "A crash is not the failure that was expected. Fix it and run the suite again.",
                suite=suite,
                cases=unseen,
            )
        )
    return findings


def _counts(cells: Mapping[str, Cell]) -> str:
    return listed(f"{case} passed {cell.passed} of {cell.trials}" for case, cell in cells.items())


def grids_of(
    project: Project, judgements: Mapping[str, Judgement], *, judged: bool
) -> tuple[list[Grid], list[Finding]]:
    """A grid for each suite with arms. One with too many cases to read has only its checks."""
    families: dict[str, dict[str, Graded]] = {}
    sound = set()
    for name, judgement in judgements.items():
        suite = project.suites[name]
        if suite.arm and judgement.graded:
            families.setdefault(suite.family, {})[suite.arm] = judgement.graded
            is_healthy = all(f.verdict != "cannot_judge" for f in judgement.findings)
            sound |= {name} if judged and suite.gate and is_healthy else set()
    grids, findings = [], []
    for family, arms in families.items():
        checked = {
            case.id
            for graded in arms.values()
            for case in graded.cases
            if case.fields.get("expect_fail")
        }
        grid = grid_of(family, {arm: _cells(arm, graded, checked) for arm, graded in arms.items()})
        gated = {arm for arm in arms if f"{family}/{arm}" in sound}
        findings += degradation_findings(grid, judged=gated, checked=checked)
        grids += [grid] if grid.rows else []
    return grids, findings


def _cells(arm: str, graded: Graded, checked: set[str]) -> dict[str, Cell]:
    cells = {}
    for at, case in enumerate(graded.cases):
        if len(graded.cases) <= _MOST_ROWS or case.id in checked:
            counts = [trials_of(grades[at].tally) for grades in graded.grades]
            passed, trials = map(sum, zip(*counts, strict=True))
            cells[case.id] = Cell(passed, trials, expected_to_fail(case, arm))
    return cells


def expected_failures_marked(cases: list[CaseResult], grid: Grid, arm: str) -> list[CaseResult]:
    """Marks the cases that are expected to fail, so that nobody tries to fix them."""
    expected = {case for case, row in grid.rows.items() if arm in row and row[arm].expect_fail}
    return [
        msgspec.structs.replace(case, reason=f"expected to fail in this arm: {case.reason}")
        if case.id in expected and case.state == "scored" and not case.passed
        else case
        for case in cases
    ]
