"""`record`: update a baseline without changing the floors."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from floorline.gates.calibrate import Refresh, chosen_suites, record_suite, recording_plan, refresh
from floorline.gates.report import dry_run_report, reported
from floorline.model.report import Report
from floorline.project.config import StrPath, find_config, load_project
from floorline.project.suites import LoadedProject
from floorline.runs.executor import Executor
from floorline.runs.job import RunFlags, RunOptions
from floorline.runs.offered import Offered


def record(
    *suites: str,
    config: StrPath | None = None,
    tiers: Sequence[str] = (),
    runs: int = 1,
    from_: StrPath | Sequence[StrPath] = (),
    save: StrPath | None = None,
    dry_run: bool = False,
    **flags: Unpack[RunFlags],
) -> Report:
    """Add `runs` runs to each baseline whose fingerprint is unchanged, and replace the others."""

    def job(offered: Offered) -> Refresh:
        plan = partial(recording_plan, offered=offered, new=max(runs, 1))
        return Refresh("record", plan, record_suite)

    return refreshed("record", job, config, suites, tiers, from_, save, dry_run, flags)


def refreshed(
    command: str,
    job_of: Callable[[Offered], Refresh],
    config: StrPath | None,
    suites: Sequence[str],
    tiers: Sequence[str],
    from_: StrPath | Sequence[StrPath],
    save: StrPath | None,
    dry_run: bool,
    flags: RunFlags,
) -> Report:
    """What `record` and `calibrate` share."""

    def work() -> Report:
        options = RunOptions(**flags)
        project = LoadedProject(load_project(config), options.release)
        offered = Offered.read(from_, project.project)
        selection, job = chosen_suites(project, offered, suites, tiers), job_of(offered)
        if dry_run:
            return dry_run_report(command, project, options, selection, lambda s: job.plan(s).runs)
        with Executor(options) as executor:
            return refresh(job, project, executor, offered, selection, Path(save) if save else None)

    found = find_config(config)
    return reported(command, found.parent, work, found)
