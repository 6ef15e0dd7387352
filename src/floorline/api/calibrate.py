"""`calibrate`: measure the noise, and write floors and a baseline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from floorline.gates.calibrate import Refresh, calibrate_suite, refresh, runs_wanted
from floorline.gates.report import reported
from floorline.model.report import Report
from floorline.project.config import StrPath, find_config, load_project
from floorline.runs.job import RunFlags
from floorline.runs.plan import opened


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
        project = load_project(config)
        with opened(project, flags, from_, reuse="live", dry_run=dry_run) as supply:
            job = Refresh(
                "calibrate",
                lambda suite: calibrate_suite(supply, suite, runs, lower=lower),
                lambda suite: range(runs_wanted(supply, suite, runs)),
            )
            return refresh(job, supply, suites, tiers, Path(save) if save else None)

    return reported("calibrate", find_config(config).parent, work)
