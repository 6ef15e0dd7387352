"""`waive`: accept this change's weaker gate, drops and stale baselines, with a reason."""

import contextlib

from floorline.errors import DataError, UsageError, counted
from floorline.gates.freshness import standing
from floorline.gates.ratchet import Review, review
from floorline.gates.recording import write
from floorline.gates.report import concealed_report
from floorline.gates.suite import Gate
from floorline.model.findings import Finding
from floorline.model.floors import Change, in_use, unexcused, waivers_for
from floorline.model.report import Report
from floorline.project.base import find_base, likely_base
from floorline.project.ci import in_ci
from floorline.project.config import StrPath, load_project
from floorline.project.floors_file import floors_path, with_waivers
from floorline.project.locks import exclusive
from floorline.project.suites import LoadedProject
from floorline.runs.executor import Executor
from floorline.runs.job import RunOptions
from floorline.runs.offered import Offered


def waive(
    *,
    reason: str,
    config: StrPath | None = None,
    base: str | None = None,
    release: str | None = None,
    live: bool = False,
) -> Report:
    """By default `base` is where this branch left the default branch. Old waivers are removed.

    A suite with `against_base` or `must_not_break` is gated, to find the drops to accept.
    """
    if not reason.strip():
        raise UsageError(
            "no-reason",
            "a waiver needs a reason",
            remedy="Give the reason for reviewers, with --reason.",
        )
    project = load_project(config)
    try:
        if in_ci():
            raise DataError(
                "writes-in-ci",
                "`waive` does not run in CI, where it would accept whatever it found",
                remedy="Run it in your own checkout, and commit floors.toml.",
            )
        commit = find_base(project.root, base) or likely_base(project.root)
        report = _waive(LoadedProject(project, release), reason.strip(), commit, live=live)
        return concealed_report(report, project)
    except DataError as error:
        return Report.of("waive", [Finding.from_error(error)])


def _waive(suites: LoadedProject, reason: str, commit: str | None, *, live: bool) -> Report:
    project, written = suites.project, suites.floors.waivers
    found = review(suites, commit) if commit else Review()
    stale, beyond = _stale(suites)
    drops = _drops(suites, found, live=live)
    unspent = found.unspent(written)
    used = {*in_use(written, stale), *found.shown(written), *in_use(unspent, drops)}
    kept = [waiver for waiver in written if waiver in used]
    changes = [*unexcused([*found.weakenings, *drops], unspent), *unexcused(stale, written)]
    new = waivers_for(changes, reason, commit and commit[:12])
    against = f"against the base {commit[:12]}" if commit else "with no base to compare with"
    summary = (
        f"Waived {counted(len(new), 'change')}, {against}."
        if new
        else f"Nothing to waive, {against}."
    )
    report = Report.of("waive", [*found.obstacles, *beyond], judged=False, summary=summary)
    if new:
        with exclusive(project.root):
            report.wrote = write(project, {floors_path(project): with_waivers(project, kept + new)})
    report.waivers = kept + new
    return report


def _drops(suites: LoadedProject, found: Review, *, live: bool) -> list[Change]:
    """What is worse than at the base, whether or not a waiver accepts it already."""
    project = suites.project
    guarded = [s for s in project.suites.values() if s.against_base or s.must_not_break]
    chosen = [suite for suite in guarded if suite.gate and not suite.held_out]
    with Executor(RunOptions(live=live, release=suites.release)) as executor:
        judgements = Gate(suites, executor, Offered.read((), project), found).over(chosen)
    findings = (finding for each in judgements.values() for finding in each.findings)
    return [change for finding in findings for change in finding.waivable]


def _stale(suites: LoadedProject) -> tuple[list[Change], list[Finding]]:
    """The stale baselines that can be waived, and a warning for each that cannot."""
    changes: list[Change] = []
    beyond: list[Finding] = []
    for suite in filter(lambda suite: suite.gate, suites.project.suites.values()):
        with contextlib.suppress(DataError):
            loaded = suites.load(suite)
            files = standing(loaded, loaded.payer)
            changes += files.changes
            left = files.obstacles(waivers_for(files.changes, "", None))
            beyond += [finding.as_warning("This cannot be waived.") for finding in left]
    return changes, beyond
