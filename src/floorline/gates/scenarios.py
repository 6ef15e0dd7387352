"""What agents' scenarios add to a command: checks before the run, and grids after it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from floorline.gates.arms import check_arms, degradation_findings, expected_to_fail, grid_of
from floorline.gates.graded import Graded, trials_of
from floorline.model.findings import Finding
from floorline.model.report import Cell, Grid, SuiteReport
from floorline.model.suites import Suite
from floorline.project.held_out import check_prompts, count_use
from floorline.project.suites import LoadedSuite
from floorline.runs.plan import Supply

if TYPE_CHECKING:
    from floorline.gates.judgement import Outcome

_MOST_ROWS = 200


def _arms(loaded: LoadedSuite) -> list[str]:
    family = (s for s in loaded.project.suites.values() if s.family == loaded.suite.family)
    return [suite.arm for suite in family if suite.arm]


def check_scenarios(loaded: LoadedSuite) -> None:
    check_prompts(loaded.project, loaded.suite, loaded.cases)
    check_arms(loaded.cases, _arms(loaded), loaded.suite.cases)


def announce_look(
    supply: Supply, suite: Suite, command: str, saved: Path | None = None
) -> list[Finding]:
    """Count the use of a held-out suite, before it runs: a look that crashes is still a look."""
    held = next((link for link in supply.chain(suite) if link.held_out), None)
    if held is None or supply.planned is not None:
        return []
    return [count_use(supply.project, held, command, saved)]


def grids_of(
    supply: Supply, outcomes: Mapping[str, "Outcome"], *, judged: bool
) -> tuple[list[Grid], list[Finding]]:
    """A grid for each suite with arms. One with too many cases to read has only its checks."""
    families: dict[str, dict[str, Graded]] = {}
    sound = set()
    for name, outcome in outcomes.items():
        suite = supply.project.suites[name]
        if suite.arm and outcome.graded:
            families.setdefault(suite.family, {})[suite.arm] = outcome.graded
            is_healthy = all(f.verdict != "cannot_judge" for f in outcome.findings)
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


def mark_expected_failures(grid: Grid, suites: Mapping[str, SuiteReport]) -> None:
    """So that nobody sets out to mend a case that is there to fail."""
    for arm in grid.arms:
        for case in suites[f"{grid.suite}/{arm}"].cases:
            cell = grid.rows.get(case.id, {}).get(arm)
            if cell and cell.expect_fail and case.state == "scored" and not case.passed:
                case.reason = f"expected to fail in this arm: {case.reason}"


def _cells(arm: str, graded: Graded, checked: set[str]) -> dict[str, Cell]:
    cells = {}
    for at, case in enumerate(graded.cases):
        if len(graded.cases) <= _MOST_ROWS or case.id in checked:
            counts = [trials_of(grades[at]) for grades in graded.grades]
            passed, trials = map(sum, zip(*counts, strict=True))
            cells[case.id] = Cell(passed, trials, expected_to_fail(case, arm))
    return cells
