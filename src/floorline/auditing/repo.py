"""The audited checkout. Paths are relative to it, and nothing outside it is read."""

import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from floorline.errors import DataError
from floorline.project import git
from floorline.project.readers.text import read_text

T = TypeVar("T")
WORKSPACE = "/<workspace>"
"""Stands for the checkout's absolute path on a CI runner."""
MOST_BYTES = 2 << 20
_NOT_SOURCE = {".git", ".floorline", ".tox", ".nox", "node_modules", "__pycache__", "site-packages"}


def joined(folder: str, path: str) -> str:
    """`path` as seen from `folder`, relative to the checkout unless it leaves it."""
    whole = posixpath.normpath(posixpath.join(WORKSPACE, folder, path.replace("\\", "/")))
    if whole == WORKSPACE or whole.startswith(WORKSPACE + "/"):
        return whole[len(WORKSPACE) + 1 :]
    return whole


def is_under(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


@dataclass
class Repo:
    root: Path
    branch: str
    _read: dict[tuple[str, object], Any] = field(default_factory=dict)
    _ignored: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def at(cls, root: Path, branch: str | None = None) -> "Repo":
        """`branch` is the one that pull requests merge into; by default git is asked."""
        if branch is None and (root / ".git").exists():
            head = git.ask(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
            usual = ("refs/heads/main", "refs/heads/master")
            known = git.ask(root, "for-each-ref", "--count=1", "--format=%(refname:short)", *usual)
            branch = head.partition("/")[2] if head else known
        return cls(root, branch or "main")

    @cached_property
    def files(self) -> list[str]:
        """Every file, less those of environments, dependencies and nested checkouts."""
        found: list[str] = []
        for folder, folders, names in os.walk(self.root):
            inside = Path(folder).relative_to(self.root).as_posix()
            if inside != "." and ("pyvenv.cfg" in names or ".git" in folders):
                folders.clear()
                continue
            folders[:] = set(folders) - _NOT_SOURCE
            found += (posixpath.normpath(f"{inside}/{name}") for name in names)
        return sorted(file for file in found if file.isprintable())

    def has(self, path: str) -> bool:
        return self._inside(path, Path.is_file)

    def has_folder(self, path: str) -> bool:
        return self._inside(path, Path.is_dir)

    def nearest(self, folder: str, name: str) -> str:
        """The file of this name in the folder or above it; failing that, the one at the top."""
        while folder.strip("/") and not self.has(joined(folder, name)):
            folder = posixpath.dirname(folder)
        return joined(folder.strip("/") and folder, name)

    def text(self, path: str) -> str:
        """Raises DataError if the file cannot be read."""
        if not self.has(path):
            raise unreadable(path, None, "is not a file in this checkout")
        if (self.root / path).stat().st_size > MOST_BYTES:
            raise unreadable(path, None, f"is larger than the limit of {MOST_BYTES >> 20} MiB")
        return read_text(self.root / path, self.root)

    def parsed(self, path: str, parse: Callable[[str], T]) -> T | None:
        """What `parse` makes of a file, worked out once. None if the file cannot be read."""
        if (path, parse) not in self._read:
            try:
                self._read[path, parse] = parse(self.text(path))
            except DataError:
                self._read[path, parse] = None
        found: T | None = self._read[path, parse]
        return found

    def ignores(self, path: str) -> bool:
        """Whether git leaves the path out of a fresh clone."""
        quiet = ("-c", "core.fsmonitor=false")  # a repo's config could name a program to run
        if path.isprintable() and path not in self._ignored:
            self._ignored[path] = bool(git.ask(self.root, *quiet, "check-ignore", "--", path))
        return self._ignored.get(path, False)

    def _inside(self, path: str, is_kind: Callable[[Path], bool]) -> bool:
        try:
            real = Path(os.path.realpath(self.root / path))
            return real.is_relative_to(self.root) and is_kind(real)
        except (OSError, ValueError):
            return False


def unreadable(file: str, line: int | None, what: str) -> DataError:
    return DataError(
        "unreadable-workflow",
        what,
        file=file,
        line=line,
        remedy="Fix the file. Until then the audit cannot say what it enforces or undoes.",
    )
