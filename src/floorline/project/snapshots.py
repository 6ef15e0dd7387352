"""The files of a commit, read as data. Nothing in them is run."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from floorline.errors import DataError
from floorline.project import git
from floorline.project.files import read_or_none

_LFS = b"version https://git-lfs"


class _Object(NamedTuple):
    """`kind` is a type of object, or git's word for why there is none."""

    id: bytes
    kind: bytes
    content: bytes


@dataclass(frozen=True)
class Snapshot:
    """Paths are given as they would be in the work tree under `top`."""

    top: Path
    commit: str

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        try:
            return git.git(self.top, *arguments, stdin=stdin)
        except git.GitError as error:
            raise self._incomplete(str(error).partition("\n")[0]) from error

    def _incomplete(self, cause: str) -> DataError:
        return DataError(
            "base-not-fetched",
            f"the files of the base {self.commit[:12]} cannot be read: {cause}",
            remedy="Fetch that commit whole, with no filter.",
        )

    def _objects(self, names: list[bytes]) -> list[_Object]:
        asked = b"".join(name + b"\n" for name in names)
        reply = self._git("cat-file", "--batch", "--follow-symlinks", stdin=asked)
        found, at = [], 0
        for _ in names:
            end = reply.index(b"\n", at)
            *words, size = reply[at:end].split(b" ")
            at = end + 1
            if size.isdigit():
                found.append(_Object(words[0], words[-1], reply[at : at + int(size)]))
                at += int(size) + 1
            else:
                found.append(_Object(b"", size, b""))
        return found

    def _name(self, path: Path) -> str | None:
        inside = Path(os.path.normpath(path))
        if "\n" in str(inside) or not inside.is_relative_to(self.top):
            return None
        return inside.relative_to(self.top).as_posix()

    def read(self, path: Path) -> bytes | None:
        """A file's content, or None if the commit has no such file."""
        return self.files(path, folders=False).get("")

    def files(self, path: Path, *, folders: bool = True) -> dict[str, bytes]:
        """A folder's files by their paths inside it, or a file's content under the empty name."""
        name = self._name(path)
        if name is None:
            return {}
        spelt = f"{self.commit}:{'' if name == '.' else name}"
        [found] = self._objects([os.fsencode(spelt)])
        if found.kind == b"blob":
            return {"": _unpointed(found.content, path)}
        if found.kind == b"tree":
            return self._folder(found.id.decode(), spelt, path) if folders else {}
        if inner := self._submodule(path):
            return inner.files(path, folders=folders)
        if found.kind == b"missing" and self._git("ls-tree", self.commit, "--", name):
            raise self._incomplete(f"{name} is not in this clone")
        real = Path(os.path.realpath(path))
        is_link_out = found.kind != b"missing" and real != path
        return self.files(real, folders=folders) if is_link_out else {}

    def _folder(self, tree: str, spelt: str, path: Path) -> dict[str, bytes]:
        names = git.paths(self._git("ls-tree", "-r", "-z", "--name-only", tree))
        names = [inner for inner in names if "\n" not in inner and ".." not in inner.split("/")]
        start = spelt if spelt.endswith(":") else f"{spelt}/"
        objects = self._objects([os.fsencode(f"{start}{inner}") for inner in names])
        return {
            inner: _unpointed(found.content, path / inner)
            for inner, found in zip(names, objects, strict=True)
            if found.kind == b"blob"
        }

    def _submodule(self, path: Path) -> "Snapshot | None":
        """The commit that this one pins for the checked-out submodule which holds `path`."""
        path = Path(os.path.normpath(path))
        inside = (f for f in reversed([path, *path.parents]) if self.top in f.parents)
        top = next((folder for folder in inside if (folder / ".git").exists()), None)
        entry = top and self._git("ls-tree", self.commit, "--", self._name(top) or "").split()
        if not top or not entry or entry[1] != b"commit":
            return None
        pinned = entry[2].decode()
        if git.ask(top, "cat-file", "-t", pinned) is None:
            raise DataError(
                "base-not-fetched",
                f"the base has the submodule {self._name(top)} at {pinned[:12]}, which was not "
                "fetched, so edited gold would go unseen",
                remedy=f"Fetch it: git -C {self._name(top)} fetch origin {pinned}",
            )
        return Snapshot(top, pinned)

    def named(self, name: str) -> list[Path]:
        """Every file with this name, in any folder."""
        return sorted(self.top / path for path in self._listing if path.rpartition("/")[2] == name)

    def lacks(self, path: Path) -> bool:
        """Whether there is surely no such file, nor a link or submodule that could lead to one."""
        parts = (self._name(path) or "").split("/")
        return self._listing.isdisjoint("/".join(parts[: n + 1]) for n in range(len(parts)))

    @cached_property
    def _listing(self) -> set[str]:
        return set(git.paths(self._git("ls-tree", "-r", "-z", "--name-only", self.commit)))


def _unpointed(content: bytes, path: Path) -> bytes:
    """A Git LFS pointer to the very file that is in the work tree stands for that file."""
    now = read_or_none(path) if content.startswith(_LFS) else None
    return now if now and hashlib.sha256(now).hexdigest().encode() in content else content
