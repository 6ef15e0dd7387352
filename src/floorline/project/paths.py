"""The files that floorline itself writes in a project's evals folder."""

from pathlib import Path

from floorline.files import SCRATCH
from floorline.model.suites import Project

FLOORS = "floors.toml"
BASELINES = "baselines"
METRICS = "metrics.json"
HELD_OUT_LEDGER = "held-out.jsonl"
HISTORY = f"{SCRATCH}/history"
"""From the project's root: saved runs that the trend shows. They are never committed."""


def own_paths(project: Project) -> list[Path]:
    """Each of those files and folders, whether or not it exists yet.

    No `depends_on` wildcard matches them, no harness may replace them, no agent sees them and no
    search edits them.
    """
    return [project.evals / name for name in (FLOORS, BASELINES, METRICS, HELD_OUT_LEDGER)]
