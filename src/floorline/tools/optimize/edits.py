"""A version as its differences from the original: finding, writing and showing them."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from floorline.digests import digest
from floorline.errors import DataError, UsageError
from floorline.files import read_or_none, shown
from floorline.graders.registry import BUILT_IN
from floorline.model.suites import Project, Suite
from floorline.project import git
from floorline.project.config import StrPath
from floorline.project.floors_file import floors_path
from floorline.project.paths import own_paths
from floorline.project.suites import LoadedProject
from floorline.runs.checkout import NEVER_COPIED, remove_tree
from floorline.tools.optimize.rule import ORIGINAL

# Which files a search may change, and which it must keep from proposers and candidates.


@dataclass(frozen=True)
class Scope:
    """`top` is the folder that is copied, and `editable` are files and folders relative to it.

    `gold` is in no copy. `grading` may be read but not edited. Both say what each path is.
    """

    project: Project
    top: Path
    editable: tuple[str, ...]
    gold: dict[Path, str]
    grading: dict[Path, str]

    @property
    def root(self) -> Path:
        return self.project.root

    def is_gold(self, path: Path) -> bool:
        return any(map(_real(path).is_relative_to, self.gold))

    def allows(self, name: str) -> bool:
        return any(name == path or name.startswith(f"{path}/") for path in self.editable)

    def shown(self, name: str) -> str:
        """The path from the folder of floorline.toml, where a proposer works."""
        return shown(self.top / name, self.root)

    def name_of(self, path: Path) -> str:
        return shown(_real(path), self.top)


def scope_of(loader: LoadedProject, edit: Sequence[StrPath]) -> Scope:
    """Raises UsageError for a path that is missing, or by which a candidate could grade itself."""
    project = loader.project
    top = git.top_level(project.root)
    if top is None or git.ignored(project.root, [project.config.name]):
        top = project.root
    gold = {_real(path): what for path, what in _gold(loader)}
    grading = {_real(path): what for path, what in _grading(project)}
    top = _real(top)
    paths = (_editable(Path(path), project.root, top, gold | grading) for path in edit)
    return Scope(project, top, tuple(sorted({shown(p, top) for p in paths})), gold, grading)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _gold(loader: LoadedProject) -> Iterator[tuple[Path, str]]:
    project = loader.project
    for path in own_paths(project):
        if path != floors_path(project):  # the floors may be read
            yield path, "a record of earlier runs"
    for suite in project.suites.values():
        yield project.root / suite.cases, f"the gold of {suite.name}"
        for key in ("outputs", "writes"):
            if outputs := getattr(suite.target, key, None):
                yield project.root / outputs, f"the outputs of {suite.name}"
        for name in loader.grader(suite).files() if loader.tier(suite) else ():
            yield project.root / name, f"part of the grader of {suite.name}"


def _grading(project: Project) -> Iterator[tuple[Path, str]]:
    yield project.config, "the config"
    yield floors_path(project), "the floors"
    for suite in project.suites.values():
        for name in _grader_source(suite, project.root):
            yield project.root / name, f"source of the grader of {suite.name}"


def _grader_source(suite: Suite, root: Path) -> list[str]:
    if suite.grader.name in BUILT_IN:
        return []
    from floorline.graders.custom import reference
    from floorline.project.sources import digest_source

    return list(digest_source(reference(suite.grader.name), lambda name: read_or_none(root / name)))


def _editable(given: Path, root: Path, top: Path, protected: dict[Path, str]) -> Path:
    """A path is taken from the current folder, or failing that from the project's."""
    path = _real(given if os.path.lexists(given) else root / given)
    if not (path.is_file() or path.is_dir()):
        raise _refused(given, "does not exist", "Name a file or a folder that the target reads.")
    if not path.is_relative_to(top) or NEVER_COPIED.intersection(path.relative_to(top).parts):
        raise _refused(given, "is not among the project's files", "Name one inside the checkout.")
    for other, what in protected.items():
        holds = other != path and other.is_relative_to(path)
        if holds or path.is_relative_to(other) or (other.exists() and path.samefile(other)):
            problem = f"holds {shown(other, root)}, {what}" if holds else f"is {what}"
            raise _refused(
                given,
                problem,
                "A candidate that could change how it is judged would prove nothing. Name only "
                "what the target reads, such as its prompt or its code.",
            )
    return path


def _refused(path: Path, problem: str, remedy: str) -> UsageError:
    return UsageError("bad-edit", f"--edit {path.as_posix()} {problem}", remedy=remedy)


class File(Struct, frozen=True):
    content: bytes
    executable: bool = False

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))


Files = Mapping[str, File | None]
"""By path from the top of the checkout. None is a file that is not there."""
Listing = dict[str, tuple[int, str]]
"""Each path's mode, and its content's digest or where it links to."""


def version_of(edits: Files) -> str:
    parts = [
        [name, file and hashlib.sha256(file.content).hexdigest(), file and file.executable]
        for name, file in sorted(edits.items())
    ]
    return digest(parts)[:12] if parts else ORIGINAL


def listing(folder: Path) -> Listing:
    """No link is followed, and nothing but a plain file is opened."""
    return {path.relative_to(folder).as_posix(): _state(path) for path in entries(folder)}


def entries(place: Path) -> Iterator[Path]:
    """The place itself unless it is a folder, and else all but the folders inside it."""
    if place.is_symlink() or not place.is_dir():
        yield place
    for parent, folders, files in os.walk(place):
        folders[:] = sorted(set(folders) - NEVER_COPIED)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (
            Path(parent, name) for name in sorted([*files, *links]) if name not in NEVER_COPIED
        )


def _state(path: Path) -> tuple[int, str]:
    try:
        mode = path.lstat().st_mode
        if not stat.S_ISREG(mode):
            return mode, str(path.readlink()) if stat.S_ISLNK(mode) else ""
        with path.open("rb") as file:
            return mode, hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return 0, ""


def write_into(folder: Path, edits: Files) -> None:
    """For a scratch folder. Removals go first, since a file may give way to a folder."""
    for name in sorted(edits, key=lambda name: edits[name] is not None):
        path = folder / name
        if (file := edits[name]) is None:
            path.unlink(missing_ok=True)
            continue
        if path.is_dir():
            remove_tree(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
        set_executable(path, file.executable)


def set_executable(path: Path, executable: bool) -> None:
    mode = path.stat().st_mode
    if executable != bool(mode & stat.S_IXUSR):
        path.chmod(mode | (mode & 0o444) >> 2 if executable else mode & ~0o111)


def patch(old: Files, new: Files) -> bytes:
    """What `git apply` needs to turn one set of files into the other, whatever git's settings."""
    changed = [name for name in {*old, *new} if old.get(name) != new.get(name)]
    if not changed:
        return b""
    with tempfile.TemporaryDirectory(prefix="floorline-") as holder:
        folder = Path(holder)
        try:
            git.git(folder, "init", "-q", "--bare", "--template=")
            trees = [
                _tree(folder, {name: side.get(name) for name in changed}) for side in (old, new)
            ]
            return git.git(folder, "--git-dir=.", "diff-tree", "-p", "--binary", *trees)
        except git.GitError as error:
            raise DataError(
                "needs-git", f"the patch cannot be made: {error}", remedy="Put git on the PATH."
            ) from error


def _tree(repo: Path, files: Files) -> str:
    def run(*arguments: str, stdin: bytes = b"") -> str:
        return git.git(repo, "--git-dir=.", *arguments, stdin=stdin).decode().strip()

    lines = [
        f"{100755 if file.executable else 100644} "
        f"{run('hash-object', '-w', '--no-filters', '--stdin', stdin=file.content)}\t{name}\0"
        for name, file in files.items()
        if file
    ]
    (repo / "index").unlink(missing_ok=True)
    run("update-index", "-z", "--index-info", stdin="".join(lines).encode())
    return run("write-tree")
