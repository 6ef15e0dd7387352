"""`check`: the quick checks, which run no target."""

from functools import partial

from floorline.errors import counted
from floorline.gates.judgement import Outcome
from floorline.gates.report import attend, nothing_to_check
from floorline.gates.suite import as_information, standing, unmatched_floors
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.suites import Suite
from floorline.project.baselines import has_baseline
from floorline.project.config import StrPath, load_project
from floorline.project.selection import Selection
from floorline.runs.plan import Supply, opened


def check(
    *, config: StrPath | None = None, release: str | None = None, strict: bool = False
) -> Report:
    """Whether the config, floors and cases load, and the baselines are whole and current."""
    project = load_project(config)
    findings: list[Finding] = [] if project.suites else [nothing_to_check(Selection())]
    with opened(project, {"release": release}) as supply:
        for suite in project.suites.values():
            outcome = attend(supply, suite, partial(_check, supply))
            findings += (outcome if suite.gate else as_information(outcome)).findings
    report = Report.of("check", findings + unmatched_floors(supply), judged=False, strict=strict)
    if not report.exit_code:
        report.summary = f"The files of {counted(len(project.suites), 'suite')} are sound."
    return report


def _check(supply: Supply, suite: Suite) -> Outcome:
    """A live suite that is opt-in may never have been recorded."""
    payer = supply.payer(suite)
    is_opt_in = suite.held_out or supply.tier(suite) != "unit"
    if payer and is_opt_in and not has_baseline(supply.project, payer):
        payer = None
    obstacles = standing(supply, suite, payer).obstacles(supply.floors.excused)
    return Outcome([*supply.loaded(suite).warnings, *obstacles])
