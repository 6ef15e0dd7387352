"""The files of a commit, read as data. Nothing in them is run."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from floorline.errors import DataError
from floorline.project import git
from floorline.project.files import read_or_none

_LFS = b"version https://git-lfs"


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

    def _objects(self, names: list[bytes]) -> list[tuple[bytes, bytes]]:
        """The type and content of each."""
        asked = b"".join(name + b"\n" for name in names)
        reply = self._git("cat-file", "--batch", "--follow-symlinks", stdin=asked)
        found, at = [], 0
        for _ in names:
            end = reply.index(b"\n", at)
            *words, size = reply[at:end].split(b" ")
            at = end + 1
            if size.isdigit():
                found.append((words[-1], reply[at : at + int(size)]))
                at += int(size) + 1
            else:
                found.append((size, b""))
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
        spelt = f"{self.commit}:{name}"
        [(kind, content)] = self._objects([os.fsencode(spelt)])
        if kind == b"missing" and self._git("ls-tree", self.commit, "--", name):
            raise self._incomplete(f"{name} is not in this clone")
        if kind == b"blob":
            return {"": _unpointed(content, path)}
        if kind != b"tree" or not folders:
            return {}
        real = f"{self.commit}:{self._name(path.resolve())}" if path.is_symlink() else spelt
        names = git.paths(self._git("ls-tree", "-r", "-z", "--name-only", real))
        names = [inner for inner in names if "\n" not in inner and ".." not in inner.split("/")]
        objects = self._objects([os.fsencode(f"{spelt}/{inner}") for inner in names])
        return {
            inner: _unpointed(content, path / inner)
            for inner, (kind, content) in zip(names, objects, strict=True)
            if kind == b"blob"
        }

    def named(self, name: str) -> list[Path]:
        """Every file with this name, in any folder."""
        listing = git.paths(self._git("ls-tree", "-r", "-z", "--name-only", self.commit))
        return [self.top / path for path in listing if path.rpartition("/")[2] == name]


def _unpointed(content: bytes, path: Path) -> bytes:
    """A Git LFS pointer to the very file that is in the work tree stands for that file."""
    now = read_or_none(path) if content.startswith(_LFS) else None
    return now if now and hashlib.sha256(now).hexdigest().encode() in content else content
