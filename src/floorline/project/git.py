"""Calling git, and reading the files of a commit as data."""

import hashlib
import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from floorline.errors import DataError
from floorline.files import read_or_none
from floorline.model.targets import Revision

# Calling git, unswayed by the variables that a hook or another repo's command left behind.

_KEPT = (
    "GIT_ASKPASS",
    "GIT_CONFIG_",
    "GIT_EXEC_PATH",
    "GIT_HTTP_PROXY_AUTHMETHOD",
    "GIT_SSH",
    "GIT_SSL_",
)


class GitError(Exception):
    """git is missing, or it failed; the message is what it said."""


def clean_environment() -> dict[str, str]:
    """The environment without the `GIT_*` variables that point at a particular repo."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT)
    }


def git(folder: Path, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
    """What git prints."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=clean_environment() | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"},
            input=stdin,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise GitError(f"git could not be started: {error.strerror}") from error
    if done.returncode not in ok:
        raise GitError(done.stderr.decode(errors="replace").strip())
    return done.stdout


def ask(folder: Path, *arguments: str) -> str | None:
    """One line of git's answer, or None if it has none."""
    try:
        return os.fsdecode(git(folder, *arguments)).strip() or None
    except GitError:
        return None


def paths(listing: bytes) -> list[str]:
    """The paths in the output of a command given `-z`."""
    return [os.fsdecode(path) for path in listing.split(b"\0") if path]


def has_checkout(folder: Path) -> bool:
    return any((above / ".git").exists() for above in (folder, *folder.parents))


def top_level(folder: Path) -> Path | None:
    """The root of the checkout that holds `folder`."""
    if not has_checkout(folder):
        return None
    top = ask(folder, "rev-parse", "--show-toplevel")
    return Path(top) if top else None


def check_readable(folder: Path) -> None:
    """Raises DataError if there is a checkout and git will not read it."""
    try:
        if has_checkout(folder):
            git(folder, "rev-parse", "--git-dir")
    except GitError as error:
        said = str(error).partition("\n")[0].removeprefix("fatal: ")
        raise DataError(
            "git-refused",
            f"git will not read this checkout, so a weakened gate cannot be detected: {said}",
            remedy="The checkout belongs to another user, as in a `container:` job. If you trust "
            'it, run this first, at its root: git config --global --add safe.directory "$PWD"'
            if "safe.directory" in str(error)
            else "Install git, or fix what it names, until `git status` works here.",
        ) from error


def ignored(folder: Path, names: list[str]) -> set[str]:
    """Those of the paths that git ignores and does not track."""
    if not names or not has_checkout(folder):
        return set()
    try:
        asked = b"\0".join(map(os.fsencode, names))
        return set(paths(git(folder, "check-ignore", "-z", "--stdin", stdin=asked, ok=(0, 1))))
    except GitError:
        return set()


# The files of a commit, read as data. Nothing in them is run.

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
            return git(self.top, *arguments, stdin=stdin)
        except GitError as error:
            raise self._incomplete(str(error).partition("\n")[0]) from error

    def _incomplete(self, cause: str) -> DataError:
        return DataError(
            "base-not-fetched",
            f"the files of the base {self.commit[:12]} cannot be read: {cause}",
            remedy="Fetch that commit in full, with no filter.",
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
        names = paths(self._git("ls-tree", "-r", "-z", "--name-only", tree))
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
        if ask(top, "cat-file", "-t", pinned) is None:
            raise DataError(
                "base-not-fetched",
                f"the base has the submodule {self._name(top)} at {pinned[:12]}, which was not "
                "fetched, so edits to the gold cannot be detected",
                remedy=f"Fetch it: git -C {self._name(top)} fetch origin {pinned}",
            )
        return Snapshot(top, pinned)

    def named(self, name: str) -> list[Path]:
        """Every file with this name, in any folder."""
        return sorted(self.top / path for path in self._listing if path.rpartition("/")[2] == name)

    def names_in(self, folder: Path) -> list[str]:
        """The paths inside a folder of all its files. One behind a link has to be read for it."""
        name = self._name(folder)
        start = "" if name == "." else f"{name}/"
        inside = [path.removeprefix(start) for path in self._listing if path.startswith(start)]
        return [] if name is None else inside or list(filter(None, self.files(folder)))

    def lacks(self, path: Path) -> bool:
        """Whether there is surely no such file, nor a link or submodule that could lead to one."""
        parts = (self._name(path) or "").split("/")
        return self._listing.isdisjoint("/".join(parts[: n + 1]) for n in range(len(parts)))

    @cached_property
    def _listing(self) -> set[str]:
        return set(paths(self._git("ls-tree", "-r", "-z", "--name-only", self.commit)))


def _unpointed(content: bytes, path: Path) -> bytes:
    """A Git LFS pointer to the very file that is in the work tree is read as that file."""
    now = read_or_none(path) if content.startswith(_LFS) else None
    return now if now and hashlib.sha256(now).hexdigest().encode() in content else content


# What a golden repo that is given as a git revision holds just now.


def tree_of(revision: Revision, root: Path) -> str | None:
    """The id of its files, which changes when a local branch moves. None for a URL."""
    local = root / revision.git
    if not local.is_dir():
        return None
    path = f"./{revision.path or ''}" if top_level(local) else revision.path or ""
    return ask(local, "rev-parse", "--verify", "--end-of-options", f"{revision.rev}:{path}")
