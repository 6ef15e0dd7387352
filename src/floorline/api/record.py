"""`record`: refresh a baseline and leave the floors alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from floorline.gates.calibrate import Refresh, record_suite, refresh, run_numbers
from floorline.gates.report import reported
from floorline.model.report import Report
from floorline.project.config import StrPath, find_config, load_project
from floorline.runs.job import RunFlags
from floorline.runs.plan import opened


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
    """Add `runs` runs to each baseline whose fingerprint stands, and replace the others."""
    new = max(runs, 1)

    def work() -> Report:
        project = load_project(config)
        with opened(project, flags, from_, reuse="all", dry_run=dry_run) as supply:
            job = Refresh(
                "record",
                lambda suite: record_suite(supply, suite, new),
                lambda suite: run_numbers(supply, suite, new),
            )
            return refresh(job, supply, suites, tiers, Path(save) if save else None)

    return reported("record", find_config(config).parent, work)
