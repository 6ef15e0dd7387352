"""Which files a search may change, and which it must keep from proposers and candidates."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from floorline.errors import UsageError
from floorline.files import read_or_none, shown
from floorline.graders.registry import BUILT_IN
from floorline.model.suites import Project, Suite
from floorline.project import git
from floorline.project.config import StrPath
from floorline.project.floors_file import floors_path
from floorline.project.gold_files import gold_paths
from floorline.project.paths import own_paths
from floorline.project.suites import LoadedProject
from floorline.runs.checkout import NEVER_COPIED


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
        yield from ((path, f"the gold of {suite.name}") for path in gold_paths(project, suite))
        if outputs := suite.target.outputs_file:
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
    names = [spec.name for spec in suite.grader.each().values() if spec.name not in BUILT_IN]
    if not names:
        return []
    from floorline.graders.custom import reference
    from floorline.project.sources import digest_source

    sources = (digest_source(reference(n), lambda file: read_or_none(root / file)) for n in names)
    return [file for source in sources for file in source]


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
