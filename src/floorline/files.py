"""Writing files atomically, and naming them without an absolute path."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from floorline.errors import DataError

SCRATCH = ".floorline"
LAST_REPORT = f"{SCRATCH}/report.json"


def shown(path: Path, root: Path) -> str:
    """A path as reports name it: relative to `root`, with forward slashes."""
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # another drive
        return path.name


def is_there(path: Path, root: Path) -> bool:
    """Raises DataError if the check itself fails, which `Path.exists` hides from Python 3.14."""
    with reaching(root):
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
    return True


def read_or_none(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


@contextlib.contextmanager
def writing(path: Path, root: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a clear error."""
    try:
        yield
    except OSError as error:
        raise DataError(
            "cannot-write",
            f"cannot be written: {error.strerror}",
            file=shown(path, root),
            remedy="Free some space, or make the folder writable, and run the command again.",
        ) from error


@contextlib.contextmanager
def reaching(root: Path) -> Iterator[None]:
    """Turn a path that the system refuses, as too long or not permitted, into a clear error."""
    try:
        yield
    except OSError as error:
        if not isinstance(error.filename, str):
            raise
        raise DataError(
            "unreadable-file",
            f"cannot be read: {error.strerror}",
            file=shown(Path(error.filename), root),
            remedy="Correct the path, or its permissions.",
        ) from error


def write_whole(files: Mapping[Path, bytes], root: Path) -> None:
    """Replace each file in one step, and none of them until all are safely on disk."""
    staged: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            with writing(path, root):
                real = Path(os.path.realpath(path))
                real.parent.mkdir(parents=True, exist_ok=True)
                staged[real] = real.with_name(f".{real.name}.{os.urandom(4).hex()}.tmp")
                with staged[real].open("wb") as out:
                    out.write(content)
                    out.flush()
                    os.fsync(out.fileno())
                if real.exists():
                    staged[real].chmod(real.stat().st_mode)
        for path, draft in staged.items():
            with writing(path, root):
                draft.replace(path)
    finally:
        for draft in staged.values():
            with contextlib.suppress(OSError):
                draft.unlink()


def append_lines(path: Path, lines: bytes) -> None:
    """One write at the end of the file, so that nothing of another writer's is lost."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            lines = b"\n" + lines
        if file.write(lines) != len(lines):
            file.truncate(size)
            raise OSError(0, "No space left on device")
        os.fsync(file.fileno())


def remove_drafts(paths: Iterable[Path]) -> None:
    """Removes the temporary files of a killed `write_whole`. Nobody else may be writing them."""
    for real in (Path(os.path.realpath(path)) for path in paths):
        with contextlib.suppress(OSError):
            for draft in real.parent.glob(f".{real.name}.{'[0-9a-f]' * 8}.tmp"):
                draft.unlink()


def scratch(root: Path) -> Path:
    """The project's `.floorline` folder, which git ignores. Raises OSError if it cannot be made."""
    folder = root / SCRATCH
    folder.mkdir(exist_ok=True)
    ignore = folder / ".gitignore"
    if not ignore.exists() or not ignore.stat().st_size:
        ignore.write_text("*\n", encoding="utf-8")
    return folder
