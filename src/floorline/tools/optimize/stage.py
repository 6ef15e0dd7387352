"""The copies in which proposers work and candidates run. Neither holds the gold."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, listed
from floorline.files import read_or_none, shown
from floorline.graders.support.values import texts_in
from floorline.model.cases import Case
from floorline.model.suites import Project
from floorline.model.targets import AgentSpec, Revision, TargetSpec
from floorline.project import git
from floorline.runs.checkout import copy_files, copying, is_environment, link_to, remove_tree
from floorline.runs.job import Job
from floorline.runs.journal import CODE_SUFFIXES
from floorline.runs.targets.workspace import temporary_folder
from floorline.runs.worker.pool import interpreter
from floorline.tools.optimize.edits import (
    NEVER,
    File,
    Files,
    Listing,
    Scope,
    entries,
    listing,
    write_into,
)
from floorline.tools.prove import redirect

_LARGE = 32 << 20
_PROBES, _TELLTALE, _SHORTEST = 60, 3, 8


class Stage:
    """A snapshot of the checkout in `base`, so that work there goes on without moving a search.

    `hidden` are the cases that a proposer must not see.
    """

    def __init__(self, scope: Scope, base: Path, hidden: Sequence[Case]) -> None:
        self.scope = scope
        self._base = base
        self._hidden = hidden
        copy_files(scope.top, base, without=scope.gold)
        with copying():
            for name in scope.editable:
                if not (base / name).exists():  # git ignores it, or it is an empty folder
                    self._bring(scope.top / name, base)
            paths = (path for name in scope.editable for path in entries(base / name))
            self.original = {shown(p, base): File.at(p) for p in paths if not p.is_symlink()}
        self._watched = self._watch()

    def identity(self) -> str:
        """Changes with the editable files, any code, the gold, the floors and the config."""
        code = [path for path in entries(self._base) if path.suffix in CODE_SUFFIXES]
        states = {shown(path, self._base): listing(path) for path in code}
        watched = {name: state for name, state in self._watched.items() if "held-out." not in name}
        return digest(ascii(sorted((states | watched).items())))

    def check_untouched(self, names: Iterable[str] | None = None) -> None:
        """Raise DataError if the checkout's editable files, gold, floors or config changed."""
        now = self._watch()
        if changed := [name for name in names or now if now[name] != self._watched[name]]:
            raise DataError(
                "checkout-changed",
                f"{listed(map(self.scope.shown, changed))} changed in the checkout meanwhile",
                remedy="Restore it and add --resume. A proposer must edit the files in its "
                "working directory, and none by their path in the checkout.",
            )

    @contextlib.contextmanager
    def for_proposer(self, edits: Files) -> Iterator[Path]:
        with self._copy(edits) as copy:
            for name in self.telltales:
                (copy / name).unlink()
            yield copy

    @contextlib.contextmanager
    def for_run(self, edits: Files, needs: Iterable[Path]) -> Iterator[Path]:
        """With what git ignores, such as models and environments, and the gold in `needs`."""
        with self._copy(edits) as copy:
            with copying():
                for path in self._ignored:
                    if shown(path, self.scope.top) not in edits:
                        self._bring(path, copy, link=_is_large(path))
                for path in needs:
                    self._bring(path, copy)
                for path in self.scope.gold:  # a harness expects the folder that it writes to
                    if path.is_relative_to(self.scope.top) and path.parent.is_dir():
                        (copy / shown(path.parent, self.scope.top)).mkdir(
                            parents=True, exist_ok=True
                        )
            yield copy

    @contextlib.contextmanager
    def _copy(self, edits: Files) -> Iterator[Path]:
        with temporary(self.scope.project) as holder:
            copy = holder / (self.scope.top.name or "project")
            with copying():
                shutil.copytree(self._base, copy, symlinks=True)
                write_into(copy, edits)
            yield copy

    def _bring(self, path: Path, copy: Path, *, link: bool = False) -> None:
        there, gold = copy / path.relative_to(self.scope.top), self.scope.gold
        if os.path.lexists(there) or not (path.is_file() or path.is_dir()):
            return
        there.parent.mkdir(parents=True, exist_ok=True)
        if link and not any(other.is_relative_to(path) for other in gold):
            link_to(path, there)
        elif path.is_file():
            shutil.copy(path, there)
        else:
            copy_files(path, there, without=gold.keys() - {path})

    @cached_property
    def _ignored(self) -> list[Path]:
        top = self.scope.top
        try:
            flags = ("-z", "-oi", "--exclude-standard", "--directory")
            names = git.paths(git.git(top, "ls-files", *flags)) if git.top_level(top) == top else []
        except git.GitError:
            names = []
        paths = [top / name for name in names if NEVER.isdisjoint(name.split("/"))]
        paths += [marker.parent for marker in self.scope.root.glob("*/pyvenv.cfg")]
        return [path for path in paths if not self.scope.is_gold(path)]

    @cached_property
    def telltales(self) -> list[str]:
        """Files that quote several hidden cases: a copy of the gold, a saved run, a report."""
        asked = (max(texts_in(case.input), key=len, default="") for case in self._hidden)
        texts = sorted({text for text in map(_plainest, asked) if len(text) >= _SHORTEST})
        probes = texts[:: len(texts) // _PROBES + 1]
        found = []
        for path in entries(self._base):
            name = shown(path, self._base)
            if not path.is_symlink() and not self.scope.allows(name):
                content = read_or_none(path) or b""
                quoted = sum(probe in content for probe in probes)
                if quoted >= max(_TELLTALE, len(probes) // 10):
                    found.append(name)
        return found

    def _watch(self) -> dict[str, Listing]:
        scope = self.scope
        paths = [*scope.gold, *scope.grading, *(scope.top / name for name in scope.editable)]
        return {shown(path, scope.top): listing(path) for path in paths}


@contextlib.contextmanager
def temporary(project: Project) -> Iterator[Path]:
    with copying():
        folder = temporary_folder(project)
    try:
        yield folder
    finally:
        remove_tree(folder)


def _plainest(text: str) -> bytes:
    """The longest stretch of a text that every file format spells the same way."""
    marked = "".join(c if " " <= c <= "~" and c not in "\"'\\<>&" else "\n" for c in text[:400])
    return max(marked.split("\n"), key=len).strip().encode()


def _is_large(path: Path) -> bool:
    """An environment counts as large, since a copy of one does not work."""
    if is_environment(path) or path.is_symlink():
        return True
    size = 0
    for file in entries(path):
        size += max(file.lstat().st_size, 4096)
        if size > _LARGE:
            return True
    return False


# Pointing a job at a copy, so that the copy's code is what runs and not the checkout's.


@dataclass(frozen=True)
class Move:
    """From the checkout at `top` to its `copy`."""

    top: Path
    copy: Path

    def path(self, path: Path) -> Path:
        """What the copy lacks stays where it is."""
        if (
            path.is_relative_to(self.top)
            and (there := self.copy / path.relative_to(self.top)).exists()
        ):
            return there
        return path

    def job(self, job: Job) -> Job:
        """The grader and the gold stay the checkout's."""
        project, suite, python = job.project, job.suite, interpreter(job.project)
        config = self.copy / project.config.relative_to(self.top)
        return dataclasses.replace(
            job,
            project=msgspec.structs.replace(project, config=config, interpreter=python),
            suite=msgspec.structs.replace(
                suite,
                target=self._target(suite.target, project.root),
                setup=self._value(suite.setup),
                args=self._value(suite.args),
            ),
            env=self._environment(job),
        )

    def search_paths(self) -> dict[str, str]:
        """The variables that list folders, with those of the checkout led into the copy."""
        return {
            name: os.pathsep.join(map(self._entry, os.environ[name].split(os.pathsep)))
            for name in ("PATH", "PYTHONPATH", "NODE_PATH")
            if os.environ.get(name)
        }

    def _environment(self, job: Job) -> dict[str, str]:
        """An editable install names the checkout, so every Python gets the hook of a rehearsal."""
        env = {name: str(self.path(Path(value))) for name, value in job.env.items()}
        env |= self.search_paths()
        return env | redirect.variables(self.top, self.copy, env.get("PYTHONPATH"))

    def _entry(self, entry: str) -> str:
        """An environment is linked into the copy, and works best under its own name."""
        there = self.path(Path(entry))
        return str(there) if there.is_absolute() and there.resolve() == there else entry

    def _target(self, target: TargetSpec, root: Path) -> TargetSpec:
        settings = self._value(msgspec.to_builtins(target))
        golden = target.workspace if isinstance(target, AgentSpec) else None
        if isinstance(golden, Revision) and (root / golden.git).exists():  # a copy has no history
            settings["workspace"]["git"] = str(root / golden.git)
        return msgspec.convert(settings, type(target))

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        if isinstance(value, str):
            return value.replace(f"{self.top}{os.sep}", f"{self.copy}{os.sep}")
        return value
