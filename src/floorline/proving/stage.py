"""A scratch copy of the checkout, in which the real gate can run and reach nothing outside."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from floorline.model.agents import AgentSpec, workspace_of
from floorline.model.suites import Project
from floorline.pipeline.loading import Loaded
from floorline.project import git
from floorline.project.dependencies import dependencies
from floorline.project.files import SCRATCH, writing
from floorline.project.floors_file import floors_path
from floorline.proving import redirect
from floorline.running.agents.golden import temporary_folder
from floorline.running.copies import copy_files, is_environment, link_to, remove_tree

_PULL_REQUEST = (
    "GITHUB_EVENT_",
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_",
    "CI_EXTERNAL_PULL_REQUEST_",
    "CI_PIPELINE_SOURCE",
)


@dataclass(frozen=True)
class Stage:
    """Everything keeps its whole path under `holder`, so that `../data` is still `../data`."""

    project: Project
    checkout: Path
    holder: Path

    def at(self, original: Path) -> Path:
        whole = Path(os.path.normpath(original))
        return self.holder / whole.relative_to(whole.anchor)

    @property
    def root(self) -> Path:
        return self.at(self.project.root)

    def environment(self, suites: Sequence[Loaded]) -> dict[str, str]:
        """No pull request is named, since the copy has no history to find its base in."""
        env = {k: v for k, v in git.clean_environment().items() if not k.startswith(_PULL_REQUEST)}
        for loaded in suites:
            for name, corpus in loaded.suite.corpus.items():
                if corpus.env and env.get(corpus.env):
                    env[corpus.env] = self._moved(str(loaded.corpora[name]))
        env |= redirect.variables(self.checkout, self.at(self.checkout), env.get("PYTHONPATH"))
        return env | {
            "PWD": str(self.root),
            "PATH": os.pathsep.join(map(self._moved, os.get_exec_path())),
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CEILING_DIRECTORIES": str(self.holder),
        }

    def _moved(self, path: str) -> str:
        real = Path(os.path.realpath(path))
        is_copied = Path(path).is_absolute() and self.at(real).exists()
        return str(self.at(real)) if is_copied and real.is_relative_to(self.checkout) else path

    def unrooted(self, text: str) -> str:
        """What the copy's gate said, without the copy's path."""
        return text.replace(f"{self.root}{os.sep}", "").replace(str(self.holder), "")


@contextlib.contextmanager
def staged(project: Project, suites: Sequence[Loaded]) -> Iterator[Stage]:
    """The checkout as it is on disk, with whatever the suites name that git does not hold."""
    checkout = (git.top_level(project.root) or project.root).resolve()
    with writing(Path("the temp folder"), Path()):
        stage = Stage(project, checkout, temporary_folder(project))
    try:
        copy_files(checkout, stage.at(checkout))
        with writing(Path("the scratch copy"), Path()):
            if not stage.at(project.config).exists():  # a project in a folder that git ignores
                copy_files(project.root, stage.root)
            for path in _named(project, suites):
                _add(path, stage.at(path))
            for folder in _environments(project, checkout):
                link_to(folder, stage.at(folder))
        yield stage
    finally:
        remove_tree(stage.holder)


def _named(project: Project, suites: Sequence[Loaded]) -> Iterator[Path]:
    root = project.root
    yield from (floors_path(project), project.evals / "baselines", root / SCRATCH / "corpus")
    for loaded in suites:
        suite = loaded.suite
        names = [suite.cases, *dependencies(project, suite), *loaded.built.files()]
        names += [place for c in suite.corpus.values() for place in (c.path, c.git) if place]
        if isinstance(suite.target, AgentSpec):
            workspaces = {workspace_of(case, suite.target) for case in loaded.cases}
            names += [w if isinstance(w, str) else f"{w.git}/.git" for w in workspaces if w]
        yield from (root / name for name in names if not Path(name).is_absolute())
        yield from (place for place in loaded.corpora.values() if place.is_relative_to(root))


def _add(original: Path, copy: Path) -> None:
    """Links are followed, and what is there already stays."""

    def copy_new(source: str, destination: str) -> None:
        if not os.path.lexists(destination):
            shutil.copy(source, destination)

    if original.is_dir():
        shutil.copytree(
            original,
            copy,
            ignore=_own_places,
            copy_function=copy_new,
            ignore_dangling_symlinks=True,
            dirs_exist_ok=True,
        )
    elif original.is_file():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy_new(str(original), str(copy))


def _own_places(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if name == SCRATCH or is_environment(Path(folder, name))]


def _environments(project: Project, checkout: Path) -> Iterator[Path]:
    if project.interpreter and not Path(project.interpreter).is_absolute():
        named = Path(os.path.normpath(project.root / project.interpreter))
        home = next(filter(is_environment, (named, *named.parents[:2])), named)
        if home.exists():
            yield home
    for folder in (project.root, *project.root.parents):
        if folder.is_relative_to(checkout):
            yield from filter(is_environment, sorted(folder.iterdir()))
