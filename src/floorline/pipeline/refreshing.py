"""The frame that `calibrate` and `record` share: choose suites, run them, write the healthy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from floorline.errors import DataError, counted
from floorline.model.report import Report
from floorline.model.suites import Suite
from floorline.pipeline.assessing import Outcome
from floorline.pipeline.calibrating import Refreshed, gather
from floorline.pipeline.closing import attend, conclude, planned
from floorline.pipeline.offered import refuse_replays
from floorline.pipeline.recording import destination, write
from floorline.pipeline.scenarios import announce_look
from floorline.pipeline.selecting import Selection, select
from floorline.pipeline.supply import Supply
from floorline.project import baselines
from floorline.project.files import read_or_none, shown
from floorline.project.floors_file import floors_path, with_limits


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
        if supply.offered.saved and not supply.offering(suite):
            raise DataError(
                "foreign-run", "--from holds no run of it", remedy="Save one with `run --save`."
            )
        refuse_replays([saved.run for saved in supply.offered.saved if saved.suite == suite.name])
        notes = [] if supply.offering(suite) else announce_look(supply, suite, job.command, save)
        outcome = job.work(suite)
        outcome.findings += notes
        return outcome

    outcomes = {suite.name: attend(supply, suite, one) for suite in selection.suites}
    done = {n: o for n, o in outcomes.items() if isinstance(o, Refreshed) and not o.has_errors}
    files: dict[Path, bytes] = {}
    for outcome in done.values():
        files |= baselines.files_of(outcome.baseline, folder) if outcome.baseline else {}
    if limits := {name: o.limits for name, o in done.items() if o.limits is not None}:
        files[folder / floors_path(project).name] = with_limits(project, limits)
    wrote = write(project, files)
    report = conclude(job.command, supply, selection, outcomes)
    report.wrote = wrote
    if done and len(done) == len(outcomes):
        home = "" if save is None else f"Copy them into {project.dir}/. "
        verb = "Calibrated" if limits else "Recorded"
        report.summary = (
            f"{verb} {counted(len(done), 'suite')}. Review the files. {home}Commit them."
        )
    return report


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
