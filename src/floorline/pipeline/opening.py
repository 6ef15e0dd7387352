"""Setting up the supply of runs for a command."""

import os
from collections.abc import Sequence
from pathlib import Path

from floorline.model.suites import Project
from floorline.pipeline.offered import Offered
from floorline.pipeline.supply import Reuse, Supply
from floorline.project.config import StrPath
from floorline.project.floors_file import load_floors
from floorline.running.job import RunFlags, RunOptions


def opened(
    project: Project,
    flags: RunFlags | None = None,
    from_: StrPath | Sequence[StrPath] = (),
    *,
    reuse: Reuse = "none",
    dry_run: bool = False,
) -> Supply:
    paths = [from_] if isinstance(from_, str | os.PathLike) else from_
    floors = load_floors(project)
    offered = Offered.read([Path(path) for path in paths], project)
    supply = Supply(project, floors, RunOptions(**(flags or {})), offered, reuse)
    supply.planned = {} if dry_run else None
    return supply
