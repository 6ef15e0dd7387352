"""The originals that `fresh` sets aside, stored so that no crash can lose them.

Each run has a folder with a copy of every file and a manifest, which is written last and removed
first. The run holds a lock on the folder; a manifest whose lock is free belongs to a dead run.
"""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from floorline.errors import DataError, listed
from floorline.files import SCRATCH, scratch, shown, write_whole, writing
from floorline.model.findings import Finding
from floorline.project import git, locks

FORMAT = 1
_MANIFEST = "manifest.json"
_WAIT_SECONDS = 120


class Entry(msgspec.Struct):
    """A file, by its path from the store's root."""

    path: str
    mode: int
    modified_ns: int


class Manifest(msgspec.Struct):
    format: int
    entries: list[Entry] = []


@dataclass(frozen=True)
class StashStore:
    """Where originals are kept: in git's own folder if there is one, out of `git clean`'s way."""

    root: Path
    folder: Path

    @classmethod
    def at(cls, here: Path) -> "StashStore":
        top = git.top_level(here)
        if top and (git_folder := git.ask(top, "rev-parse", "--absolute-git-dir")):
            return cls(top.resolve(), Path(git_folder) / "floorline-fresh")
        roots = (above for above in here.parents if (above / SCRATCH / "fresh").is_dir())
        root = here if (here / SCRATCH / "fresh").is_dir() else next(roots, here)
        return cls(root.resolve(), root / SCRATCH / "fresh")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Held while runs' folders are made, inspected or removed."""
        with writing(self.folder, self.root):
            if self.folder.parent.name == SCRATCH:
                scratch(self.root)
            self.folder.mkdir(exist_ok=True)
        lock = _lock(self.folder, _WAIT_SECONDS)
        if lock is None:
            raise _busy("the folder of originals")
        with lock:
            yield

    def recover(self) -> tuple[list[Finding], set[str]]:
        """Put back what dead runs left. Also gives the paths that living runs hold."""
        findings: list[Finding] = []
        held: set[str] = set()
        for run in sorted(self.folder.glob("run-*")):
            entries = self._entries(run)
            if (lock := _lock(run, 0)) is None:
                held.update(entry.path for entry in entries)
                continue
            with lock:
                findings += [self._bring_back(run, *numbered) for numbered in enumerate(entries)]
            _discard(run)
        return findings, held

    def _entries(self, run: Path) -> list[Entry]:
        if not (run / _MANIFEST).exists():
            return []
        try:
            manifest = msgspec.json.decode((run / _MANIFEST).read_bytes(), type=Manifest)
            if manifest.format == FORMAT:
                return manifest.entries
            cause = f"it has format {manifest.format}"
        except (OSError, ValueError) as error:
            cause = type(error).__name__
        raise DataError(
            "cannot-recover",
            f"lists files that an interrupted run set aside, but cannot be used: {cause}",
            file=shown(run / _MANIFEST, self.root),
            remedy="The originals are beside it. Copy back those you need and delete the folder.",
        )

    def _bring_back(self, run: Path, number: int, entry: Entry) -> Finding:
        """Restore one file. Of two versions, the one that is displaced is kept in the store."""
        path, details = self.root / entry.path, []
        with writing(path, self.root):
            original = (run / str(number)).read_bytes()
            found = path.read_bytes() if path.is_file() else original
        stays, displaced = original, found
        if found != original:
            if _is_committed(path):
                stays, displaced = found, original
            kept = self.folder / run.name.replace("run-", "kept-") / f"{number}-{path.name}"
            write_whole({kept: displaced}, self.root)
            which = "The file found in its place" if stays is original else "The version set aside"
            details = [f"{which} is kept as {shown(kept, self.root)}"]
        if stays is original:
            _put_back(self.root, entry, original)
        result = "it is back" if stays is original else "the committed version stays"
        return Finding.warning(
            "originals-recovered",
            f"{entry.path}: an interrupted run had set it aside; {result}",
            "Nothing, unless you edited the file since that run.",
            file=entry.path,
            details=details,
        )


class Stash:
    """One run's originals, in the store and in memory: the command may delete the store."""

    def __init__(self, store: StashStore) -> None:
        self.store = store
        self.folder = store.folder / f"run-{os.urandom(6).hex()}"
        self.originals: dict[Path, bytes] = {}
        self._entries: list[Entry] = []
        self._lock: contextlib.ExitStack | None = None

    def keep(self, paths: list[Path], held: set[str]) -> None:
        """Copy the files to the store, whose lock the caller holds."""
        root = self.store.root
        if taken := sorted(held.intersection(shown(path, root) for path in paths)):
            raise _busy(listed(taken))
        for path in paths:
            with writing(path, root):
                self.originals[path], status = path.read_bytes(), path.stat()
            self._entries.append(Entry(shown(path, root), status.st_mode, status.st_mtime_ns))
        copies = {self.folder / str(n): data for n, data in enumerate(self.originals.values())}
        write_whole(copies, root)
        self._lock = _lock(self.folder, 0)
        manifest = msgspec.json.encode(Manifest(FORMAT, self._entries))
        write_whole({self.folder / _MANIFEST: manifest}, root)

    def restore(self) -> None:
        """Put every original back. If that fails, the store keeps them for the next run."""
        try:
            for entry, content in zip(self._entries, self.originals.values(), strict=True):
                _put_back(self.store.root, entry, content)
            (self.folder / _MANIFEST).unlink(missing_ok=True)
        finally:
            if self._lock:
                self._lock.close()
        with self.store.locked():
            _discard(self.folder)


def recovery_command(here: Path) -> list[str]:
    """Runs this module, to put back what dead runs left."""
    return [sys.executable, "-P", "-m", __name__, str(here)]


def _put_back(root: Path, entry: Entry, content: bytes) -> None:
    path = root / entry.path
    with writing(path, root):
        if path.is_symlink():
            path.unlink()
        elif path.is_dir():
            shutil.rmtree(path)
        if not path.exists() or path.read_bytes() != content:
            write_whole({path: content}, root)
        with contextlib.suppress(PermissionError):  # another user's file, never moved
            path.chmod(entry.mode)
            os.utime(path, ns=(entry.modified_ns, entry.modified_ns))


def _discard(run: Path) -> None:
    with contextlib.suppress(OSError):
        (run / _MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(run)


def _is_committed(path: Path) -> bool:
    committed = git.ask(path.parent, "rev-parse", f"HEAD:./{path.name}")
    return committed is not None and committed == git.ask(path.parent, "hash-object", path.name)


def _lock(folder: Path, wait: float) -> contextlib.ExitStack | None:
    """None if it is taken. Without locks a living run would look dead, so they are required."""
    try:
        return locks.acquire(folder / "lock", wait)
    except OSError as error:
        raise DataError(
            "cannot-write",
            f"the folder that keeps the originals cannot be locked: {error.strerror}",
            remedy="Make the checkout writable, and run the command again.",
        ) from error


def _busy(what: str) -> DataError:
    return DataError(
        "fresh-busy",
        f"another `floorline fresh` is using {what}",
        remedy="Run the command again when that one has finished.",
    )


if __name__ == "__main__":
    store = StashStore.at(Path(sys.argv[1]))
    with store.locked():
        store.recover()
