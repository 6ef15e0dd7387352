"""The audited checkout. Paths are relative to it, and nothing outside it is read."""

import os
import posixpath
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from floorline.errors import DataError
from floorline.formats.text import read_text
from floorline.project import git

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


# A CI file as plain mappings, lists and text, each of which knows its line.

MOST_NODES = 50_000
MOST_DEPTH = 60
_MERGE = "tag:yaml.org,2002:merge"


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
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(YAML(typ="safe", pure=True).compose_all(text))
        found = [value for value in map(_Builder(file).build, nodes) if value is not None]
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        raise unreadable(file, mark and mark.line + 1, f"is not valid YAML: {problem}") from error
    except (RecursionError, ValueError, AssertionError, OverflowError) as error:
        raise unreadable(file, None, "is nested too deeply, or is not valid YAML") from error
    if found and not isinstance(found[-1], Table):
        raise unreadable(file, 1, "is not a mapping of keys to values")
    return found[-1] if found else Table(Place(file))


class _Builder:
    def __init__(self, file: str) -> None:
        self.file = file
        self.nodes = 0

    def build(self, node: Any, depth: int = 0) -> Any:
        place = Place(self.file, node.start_mark.line + 1)
        self.nodes += 1
        if self.nodes > MOST_NODES or depth > MOST_DEPTH:
            limits = f"{MOST_NODES:,} values or {MOST_DEPTH} levels"
            raise unreadable(self.file, place.line, f"expands past the limit of {limits}")
        if node.id == "mapping":
            return self._table(node, place, depth + 1)
        if node.id == "sequence":
            items = [self.build(item, depth + 1) for item in node.value]
            return Reference(items) if node.tag == "!reference" else items
        if node.tag == "tag:yaml.org,2002:null":
            return None
        text = Text(node.value.encode(errors="replace").decode())
        text.place = place.down(node.style in ("|", ">"))
        return text

    def _table(self, node: Any, place: Place, depth: int) -> Table:
        table, own = Table(place), set()
        for key_node, value_node in node.value:
            key, value = self.build(key_node, depth), self.build(value_node, depth)
            line = key_node.start_mark.line + 1
            if key_node.tag == _MERGE:
                for merged in (item for item in _flat(value) if isinstance(item, Table)):
                    for name in [name for name in merged if name not in table]:
                        table.put(name, merged[name], merged.at(name))
            elif not isinstance(key, str):
                raise unreadable(self.file, line, "has a key that is not text")
            elif key in own:
                raise unreadable(self.file, line, f'repeats the key "{key}"')
            else:
                own.add(key)
                table.put(str(key), value, Place(self.file, line))
        return table
