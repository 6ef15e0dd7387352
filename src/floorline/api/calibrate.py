"""`calibrate`: measure the noise, and write floors and a baseline."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from floorline.gates.calibrate import (
    Refresh,
    calibrate_suite,
    calibration_plan,
    chosen_suites,
    refresh,
)
from floorline.gates.report import dry_run_report, reported
from floorline.model.report import Report
from floorline.project.config import StrPath, find_config, load_project
from floorline.project.suites import LoadedProject
from floorline.runs.executor import Executor
from floorline.runs.job import RunFlags, RunOptions
from floorline.runs.offered import Offered


def calibrate(
    *suites: str,
    config: StrPath | None = None,
    tiers: Sequence[str] = (),
    runs: int | None = None,
    from_: StrPath | Sequence[StrPath] = (),
    lower: bool = False,
    save: StrPath | None = None,
    dry_run: bool = False,
    **flags: Unpack[RunFlags],
) -> Report:
    """Write floors, baseline and sidecar for each healthy suite; with `save`, into that folder."""

    def work() -> Report:
        options = RunOptions(**flags)
        project = LoadedProject(load_project(config), options.release)
        offered = Offered.read(from_, project.project)
        selection = chosen_suites(project, offered, suites, tiers)
        job = Refresh(
            "calibrate",
            lambda loaded: calibration_plan(loaded, offered, runs),
            partial(calibrate_suite, lower=lower),
        )
        if dry_run:
            return dry_run_report(
                "calibrate", project, options, selection, lambda s: job.plan(s).runs
            )
        with Executor(options) as executor:
            return refresh(job, project, executor, offered, selection, Path(save) if save else None)

    found = find_config(config)
    return reported("calibrate", found.parent, work, found)
