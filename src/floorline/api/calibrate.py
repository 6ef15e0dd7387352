"""`calibrate`: measure the noise, and write floors and a baseline."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from floorline.api.record import refreshed
from floorline.gates.calibrate import (
    Refresh,
    calibrate_suite,
    calibration_plan,
)
from floorline.model.report import Report
from floorline.project.config import StrPath
from floorline.runs.job import RunFlags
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

    def job(offered: Offered) -> Refresh:
        plan = partial(calibration_plan, offered=offered, asked=runs)
        return Refresh("calibrate", plan, partial(calibrate_suite, lower=lower))

    return refreshed("calibrate", job, config, suites, tiers, from_, save, dry_run, flags)
