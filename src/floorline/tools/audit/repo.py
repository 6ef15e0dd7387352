"""The audited checkout. Paths are relative to it, and nothing outside it is read."""

import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from floorline.errors import DataError
from floorline.formats import yamls
from floorline.formats.jsons import Steps
from floorline.formats.text import read_text
from floorline.project import git

T = TypeVar("T")
WORKSPACE = "/<workspace>"
"""Stands for the checkout's absolute path on a CI runner."""
MOST_BYTES = 2 << 20
_MOST_VALUES = 50_000
_MOST_LEVELS = 60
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
    default: str | None = None
    _known: dict[object, Any] = field(default_factory=dict)
    _ignored: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def at(cls, root: Path, branch: str | None = None) -> "Repo":
        """`branch` is the one that pull requests merge into; by default git is asked."""
        default = None
        if (root / ".git").exists():
            head = git.ask(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
            usual = ("refs/heads/main", "refs/heads/master")
            known = git.ask(root, "for-each-ref", "--count=1", "--format=%(refname:short)", *usual)
            default = head.partition("/")[2] if head else known
        branch = branch or default or "main"
        return cls(root, branch, default or (branch if branch in ("main", "master") else None))

    @cached_property
    def files(self) -> list[str]:
        """Every file, without those of environments, dependencies and nested checkouts."""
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
        return self.once((Repo.has, path), lambda: self._inside(path, Path.is_file))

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

    def once(self, key: object, work: Callable[[], T]) -> T:
        """What `work` gives, kept under `key`: the checkout does not change during an audit."""
        if key not in self._known:
            self._known[key] = work()
        found: T = self._known[key]
        return found

    def parsed(self, path: str, parse: Callable[[str], T]) -> T | None:
        """What `parse` makes of a file, worked out once. None if the file cannot be read."""

        def read() -> T | None:
            try:
                return parse(self.text(path))
            except DataError:
                return None

        return self.once((path, parse), read)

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


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def down(self, lines: int) -> "Place":
        return Place(self.file, self.line + lines)


class Text(str):
    """A scalar, as written. The place of a block of text is that of its first line."""

    place: Place


class Table(dict[str, Any]):
    """A mapping. Looking up a key that is absent or of the wrong type gives an empty value."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, Place] = {}

    def at(self, key: str) -> Place:
        return self.places.get(key, self.place)

    def table(self, key: str) -> "Table":
        value = self.get(key)
        return value if isinstance(value, Table) else Table(self.at(key))

    def text(self, key: str) -> str:
        value = self.get(key)
        return value if isinstance(value, str) else ""

    def each(self, key: str) -> list[Any]:
        """The items of a list, with lists inside it flattened; a lone value is a list of one."""
        return _flat(self.get(key))

    def texts(self, key: str) -> list[Text]:
        return [item for item in self.each(key) if isinstance(item, Text)]

    def tables(self, key: str) -> list["Table"]:
        return [item for item in self.each(key) if isinstance(item, Table)]

    def put(self, key: str, value: object, place: Place) -> None:
        self[key], self.places[key] = value, place


class Reference(list[Any]):
    """GitLab's `!reference [job, key]`."""


def _flat(value: object) -> list[Any]:
    if isinstance(value, list):
        return [item for inner in value for item in _flat(inner)]
    return [] if value is None else [value]


def read_yaml(text: str, file: str) -> Table:
    """The file's last document: GitLab allows a header before it. Raises DataError."""
    try:
        found = [document.value for document in yamls.parse_all(text, file, _PlacedBuilder)]
    except DataError as error:
        what = str(error).removeprefix(f"{file}:{error.line}: ").removeprefix(f"{file}: ")
        raise unreadable(file, error.line, what) from error
    if found and not isinstance(found[-1], Table):
        raise unreadable(file, 1, "is not a mapping of keys to values")
    return found[-1] if found else Table(Place(file))


class _PlacedBuilder(yamls.Builder):
    """Every scalar but a null stays text, and every value knows its place."""

    def scalar(self, event: Any) -> Text | None:
        if super().scalar(event) is None:
            return None
        text = Text(event.value.encode(errors="replace").decode())
        text.place = Place(self.file, yamls.line_of(event)).down(event.style in ("|", ">"))
        return text

    def sequence(self, items: list[Any], event: Any) -> list[Any]:
        return Reference(items) if str(event.tag) == "!reference" else items

    def mapping(self, own: dict[str, Any], merged: list[Any], steps: Steps, event: Any) -> Table:
        table = Table(Place(self.file, yamls.line_of(event)))
        for source in merged:
            for key in [key for key in source if key not in table]:
                table.put(key, source[key], source.at(key))
        for key, value in own.items():
            table.put(key, value, Place(self.file, self.lines[*steps, key]))
        return table

    def check_limits(self, line: int) -> None:
        if self.values > _MOST_VALUES:
            raise unreadable(self.file, line, f"expands past the limit of {_MOST_VALUES:,} values")
        if self.deepest > _MOST_LEVELS:
            raise unreadable(self.file, line, f"is nested too deeply: past {_MOST_LEVELS} levels")
