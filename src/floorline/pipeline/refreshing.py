"""The frame that `calibrate` and `record` share: choose suites, run them, write the healthy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from floorline.errors import DataError, counted
from floorline.model.baselines import Baseline
from floorline.model.floors import Limits
from floorline.model.report import Report
from floorline.model.suites import Suite
from floorline.pipeline.assessing import Outcome
from floorline.pipeline.calibrating import Refreshed, gather
from floorline.pipeline.closing import attend, conclude, planned
from floorline.pipeline.gating import check_watched
from floorline.pipeline.offered import refuse_replays
from floorline.pipeline.recording import destination, write
from floorline.pipeline.rerecording import record_made
from floorline.pipeline.scenarios import announce_look
from floorline.pipeline.selecting import Selection, select
from floorline.pipeline.supply import Supply
from floorline.project import baselines
from floorline.project.files import read_or_none, shown
from floorline.project.floors_file import floors_path, with_limits
from floorline.project.locking import exclusive


@dataclass(frozen=True)
class Refresh:
    """`numbers` are the runs that `work` would need for a suite."""

    command: str
    work: Callable[[Suite], Outcome]
    numbers: Callable[[Suite], Sequence[int]]


def refresh(
    job: Refresh, supply: Supply, suites: Sequence[str], tiers: Sequence[str], save: Path | None
) -> Report:
    project, selection = supply.project, _selection(supply, suites, tiers)
    supply.offered.check_one_system(project, selection.suites)
    if supply.planned is not None:

        def count(suite: Suite) -> Outcome:
            supply.given(suite) or gather(supply, suite, job.numbers(suite))
            return Outcome([])

        counts = {suite.name: attend(supply, suite, count) for suite in selection.suites}
        return planned(job.command, supply, selection, counts)
    folder = destination(project, job.command, save)
    _check_floors_file(supply, folder)

    def one(suite: Suite) -> Outcome:
        baselines.check_destination(folder, suite.name, project.root)
        offering = supply.offering(suite)
        if supply.offered.saved and not offering:
            raise DataError(
                "foreign-run", "--from holds no run of it", remedy="Save one with `run --save`."
            )
        check_watched(supply, suite)
        refuse_replays([s.run for s in supply.offered.saved if s.suite == (offering or suite).name])
        notes = [] if offering else announce_look(supply, suite, job.command, save)
        outcome = job.work(suite)
        outcome.findings += notes
        return outcome

    outcomes = {suite.name: attend(supply, suite, one) for suite in selection.suites}

    def keep(payer: Suite) -> Outcome:
        baselines.check_destination(folder, payer.name, project.root)
        return record_made(supply, payer)

    outcomes |= {payer.name: attend(supply, payer, keep) for payer in _paid(supply, outcomes)}
    done = {n: o for n, o in outcomes.items() if isinstance(o, Refreshed) and not o.has_errors}
    limits = {name: o.limits for name, o in done.items() if o.limits is not None}
    wrote = _write(supply, folder, [o.baseline for o in done.values() if o.baseline], limits)
    report = conclude(job.command, supply, selection, outcomes)
    report.wrote = wrote
    if done and len(done) == len(outcomes):
        home = "" if save is None else f"Copy them into {project.dir}/. "
        verb = "Calibrated" if limits else "Recorded"
        report.summary = (
            f"{verb} {counted(len(done), 'suite')}. Review the files. {home}Commit them."
        )
    return report


def _paid(supply: Supply, outcomes: Mapping[str, Outcome]) -> list[Suite]:
    """The live suites that were run only to feed others. `gate` will replay their baselines."""
    fed = (name for name, outcome in outcomes.items() if not outcome.has_errors)
    payers = filter(None, (supply.payer(supply.project.suites[name]) for name in fed))
    return [
        payer
        for name, payer in {payer.name: payer for payer in payers}.items()
        if name not in outcomes and any(run.source == "fresh" for run in supply.made(payer))
    ]


def _write(
    supply: Supply, folder: Path, recorded: Sequence[Baseline], limits: Mapping[str, Limits]
) -> list[str]:
    """The sidecars go last, so that a kill between two files leaves a baseline that is stale."""
    project = supply.project
    pairs = [list(baselines.files_of(baseline, folder).items()) for baseline in recorded]
    with exclusive(project.root):
        files = dict(pair[0] for pair in pairs)
        if limits:
            files[folder / floors_path(project).name] = with_limits(project, limits, supply.floors)
        return write(project, files | dict(pair[1] for pair in pairs))


def _selection(supply: Supply, suites: Sequence[str], tiers: Sequence[str]) -> Selection:
    if supply.offered.saved and not supply.offered.files and not suites:
        return Selection([s for s in supply.project.suites.values() if supply.offering(s)])
    selection = select(supply.project, suites, tiers, supply.tier)
    return selection if suites else selection.without(lambda s: "not gated" * (not s.gate))


def _check_floors_file(supply: Supply, folder: Path) -> None:
    """Under `--save`, a floors.toml that is there must be one of floorline's."""
    path = folder / floors_path(supply.project).name
    content = read_or_none(path)
    if path != floors_path(supply.project) and content and b"format = " not in content:
        raise DataError(
            "would-overwrite",
            "is already there, and floorline did not write it",
            file=shown(path, supply.project.root),
            remedy="Give --save a new folder.",
        )
