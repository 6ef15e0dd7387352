"""The files that a suite's outputs depend on."""

import functools
import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from floorline.digests import digest, digest_bytes, digest_file
from floorline.errors import DataError
from floorline.files import SCRATCH, shown
from floorline.model.suites import Project, Suite
from floorline.model.targets import OutputsSpec, PythonSpec
from floorline.project import git
from floorline.project.gold_files import gold_paths
from floorline.project.paths import own_paths
from floorline.project.python_text import without_comments

_NEVER = {".git", SCRATCH, "__pycache__", ".DS_Store"}
_FLOORLINE = Path(__file__).resolve().parents[1]
ABSENT = "absent"


def module_files(module: str) -> list[str]:
    """Where a module of the project could be, relative to its root, in the order Python tries."""
    if module.endswith(".py"):
        return [module]
    stem = module.replace(".", "/")
    return [f"{top}{stem}{end}" for top in ("", "src/") for end in ("/__init__.py", ".py")]


def dependencies(project: Project, suite: Suite) -> list[str]:
    """The target's own module or prompt, and all that `depends_on` matches. Raises DataError."""
    found = set(own_files(project, suite))
    for pattern in suite.depends_on:
        matched = matches(project, suite, pattern)
        if not matched:
            raise DataError(
                "no-such-dependency",
                f'depends_on has "{pattern}", which matches no file',
                remedy="Correct the glob, which starts from the folder of floorline.toml. Until "
                "then, no change could make the recording stale.",
            )
        found |= matched
    if suite.lane == "live" and isinstance(suite.target, PythonSpec) and not found:
        raise DataError(
            "no-such-dependency",
            f"the module of {suite.target.python} is not in the project's folder or its src/",
            remedy="Correct the name, or list the target's files under depends_on.",
        )
    return sorted(found)


def own_files(project: Project, suite: Suite) -> list[str]:
    target, root = suite.target, project.root
    names = target.files()
    if function := target.python if isinstance(target, PythonSpec) else target.tool_function:
        places = module_files(function.rpartition(":")[0])
        names = [*names, *[name for name in places if (root / name).is_file()][:1]]
    elif isinstance(target, OutputsSpec) and target.outputs:
        names = [*names, target.outputs]
    return [file for name in names for file in files_in(root, name)]


def files_in(root: Path, name: str) -> list[str]:
    """The file itself, or a folder's files except those that git ignores."""
    if not (root / name).is_dir():
        return [shown(root / name, root)]
    return sorted(_unignored(root, _walk(root / name)))


def matches(project: Project, suite: Suite, pattern: str) -> set[str]:
    """A wildcard or a folder skips the eval's own files, and those that git ignores."""
    root = project.root
    if (root / pattern).is_file():
        return {shown(root / pattern, root)}
    own = {project.config, *gold_paths(project, suite), *own_paths(project)}
    own = {Path(os.path.normpath(path)) for path in own}
    hits = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    paths = {Path(os.path.normpath(root / hit)) for hit in hits}
    tops = (path for path in paths if path.parent not in paths)
    files = (file for path in tops for file in _walk(path) if own.isdisjoint((file, *file.parents)))
    return _unignored(root, files)


def _walk(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, except one that leads back to a folder `above`."""
    if path.is_file():
        yield path
    elif path.is_dir() and not (path / "pyvenv.cfg").exists():
        real = path.resolve()
        if not any(folder.is_relative_to(real) for folder in above):
            for name in _names_in(path):
                yield from _walk(path / name, (*above, real))


def _names_in(folder: Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir()} - _NEVER
    except OSError:
        return set()


def _unignored(root: Path, files: Iterable[Path]) -> set[str]:
    names = {shown(file, root) for file in files}
    names = {name for name in names if _NEVER.isdisjoint(name.split("/"))}
    return names - ignored(root, names) or names


def ignored(root: Path, names: Iterable[str]) -> set[str]:
    """Those that git ignores, by the name given or by that of the file which a link leads to."""
    top = _checkout_of(root)

    @functools.cache
    def as_git_sees(path: Path) -> tuple[Path, bool]:
        """git refuses a path that goes through a link or into a submodule."""
        if path == top:
            return path, False
        above, is_cut = as_git_sees(path.parent)
        return (above, True) if is_cut else (path, path.is_symlink() or _is_checkout(path))

    def spellings(name: str) -> Iterator[str]:
        path = Path(os.path.normpath(root / name))
        for each in {path, Path(os.path.realpath(path))}:
            if top in each.parents:
                yield shown(as_git_sees(each)[0], top)

    asked = {name: set(spellings(name)) for name in names}
    found = git.ignored(top, sorted(set().union(*asked.values())))
    return {name for name in asked if asked[name] & found}


def _is_checkout(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _checkout_of(root: Path) -> Path:
    return next(filter(_is_checkout, (root, *root.parents)), root)


def digest_of(root: Path, name: str, *, raw: bool = False) -> str:
    """Python counts without its comments, unless `raw`. `folder/` stands for the names in it."""
    path = root / name
    try:
        if name.endswith("/"):
            files = {name + each for each in _names_in(path) if _holds_file(path / each)}
            return digest(sorted(files - ignored(root, files)))
        if not path.is_file():
            return ABSENT
        if raw or not name.endswith(".py"):
            return digest_file(path)
        return digest_bytes(without_comments(path.read_bytes()))
    except OSError:
        return ABSENT


def _holds_file(path: Path) -> bool:
    """git keeps no empty folder."""
    return next(_walk(path), None) is not None


class ProjectFiles:
    """Tells the files of the project's checkout from all else that a process opens."""

    def __init__(self, project: Project) -> None:
        self._root, self._top = project.root, _checkout_of(project.root)
        self._real_top = self._top.resolve()
        self._own = {project.config, *own_paths(project)}
        self._unlisted = {project.evals, project.root, *project.root.parents}
        self._is_foreign = functools.cache(self._is_foreign_folder)

    def name_of(self, opened: str, *, is_folder: bool = False) -> str | None:
        """Its name from the project's folder, through the same links. None if it is no input."""
        path = Path(opened)
        for spelling in (path, Path(os.path.realpath(path))):
            if not spelling.is_relative_to(self._top) and spelling.is_relative_to(self._real_top):
                spelling = self._top / spelling.relative_to(self._real_top)
            if spelling.is_relative_to(self._top):
                if self._is_foreign(spelling) or (is_folder and spelling in self._unlisted):
                    return None
                if is_folder:
                    return f"{shown(spelling, self._root)}/"
                return None if os.path.isdir(spelling) else shown(spelling, self._root)  # noqa: PTH112
        return None

    def _is_foreign_folder(self, path: Path) -> bool:
        if path == self._top:
            return False
        is_tooling = path.name in _NEVER or path.suffix == ".egg-info" or path == _FLOORLINE
        is_environment = os.path.lexists(path / "pyvenv.cfg") and path != self._root
        return is_tooling or is_environment or path in self._own or self._is_foreign(path.parent)
