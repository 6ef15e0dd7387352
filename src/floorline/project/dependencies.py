"""The files that a suite's outputs depend on."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from floorline.errors import DataError
from floorline.files import SCRATCH, shown
from floorline.model.suites import Project, Suite
from floorline.model.targets import OutputsSpec, PythonSpec
from floorline.project import git
from floorline.project.paths import own_paths

_NEVER = {".git", SCRATCH, "__pycache__", ".DS_Store"}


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
                remedy="Correct the glob, which starts from the folder of floorline.toml. As it "
                "stands, no change could make the recording stale.",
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
    """The file itself, or a folder's files less those that git ignores."""
    if not (root / name).is_dir():
        return [shown(root / name, root)]
    return sorted(_unignored(root, _walk(root / name)))


def matches(project: Project, suite: Suite, pattern: str) -> set[str]:
    """A wildcard or a folder passes over the eval's own files, and those that git ignores."""
    root = project.root
    if (root / pattern).is_file():
        return {shown(root / pattern, root)}
    own = {project.config, root / suite.cases, *own_paths(project)}
    own = {Path(os.path.normpath(path)) for path in own}
    hits = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    paths = {Path(os.path.normpath(root / hit)) for hit in hits}
    tops = (path for path in paths if path.parent not in paths)
    files = (file for path in tops for file in _walk(path) if own.isdisjoint((file, *file.parents)))
    return _unignored(root, files)


def _walk(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = [] if "pyvenv.cfg" in names else set(folders) - _NEVER
        yield from filter(Path.is_file, (Path(parent, name) for name in names))


def _unignored(root: Path, files: Iterable[Path]) -> set[str]:
    names = {shown(file, root) for file in files}
    names = {name for name in names if _NEVER.isdisjoint(name.split("/"))}
    return names - git.ignored(root, sorted(names)) or names
