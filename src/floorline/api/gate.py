"""`gate`: fail when quality is below a floor, or the gate itself was weakened."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

import msgspec

from floorline.errors import DataError
from floorline.gates.judgement import Judgement
from floorline.gates.ratchet import review_against
from floorline.gates.report import conclude, dry_run_report, reported
from floorline.gates.suite import Gate, gate_plan, unmatched_floors
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.project import saved_runs
from floorline.project.concealed import concealed_run
from floorline.project.config import StrPath, find_config, load_project
from floorline.project.fingerprints import made_by
from floorline.project.saved_runs import SavedRun
from floorline.project.selection import Selection, select
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.runs.executor import Executor
from floorline.runs.job import RunFlags, RunOptions
from floorline.runs.offered import Offered
from floorline.runs.plan import PlannedRun


def gate(
    *suites: str,
    config: StrPath | None = None,
    base: str | None = None,
    tiers: Sequence[str] = (),
    from_: StrPath | Sequence[StrPath] = (),
    strict: bool = False,
    dry_run: bool = False,
    fail_fast: bool = False,
    save_runs: StrPath | None = None,
    **flags: Unpack[RunFlags],
) -> Report:
    """Judge the named suites, or all of the unit tier, and the gate itself against `base`."""
    kept = Path(save_runs).absolute() if save_runs else None

    def work() -> Report:
        options = RunOptions(**flags)
        project = LoadedProject(load_project(config), options.release)
        offered = Offered.read(from_, project.project)
        selection = _selection(project, offered, suites, tiers)
        offered.check_one_system(project.project, selection.suites)
        if dry_run:
            return _dry_run(project, options, offered, selection)
        if kept:
            saved_runs.check_destination(kept, project.project.root)
        review = review_against(project, base)
        with Executor(options) as executor:
            judgements = Gate(project, executor, offered, review, fail_fast).over(selection.suites)
        selection = selection.without(
            lambda suite: None if suite.name in judgements else "--fail-fast stopped the gate"
        )
        if kept and (saved := _first_runs(judgements.values())):
            saved_runs.save_runs(kept, saved, project.project.root)
        said = [finding for each in judgements.values() for finding in each.findings]
        findings = [
            *review.objections(project.floors.waivers, base),
            *(finding for finding in review.findings if finding not in said),
            *unmatched_floors(project),
        ]
        report = conclude(
            "gate", project.project, executor, selection, judgements, findings, strict=strict
        )
        stale = dict.fromkeys(waiver for each in judgements.values() for waiver in each.waivers)
        waivers = list(dict.fromkeys([*review.shown(project.floors.waivers), *stale]))
        return msgspec.structs.replace(report, waivers=waivers)

    found = find_config(config)
    return reported("gate", found.parent, work, found)


def _first_runs(judgements: Iterable[Judgement]) -> list[SavedRun]:
    """The later runs are made only after a miss, so they are no fair sample."""
    made = (
        (e.loaded, e.graded.runs[0])
        for each in judgements
        if (e := each.evidence) and not e.terms.part_of
    )
    return [
        SavedRun(
            loaded.suite.name, made_by(loaded, [run]), loaded.inputs, concealed_run(loaded, run)
        )
        for loaded, run in made
        if run.source == "fresh" and not any(link.suite.held_out for link in loaded.chain)
    ]


def _selection(
    loaded: LoadedProject, offered: Offered, suites: Sequence[str], tiers: Sequence[str]
) -> Selection:
    """A saved run names its suite, whatever its tier. One that nothing would use is refused."""
    project = loaded.project
    selection = select(project, suites, tiers, loaded.tier)
    saved = dict.fromkeys(run.suite for run in offered.saved)
    if not suites:
        for name in saved.keys() & selection.skipped.keys():
            del selection.skipped[name]
        return Selection(
            [s for s in project.suites.values() if s.name not in selection.skipped],
            selection.skipped,
        )
    if saved and not any(offered.link_for(project.chain(suite)) for suite in selection.suites):
        raise DataError(
            "foreign-run",
            f"--from holds runs of {', '.join(saved)}, and none of {', '.join(suites)}",
            remedy="Name the suite that the runs were saved from.",
        )
    return selection


def _dry_run(
    project: LoadedProject, options: RunOptions, offered: Offered, selection: Selection
) -> Report:
    """A dry run judges nothing, so a gate must not end it in exit 0."""
    nothing = Finding.unjudged(
        "nothing-to-check",
        "a dry run judges nothing",
        "Run it without --dry-run.",
        details=[
            "A missed measured floor is run again, `confirm` times in all.",
            "`against_base` and `must_not_break` add the base's calls and those of cases in doubt.",
        ],
    )

    def plan(loaded: LoadedSuite) -> Sequence[PlannedRun]:
        return gate_plan(loaded, offered, live=options.live).runs

    return dry_run_report("gate", project, options, selection, plan, [nothing])
