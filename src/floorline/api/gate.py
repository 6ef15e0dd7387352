"""`gate`: fail when quality is below a floor, or the gate itself was weakened."""

import contextlib
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Unpack

import msgspec

from floorline.errors import DataError
from floorline.files import scratch
from floorline.gates.judgement import Judgement
from floorline.gates.left_stale import LeftStale, left_stale
from floorline.gates.quarantine import quarantines_outside
from floorline.gates.ratchet import review_against
from floorline.gates.report import conclude, dry_run_report, reported
from floorline.gates.suite import Gate, gate_plan, unmatched_floors
from floorline.model.cases import Run
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.project import saved_runs
from floorline.project.concealed import concealed_run
from floorline.project.config import StrPath, find_config, load_project
from floorline.project.fingerprints import made_by
from floorline.project.paths import PAID_RUNS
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
        stale_runs = _keep_runs(project, executor, judgements.values(), kept, offered, from_)
        said = [finding for each in judgements.values() for finding in each.findings]
        findings = [
            *review.objections(project.floors.waivers, base),
            *(finding for finding in review.findings if finding not in said),
            *unmatched_floors(project),
            *(left.finding(review.earlier, files) for left, files in stale_runs),
        ]
        report = conclude(
            "gate", project.project, executor, selection, judgements, findings, strict=strict
        )
        stale = dict.fromkeys(waiver for each in judgements.values() for waiver in each.waivers)
        aside = quarantines_outside(project, judgements)
        waivers = list(dict.fromkeys([*review.shown(project.floors.waivers), *stale, *aside]))
        return msgspec.structs.replace(report, waivers=waivers)

    found = find_config(config)
    return reported("gate", found.parent, work, found)


def _keep_runs(
    project: LoadedProject,
    executor: Executor,
    judgements: Collection[Judgement],
    kept: Path | None,
    offered: Offered,
    from_: StrPath | Sequence[StrPath],
) -> list[tuple[LeftStale, Sequence[Path]]]:
    """Saves the new runs. Returns each stale recording, with the files that could replace it.

    Those are all the suite's whole runs, as `record` would keep them. Of any other suite only the
    first is saved: the later ones are made only after a miss, so they are a biased sample.
    """
    root, stale = project.project.root, left_stale(judgements, project.floors.waivers)
    paid = {s.loaded.suite.name: _saved(s.loaded, _whole(executor, s.loaded)) for s in stale}
    evidence = (e for each in judgements if (e := each.evidence) and not e.terms.part_of)
    first = {e.loaded.suite.name: _saved(e.loaded, e.graded.runs[:1]) for e in evidence if kept}
    saved = [run for runs in (first | paid).values() for run in runs]
    if saved and kept:
        saved_runs.save_runs(kept, saved, root)
    elif saved:
        with contextlib.suppress(OSError, DataError):  # a read-only checkout keeps its verdict
            scratch(root)
            saved_runs.save_runs(root / PAID_RUNS, saved, root)
            kept = root / PAID_RUNS

    def files(loaded: LoadedSuite) -> Sequence[Path]:
        if offered.link_for([loaded.suite]):
            return list(map(Path, [from_] if isinstance(from_, str | os.PathLike) else from_))
        return [kept] if kept and paid[loaded.suite.name] else []

    return [(each, files(each.loaded)) for each in stale]


def _whole(executor: Executor, loaded: LoadedSuite) -> list[Run]:
    """The runs that cover every case, without the reruns of doubtful cases."""
    runs = executor.made(loaded.suite)
    return [run for run in runs if run.records.keys() >= runs[0].records.keys()]


def _saved(loaded: LoadedSuite, runs: Sequence[Run]) -> list[SavedRun]:
    return [
        SavedRun(
            loaded.suite.name, made_by(loaded, [run]), loaded.inputs, concealed_run(loaded, run)
        )
        for run in runs
        if run.source == "fresh" and not any(link.suite.held_out for link in loaded.chain)
    ]


def _selection(
    loaded: LoadedProject, offered: Offered, suites: Sequence[str], tiers: Sequence[str]
) -> Selection:
    """A saved run selects its suite, whatever the tier. Raises if no suite would use it."""
    project = loaded.project
    selection = select(project, suites, tiers, loaded.tier)
    saved = dict.fromkeys(run.suite for run in offered.saved)
    if not suites:
        for name in saved.keys() & selection.skipped.keys():
            del selection.skipped[name]
        return Selection(
            [s for s in project.suites.values() if s.name not in selection.skipped],
            selection.skipped,
            selection.tiers,
        )
    if saved and not any(offered.link_for(project.chain(suite)) for suite in selection.suites):
        raise DataError(
            "foreign-run",
            f"--from contains runs of {', '.join(saved)}, and none of {', '.join(suites)}",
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
