"""`check`: the quick checks, which run no target."""

from collections.abc import Sequence
from functools import partial

from floorline.errors import counted
from floorline.gates.freshness import standing
from floorline.gates.judgement import Judgement
from floorline.gates.recording import exposed
from floorline.gates.report import attend, concealed_report, counted_findings, nothing_to_check
from floorline.gates.suite import unmatched_floors
from floorline.model.findings import Finding
from floorline.model.floors import Waiver
from floorline.model.report import Report
from floorline.project.baselines import has_baseline
from floorline.project.config import StrPath, load_project
from floorline.project.selection import Selection
from floorline.project.suites import LoadedProject, LoadedSuite


def check(
    *, config: StrPath | None = None, release: str | None = None, strict: bool = False
) -> Report:
    """Whether the config, floors and cases load, and the baselines are intact and up to date."""
    project = load_project(config)
    findings: list[Finding] = [] if project.suites else [nothing_to_check(Selection())]
    suites = LoadedProject(project, release)
    for suite in project.suites.values():
        judgement = attend(suites, suite, partial(_check, suites.floors.waivers))
        findings += counted_findings(suite, judgement)
    report = Report.of("check", findings + unmatched_floors(suites), judged=False, strict=strict)
    if not report.exit_code:
        report.summary = f"The files of {counted(len(project.suites), 'suite')} are valid."
    return concealed_report(report, project)


def _check(waivers: Sequence[Waiver], loaded: LoadedSuite) -> Judgement:
    """A live suite that is opt-in may never have been recorded."""
    payer = loaded.payer
    is_opt_in = loaded.suite.held_out or loaded.grader.tier != "unit"
    if payer and is_opt_in and not has_baseline(loaded.project, payer.suite):
        payer = None
    files = standing(loaded, payer)
    found = [*loaded.warnings, *files.obstacles(waivers), *exposed(loaded, files.baseline)]
    return Judgement(found)
