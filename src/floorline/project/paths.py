"""The files that floorline itself writes in a project's evals folder."""

import re
from pathlib import Path

from floorline.files import SCRATCH, read_or_none
from floorline.model.suites import Project, Suite

FLOORS = "floors.toml"
BASELINES = "baselines"
METRICS = "metrics.json"
HELD_OUT_LEDGER = "held-out.jsonl"
LABELS = "labels"
LABEL_MARK = "floorline"
_LABEL = re.compile(rf'"{LABEL_MARK}" ?: ?"(label|gold|logged|undo)"')


def labels_path(project: Project, suite: Suite) -> Path:
    return project.evals / LABELS / f"{suite.family}.jsonl"


def is_foreign(content: bytes) -> bool:
    """Whether a file that is named as labels are is the user's own. `labels` is a common name."""
    text = content.replace(b"\0", b"").decode("latin-1")
    return bool(text.strip()) and not _LABEL.search(text)


HISTORY = f"{SCRATCH}/history"
"""From the project's root: saved runs that the trend shows. They are never committed."""
PAID_RUNS = f"{SCRATCH}/paid-runs.json"
"""The runs of the last gate that found a recording stale, for `record --from`."""


def own_paths(project: Project) -> list[Path]:
    """Each of those files and folders, whether or not it exists yet.

    No `depends_on` wildcard matches them, no harness may replace them, no agent sees them and no
    search edits them.
    """
    names = (FLOORS, BASELINES, METRICS, HELD_OUT_LEDGER, f"{LABELS}/.gitattributes")
    labels = dict.fromkeys(labels_path(project, suite) for suite in project.suites.values())
    return [
        *(project.evals / name for name in names),
        *(path for path in labels if not is_foreign(read_or_none(path) or b"")),
    ]
