"""Scratch copies of the checkout or of a commit, and running a target in one.

A rehearsal, a candidate of `optimize` and an agent's golden repo all get their files here.
"""

import contextlib
import dataclasses
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from floorline.errors import DataError
from floorline.files import SCRATCH
from floorline.model.suites import Project
from floorline.model.targets import AgentSpec, Revision, TargetSpec
from floorline.project import git
from floorline.runs import redirect
from floorline.runs.job import Job
from floorline.runs.worker.pool import interpreter

NEVER_COPIED = frozenset({".git", SCRATCH, "__pycache__"})
_LARGEST_COPIED = 32 << 20
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_PLAIN_GIT = (
    "core.autocrlf=false",
    "core.fsmonitor=false",
    "core.quotePath=false",
    f"core.hooksPath={os.devnull}",
    f"core.excludesFile={os.devnull}",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "user.name=Developer",
    "user.email=developer@example.invalid",
)


@dataclass(frozen=True)
class ScratchCopy:
    """A copy of the folder `top`, with no git history, without the paths in `left_out`.

    Everything keeps its whole path under `holder`, so that `../data` is still `../data`.
    With `is_whole` it has all that its target may use, so a module that it lacks is not found.
    """

    project: Project
    top: Path
    holder: Path
    left_out: frozenset[Path]
    is_whole: bool = False

    def at(self, original: Path) -> Path:
        """Where a path stands in the copy, whether or not it is there."""
        whole = Path(os.path.normpath(original))
        return self.holder / whole.relative_to(whole.anchor)

    @property
    def path(self) -> Path:
        """The copy of `top`."""
        return self.at(self.top)

    @property
    def root(self) -> Path:
        """The copy of the folder of floorline.toml."""
        return self.at(self.project.root)

    @contextlib.contextmanager
    def duplicate(self) -> Iterator["ScratchCopy"]:
        """A copy of this copy, which later edits to the checkout do not reach."""
        with temporary_folder(self.project) as holder:
            with copying():
                shutil.copytree(self.holder, holder, symlinks=True, dirs_exist_ok=True)
            yield dataclasses.replace(self, holder=holder)

    def add(self, original: Path, *, link: bool = False) -> None:
        """Bring a file or folder that the copy lacks, even one that was left out by name.

        A folder that holds something left out is never linked.
        """
        there = self.at(original)
        if os.path.lexists(there) or not (original.is_file() or original.is_dir()):
            return
        with copying():
            there.parent.mkdir(parents=True, exist_ok=True)
            if link and not any(path.is_relative_to(original) for path in self.left_out):
                there.symlink_to(original, original.is_dir())
            elif original.is_file():
                shutil.copy(original, there)
            else:
                copy_files(original, there, without=self.left_out - {original})

    def fill(self, original: Path) -> None:
        """Like `add`, and a folder gets every file that it lacks, be it ignored or in `.git`."""

        def skipped(folder: str, names: list[str]) -> list[str]:
            paths = (Path(folder, name) for name in names)
            return [
                path.name
                for path in paths
                if path.name == SCRATCH or is_environment(path) or self._leaves_out(path)
            ]

        if not original.is_dir():
            self.add(original)
            return
        with copying():
            shutil.copytree(
                original,
                self.at(original),
                ignore=skipped,
                copy_function=lambda source, to: os.path.lexists(to) or shutil.copy(source, to),
                ignore_dangling_symlinks=True,
                dirs_exist_ok=True,
            )

    def ignored(self) -> list[Path]:
        """What git ignores in the checkout, such as models and build output."""
        names: list[str] = []
        if git.top_level(self.top) == self.top:
            with contextlib.suppress(git.GitError):
                flags = ("-z", "-oi", "--exclude-standard", "--directory")
                names = git.paths(git.git(self.top, "ls-files", *flags))
        paths = (self.top / name for name in names if NEVER_COPIED.isdisjoint(name.split("/")))
        return [path for path in paths if not self._leaves_out(path)]

    def add_ignored(self, paths: Iterable[Path]) -> None:
        """Bring these of `ignored()`. A large one is linked, so a write to it is not contained."""
        for path in paths:
            self.add(path, link=_is_large(path))

    def link_environments(self) -> None:
        """Installed packages are too big to copy, and do not work once moved."""
        project = self.project
        if project.interpreter and not Path(project.interpreter).is_absolute():
            named = Path(os.path.normpath(project.root / project.interpreter))
            self.add(next(filter(is_environment, (named, *named.parents[:2])), named), link=True)
        with copying():
            for folder in (project.root, *project.root.parents):
                if folder.is_relative_to(self.top):
                    for environment in filter(is_environment, sorted(folder.iterdir())):
                        self.add(environment, link=True)

    def moved(self, path: str) -> str:
        """The copy of an absolute path. What is linked or was not copied keeps its own name."""
        if not Path(path).is_absolute():
            return path
        real = Path(os.path.realpath(path))
        there = self.at(real)
        is_copied = real.is_relative_to(self.top) and there.exists() and there.resolve() == there
        return str(there) if is_copied else path

    def search_paths(self) -> dict[str, str]:
        """The variables that list folders, with the checkout's folders led into the copy."""
        return {
            name: os.pathsep.join(map(self.moved, os.environ[name].split(os.pathsep)))
            for name in _SEARCH_PATHS
            if os.environ.get(name)
        }

    def variables(self) -> dict[str, str]:
        """What a process needs to run the copy's code, even under an editable install."""
        paths = self.search_paths()
        folders = [paths.get("PYTHONPATH")]
        if self.is_whole:
            paths["FLOORLINE_COPY_IS_WHOLE"] = "1"
            folders.append(str(self.root / "src"))  # before an installed copy of the same package
        python_path = os.pathsep.join(filter(None, folders))
        return paths | redirect.variables(self.top, self.path, python_path)

    def job(self, job: Job) -> Job:
        """The job with its target run in the copy. The grader and the gold stay the checkout's."""
        project, suite = job.project, job.suite
        inherited = os.environ.items() if self.is_whole else ()
        env = {k: v for k, v in inherited if k != "HOME" and self.moved(v) != v} | dict(job.env)
        return dataclasses.replace(
            job,
            project=msgspec.structs.replace(
                project,
                config=self.at(project.config),
                interpreter=project.interpreter and interpreter(project),
            ),
            suite=msgspec.structs.replace(
                suite,
                target=self._target(suite.target),
                setup=self._setting(suite.setup),
                args=self._setting(suite.args),
            ),
            env={name: self.moved(value) for name, value in env.items()} | self.variables(),
        )

    def unrooted(self, text: str) -> str:
        """What was said in the copy, without the copy's path."""
        return text.replace(f"{self.root}{os.sep}", "").replace(str(self.holder), "")

    def _leaves_out(self, path: Path) -> bool:
        return any(map(Path(os.path.realpath(path)).is_relative_to, self.left_out))

    def _target(self, target: TargetSpec) -> TargetSpec:
        settings, root = self._setting(msgspec.to_builtins(target)), self.project.root
        golden = target.workspace if isinstance(target, AgentSpec) else None
        if isinstance(golden, Revision) and (root / golden.git).exists():  # a copy has no history
            settings["workspace"]["git"] = str(root / golden.git)
        return msgspec.convert(settings, type(target))

    def _setting(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self._setting(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._setting(item) for item in value]
        if isinstance(value, str):
            return value.replace(f"{self.top}{os.sep}", f"{self.path}{os.sep}")
        return value


@contextlib.contextmanager
def scratch_copy(
    project: Project,
    *,
    commit: str | None = None,
    without: Iterable[Path] = (),
    top: Path | None = None,
) -> Iterator[ScratchCopy]:
    """A copy of the work tree as it is on disk, or of a commit, that is removed afterwards.

    `top` is the folder to copy: the whole checkout unless it is given. Raises DataError.
    """
    top = top or checkout_of(project)
    left_out = frozenset((top / path).resolve() for path in without)
    with temporary_folder(project) as holder:
        copy = ScratchCopy(project, top, holder, left_out)
        if commit is None:
            copy_files(top, copy.path, without=left_out)
            if not copy.at(project.config).exists():  # a project in a folder that git ignores
                copy_files(project.root, copy.root, without=left_out)
        else:
            _copy_commit(copy, commit)
        yield copy


def checkout_of(project: Project) -> Path:
    """The top of the git checkout, or outside git the project's folder."""
    return (git.top_level(project.root) or project.root).resolve()


def make_temporary_folder(project: Project) -> Path:
    """A new folder outside the checkout, so that `..` does not lead to the gold."""
    checkout = checkout_of(project)
    for parent in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
        if Path(parent).is_dir() and not Path(parent).resolve().is_relative_to(checkout):
            return Path(tempfile.mkdtemp(prefix="floorline-", dir=parent)).resolve()
    raise OSError(0, "the temp folder is inside the checkout")


@contextlib.contextmanager
def temporary_folder(project: Project) -> Iterator[Path]:
    with copying():
        folder = make_temporary_folder(project)
    try:
        yield folder
    finally:
        remove_tree(folder)


def remove_tree(folder: Path) -> None:
    """Remove a scratch folder, read-only parts included."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (".", *folders, *files)):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def copy_files(source: Path, destination: Path, *, without: Iterable[Path] = ()) -> None:
    """Copy `project_files(source)` as they are on disk, except the files and folders in `without`.

    A link that stays inside `source` points into the copy. One that leaves it is replaced by
    what it names, so that writing through it changes no original.
    """
    source = source.resolve()
    left_out = {(source / path).resolve() for path in without}
    with copying():
        _copy(source, destination, left_out, (source,))


def project_files(folder: Path) -> list[Path]:
    """Tracked files and those that git does not ignore; outside git, all but environments."""
    names: list[str] = []
    if git.top_level(folder):
        with contextlib.suppress(git.GitError):
            names = git.paths(git.git(folder, "ls-files", "-z", "-co", "--exclude-standard"))
    if not names:  # no checkout, or a folder that is ignored as a whole
        return sorted(_walk(folder))
    found = []
    for name in sorted(set(names)):
        path = folder / name
        if NEVER_COPIED.intersection(name.split("/")):
            continue
        if path.is_symlink() or path.is_file():
            found.append(path)
        elif path.is_dir():  # a submodule, or a repo inside this one
            found += project_files(path)
    return found


@contextlib.contextmanager
def copying() -> Iterator[None]:
    """Turn a failure to make a copy into a clear error."""
    try:
        yield
    except OSError as error:
        name = Path(error.filename).name if error.filename else "the project"
        raise DataError(
            "cannot-copy",
            f"{name} cannot be copied: {error.strerror or 'a file is unreadable'}",
            remedy="Make it readable or have git ignore it, and leave space in the temp folder.",
        ) from error


def is_environment(folder: Path) -> bool:
    marks = (folder / "pyvenv.cfg", folder / "conda-meta")
    return folder.name == "node_modules" or any(map(os.path.exists, marks))


def plain_git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """git as it behaves with nobody's settings."""
    settings = [word for setting in _PLAIN_GIT for word in ("-c", setting)]
    return git.git(folder, *settings, *arguments, stdin=stdin)


def clone(source: str, folder: Path, *, cwd: Path) -> None:
    """A clone with no files yet: `check_out` writes them."""
    plain_git(cwd, "clone", "--quiet", "--no-checkout", "--", source, str(folder))


def check_out(folder: Path, commit: str) -> None:
    """A clone of a shallow repo gets its branches only, so the commit may have to be fetched."""
    if git.ask(folder, "cat-file", "-t", commit) is None:
        plain_git(folder, "fetch", "--quiet", "--depth=1", "origin", commit)
    plain_git(folder, "checkout", "--quiet", "--detach", commit)


def _copy_commit(copy: ScratchCopy, commit: str) -> None:
    with temporary_folder(copy.project) as folder:
        try:
            _check_out_with_submodules(copy.top, commit, folder)
        except git.GitError as error:
            cause = str(error).rpartition("\n")[2]
            raise DataError(
                "base-not-fetched",
                f"the files of {commit[:12]} cannot be read: {cause}",
                remedy="Fetch that commit in full, with no filter, and its submodules.",
            ) from error
        for link in filter(Path.is_symlink, project_files(folder)):
            if (named := link.readlink()).is_relative_to(copy.top):  # it leads to the work tree
                link.unlink()
                link.symlink_to(folder / named.relative_to(copy.top))
        inside = [path for path in copy.left_out if path.is_relative_to(copy.top)]
        copy_files(folder, copy.path, without=[path.relative_to(copy.top) for path in inside])


def _check_out_with_submodules(repo: Path, commit: str, folder: Path) -> None:
    """A submodule that the work tree has not checked out stays empty here too."""
    named = git.git(repo, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
    clone(str(repo), folder, cwd=repo)
    check_out(folder, named.decode().strip())
    for entry in git.paths(git.git(folder, "ls-tree", "-r", "-z", "HEAD")):
        _mode, kind, pinned, name = entry.split(maxsplit=3)
        if kind == "commit" and (repo / name / ".git").exists():
            _check_out_with_submodules(repo / name, pinned, folder / name)


def _is_large(place: Path) -> bool:
    """An environment counts as large, since a copy of one does not work."""
    if is_environment(place) or place.is_symlink():
        return True
    size = 0
    for path in _walk(place) if place.is_dir() else filter(Path.exists, [place]):
        size += max(path.lstat().st_size, 4096)
        if size > _LARGEST_COPIED:
            return True
    return False


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name in NEVER_COPIED:
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and not (path / "pyvenv.cfg").exists():
            yield from _walk(path)


def _copy(source: Path, destination: Path, left_out: set[Path], entered: tuple[Path, ...]) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for path in project_files(source):
        real = Path(os.path.realpath(path))
        if not left_out.isdisjoint((real, *real.parents)):
            continue
        copy = destination / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() and real.is_relative_to(source):
            copy.symlink_to(os.path.relpath(real, path.parent), real.is_dir())
        elif real.is_file():
            shutil.copy(real, copy)
            copy.chmod(copy.stat().st_mode | stat.S_IWUSR)
        elif real.is_dir() and not any(above.is_relative_to(real) for above in entered):
            _copy(real, copy, left_out, (*entered, real))
