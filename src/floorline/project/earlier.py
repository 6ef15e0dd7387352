"""The gate as the base commit had it."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from floorline.errors import DataError
from floorline.files import read_or_none, shown, writing
from floorline.formats.text import decode
from floorline.model.baselines import Baseline, Sidecar
from floorline.model.cases import GoldSet
from floorline.model.floors import Floors
from floorline.model.suites import Project, Suite
from floorline.project import git
from floorline.project.baselines import baseline_path, parse_baseline, parse_sidecar, sidecar_path
from floorline.project.columns import Layout
from floorline.project.config import CONFIG, parse_project
from floorline.project.floors_file import floors_path, inherited, parse_floors
from floorline.project.git import Snapshot
from floorline.project.gold import load_gold
from floorline.project.gold_files import gold_files, is_glob, is_match, matching, split_glob
from floorline.project.heirs import as_named_in, with_heirs
from floorline.project.tomls import as_usage_error

T = TypeVar("T")


@dataclass(frozen=True)
class Earlier:
    """`project` has the paths that its files had, and `snapshot` their contents.

    A suite that has since gained arms has its heir's name.
    """

    snapshot: Snapshot
    project: Project
    floors: Floors

    def read(self, name: str) -> bytes | None:
        """A file as it was. For a file that is not in git, the current content is used."""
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

    def sidecar_content(self, suite: str) -> bytes | None:
        name = self.project.heirs.get(suite, suite)
        return self.snapshot.read(sidecar_path(self.project.evals, name))

    def sidecar(self, suite: str) -> Sidecar | None:
        content = self.sidecar_content(suite)
        with contextlib.suppress(DataError):
            return parse_sidecar(content, "", self.project.heirs.get(suite, suite), "")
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

    def gold_files(self, suite: Suite) -> list[str]:
        """What `cases` named then. A glob is matched against the files of the commit."""
        return gold_files(self.project, suite, self._matching)

    def _matching(self, entry: str) -> set[str] | None:
        root = self.project.root
        if not is_glob(entry) or self.snapshot.files(root / entry):
            return None
        folder, steps = split_glob(entry)
        inside = self.snapshot.names_in(root / folder)
        found = {
            Path(folder, name).as_posix() for name in inside if is_match(steps, name.split("/"))
        }
        # Those behind a link, and those that git does not hold.
        others = set(matching(root, entry) or ()) - found
        return found | {name for name in others if self.read(name) is not None}

    def has_same_cases(self, suite: Suite, now: Sequence[Path]) -> bool:
        """Whether the files `now` are, byte for byte, what the suite had."""
        names = self.gold_files(suite)
        if len(names) != len(now) or any(path.is_dir() for path in now):
            return False
        contents = (self.snapshot.read(self.project.root / name) for name in names)
        pairs = zip(contents, now, strict=True)
        return all(then is not None and then == read_or_none(path) for then, path in pairs)

    def gold(self, suite: Suite, layout: Layout, *, or_as_it_is: bool = False) -> GoldSet | None:
        """The cases as they were.

        None if git lacked a file, unless the current file may be used instead.
        """
        with contextlib.ExitStack() as stack:
            names = self.gold_files(suite)
            copies = [stack.enter_context(self._copied(name)) for name in names]
            if None in copies and not or_as_it_is:
                return None
            paths = [copy or self.project.root / n for copy, n in zip(copies, names, strict=True)]
            return load_gold(paths, replace(layout, root=paths[0].parent))

    def load(self, name: str, layout: Layout, read: Callable[[Path, Layout], T]) -> T | None:
        """What `read` makes of a file or folder as it was. None if it was not in git."""
        with self._copied(name) as copy:
            return read(copy, replace(layout, root=copy.parent)) if copy else None

    @contextlib.contextmanager
    def _copied(self, name: str) -> Iterator[Path | None]:
        path = self.project.root / name
        files = self.snapshot.files(path)
        with writing(path, self.project.root), tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, path.name or "cases")
            for inner, content in files.items():
                (copy / inner).parent.mkdir(parents=True, exist_ok=True)
                (copy / inner).write_bytes(content)
            yield copy if files else None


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
    floors = parse_floors(_text(snapshot, path), shown(path, then.root))
    then = as_named_in(project, with_heirs(then, floors, Earlier(snapshot, then, floors).sidecar))
    return Earlier(snapshot, then, inherited(floors, then))


def _moved_from(snapshot: Snapshot, project: Project) -> Path | None:
    """A config that the base had and the work tree lacks: moving a config does not skip the
    ratchet.
    """
    names = dict.fromkeys([CONFIG, project.config.name])
    gone = (path for name in names for path in snapshot.named(name) if not path.exists())
    return next((path for path in gone if not _is_sparse(snapshot.top, path)), None)


def _above(snapshot: Snapshot, project: Project) -> Path | None:
    """The base's config for this folder: adding a nearer one does not skip the ratchet."""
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
