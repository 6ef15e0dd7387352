"""The gate as the base commit had it."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from floorline.errors import DataError
from floorline.files import read_or_none, shown, writing
from floorline.formats.text import decode
from floorline.model.baselines import Baseline, Sidecar
from floorline.model.floors import Floors
from floorline.model.suites import Project, Suite
from floorline.project import git
from floorline.project.baselines import baseline_path, parse_baseline, parse_sidecar, sidecar_path
from floorline.project.columns import Layout
from floorline.project.config import CONFIG, parse_project
from floorline.project.floors_file import floors_path, parse_floors
from floorline.project.git import Snapshot
from floorline.project.tomls import as_usage_error

T = TypeVar("T")


@dataclass(frozen=True)
class Earlier:
    """`project` has the paths that its files had, and `snapshot` their contents."""

    snapshot: Snapshot
    project: Project
    floors: Floors

    def read(self, name: str) -> bytes | None:
        """A file as it was. One that git does not hold can only be taken as it is."""
        path = self.project.root / name
        content = None if self.snapshot.lacks(path) else self.snapshot.read(path)
        is_apart = content is None and path.is_file() and not self._is_held(path)
        return read_or_none(path) if is_apart else content

    def folder(self, name: str) -> dict[str, bytes]:
        """The files that a folder held, by their paths from the project."""
        root = self.project.root
        files = self.snapshot.files(root / name).items()
        return {shown(root / name / inner, root): content for inner, content in files if inner}

    def _is_held(self, path: Path) -> bool:
        inside = path.resolve().is_relative_to(self.snapshot.top)
        return inside and not git.ignored(self.snapshot.top, [str(path)])

    def sidecar(self, suite: str) -> Sidecar | None:
        content = self.snapshot.read(sidecar_path(self.project.evals, suite))
        with contextlib.suppress(DataError):
            return parse_sidecar(content, "", suite, "")
        return None

    def baseline(self, sidecar: Sidecar) -> Baseline | None:
        content = self.snapshot.read(baseline_path(self.project.evals, sidecar.suite))
        with contextlib.suppress(DataError):
            return parse_baseline(content, sidecar, "", "")
        return None

    def has_changed(self, path: Path) -> bool:
        """Whether git sees a difference in a file or folder since the commit."""
        top, commit = self.snapshot.top, self.snapshot.commit
        edited = git.ask(top, "diff", "--name-only", commit, "--", str(path))
        return bool(edited or git.ask(top, "ls-files", "-o", "--exclude-standard", "--", str(path)))

    def has_same_cases(self, suite: Suite, now: Path) -> bool:
        """Whether the file at `now` is, byte for byte, what the suite had."""
        path = self.project.root / suite.cases
        if now.is_dir():
            return False
        then = self.snapshot.read(path)
        return then is not None and then == read_or_none(now)

    def load(self, name: str, layout: Layout, read: Callable[[Path, Layout], T]) -> T | None:
        """What `read` makes of a file or folder as it was. None if git did not hold it."""
        path = self.project.root / name
        files = self.snapshot.files(path)
        if not files:
            return None
        with writing(path, self.project.root), tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, path.name or "cases")
            for inner, content in files.items():
                (copy / inner).parent.mkdir(parents=True, exist_ok=True)
                (copy / inner).write_bytes(content)
            return read(copy, replace(layout, root=Path(folder)))


def earlier(project: Project, commit: str) -> Earlier | None:
    """None if the commit has no floorline. Raises UsageError if its files are malformed."""
    top = git.top_level(project.root)
    if top is None:
        raise DataError(
            "base-not-fetched",
            "git sees no work tree here, so the base cannot be read",
            remedy="Run the gate in a checkout.",
        )
    snapshot = Snapshot(top.resolve(), commit)
    config = project.config if snapshot.read(project.config) else _moved_from(snapshot, project)
    config = config or _above(snapshot, project)
    if config is None:
        return None
    then = parse_project(_text(snapshot, config), config, check_version=False)
    path = floors_path(then)
    return Earlier(snapshot, then, parse_floors(_text(snapshot, path), shown(path, then.root)))


def _moved_from(snapshot: Snapshot, project: Project) -> Path | None:
    """A config that the base had and the work tree lacks: moving one is no first adoption."""
    names = dict.fromkeys([CONFIG, project.config.name])
    gone = (path for name in names for path in snapshot.named(name) if not path.exists())
    return next((path for path in gone if not _is_sparse(snapshot.top, path)), None)


def _above(snapshot: Snapshot, project: Project) -> Path | None:
    """The config that the base used in this folder: a new one nearer by is no first adoption."""
    folders = (
        up for up in (project.root, *project.root.parents) if up.is_relative_to(snapshot.top)
    )
    return next((up / CONFIG for up in folders if snapshot.read(up / CONFIG)), None)


def _is_sparse(top: Path, path: Path) -> bool:
    """A sparse checkout leaves files out that are still in the commit."""
    return (git.ask(top, "ls-files", "-t", "--", str(path)) or "").startswith("S ")


def _text(snapshot: Snapshot, path: Path) -> str:
    with as_usage_error():
        return decode(snapshot.read(path) or b"", file=shown(path, snapshot.top)).text
