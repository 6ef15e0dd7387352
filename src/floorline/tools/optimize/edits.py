"""A version as its differences from the original: finding, writing and showing them."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from floorline.digests import digest
from floorline.errors import DataError
from floorline.project import git
from floorline.runs.checkout import NEVER_COPIED, remove_tree
from floorline.tools.optimize.loop import ORIGINAL


class File(Struct, frozen=True):
    content: bytes
    executable: bool = False

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))


Files = Mapping[str, File | None]
"""By path from the top of the checkout. None is a file that is not there."""

Listing = dict[str, tuple[int, str]]
"""Each path's mode, and its content's digest or where it links to."""


def version_of(edits: Files) -> str:
    parts = [
        [name, file and hashlib.sha256(file.content).hexdigest(), file and file.executable]
        for name, file in sorted(edits.items())
    ]
    return digest(parts)[:12] if parts else ORIGINAL


def listing(folder: Path) -> Listing:
    """No link is followed, and nothing but a plain file is opened."""
    return {path.relative_to(folder).as_posix(): _state(path) for path in entries(folder)}


def entries(place: Path) -> Iterator[Path]:
    """The place itself unless it is a folder, and else all but the folders inside it."""
    if place.is_symlink() or not place.is_dir():
        yield place
    for parent, folders, files in os.walk(place):
        folders[:] = sorted(set(folders) - NEVER_COPIED)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (
            Path(parent, name) for name in sorted([*files, *links]) if name not in NEVER_COPIED
        )


def _state(path: Path) -> tuple[int, str]:
    try:
        mode = path.lstat().st_mode
        if not stat.S_ISREG(mode):
            return mode, str(path.readlink()) if stat.S_ISLNK(mode) else ""
        with path.open("rb") as file:
            return mode, hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return 0, ""


def write_into(folder: Path, edits: Files) -> None:
    """For a scratch folder. Removals go first, since a file may be replaced by a folder."""
    for name in sorted(edits, key=lambda name: edits[name] is not None):
        path = folder / name
        if (file := edits[name]) is None:
            path.unlink(missing_ok=True)
            continue
        if path.is_dir():
            remove_tree(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.content)
        set_executable(path, file.executable)


def set_executable(path: Path, executable: bool) -> None:
    mode = path.stat().st_mode
    if executable != bool(mode & stat.S_IXUSR):
        path.chmod(mode | (mode & 0o444) >> 2 if executable else mode & ~0o111)


def patch(old: Files, new: Files) -> bytes:
    """What `git apply` needs to turn one set of files into the other, whatever git's settings."""
    changed = [name for name in {*old, *new} if old.get(name) != new.get(name)]
    if not changed:
        return b""
    with tempfile.TemporaryDirectory(prefix="floorline-") as holder:
        folder = Path(holder)
        try:
            git.git(folder, "init", "-q", "--bare", "--template=")
            trees = [
                _tree(folder, {name: side.get(name) for name in changed}) for side in (old, new)
            ]
            return git.git(folder, "--git-dir=.", "diff-tree", "-p", "--binary", *trees)
        except git.GitError as error:
            raise DataError(
                "needs-git", f"the patch cannot be made: {error}", remedy="Put git on the PATH."
            ) from error


def _tree(repo: Path, files: Files) -> str:
    def run(*arguments: str, stdin: bytes = b"") -> str:
        return git.git(repo, "--git-dir=.", *arguments, stdin=stdin).decode().strip()

    lines = [
        f"{100755 if file.executable else 100644} "
        f"{run('hash-object', '-w', '--no-filters', '--stdin', stdin=file.content)}\t{name}\0"
        for name, file in files.items()
        if file
    ]
    (repo / "index").unlink(missing_ok=True)
    run("update-index", "-z", "--index-info", stdin="".join(lines).encode())
    return run("write-tree")
