"""A scratch copy of a folder, in which nothing that is done can reach the original."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from floorline.errors import DataError
from floorline.files import SCRATCH
from floorline.project import git

_NEVER = {".git", SCRATCH, "__pycache__"}


def copy_files(source: Path, destination: Path, *, without: Iterable[Path] = ()) -> None:
    """Copy `project_files(source)` as they are on disk, less the files and folders in `without`.

    A link that stays inside `source` points into the copy. One that leaves it is replaced by
    what it names, so that writing through it changes no original.
    """
    source = source.resolve()
    left_out = {(source / path).resolve() for path in without}
    with copying():
        _copy(source, destination, left_out, (source,))


@contextlib.contextmanager
def copying() -> Iterator[None]:
    """Turn a failure to make a copy into a clear error."""
    try:
        yield
    except OSError as error:
        name = Path(error.filename).name if error.filename else "the project"
        raise DataError(
            "cannot-copy",
            f"{name} cannot be copied: {error.strerror or 'a file is unreadable'}",
            remedy="Make it readable or have git ignore it, and leave space in the temp folder.",
        ) from error


def is_environment(folder: Path) -> bool:
    """Installed packages are too big to copy, and do not work once moved: link them instead."""
    marks = (folder / "pyvenv.cfg", folder / "conda-meta")
    return folder.name == "node_modules" or any(map(os.path.exists, marks))


def link_to(original: Path, place: Path) -> None:
    """What is at `place` already stays."""
    if not os.path.lexists(place):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(original, original.is_dir())


def project_files(folder: Path) -> list[Path]:
    """Tracked files and those that git does not ignore; outside git, all but environments."""
    names: list[str] = []
    if git.top_level(folder):
        with contextlib.suppress(git.GitError):
            names = git.paths(git.git(folder, "ls-files", "-z", "-co", "--exclude-standard"))
    if not names:  # no checkout, or a folder that is ignored as a whole
        return sorted(_walk(folder))
    found = []
    for name in sorted(set(names)):
        path = folder / name
        if _NEVER.intersection(name.split("/")):
            continue
        if path.is_symlink() or path.is_file():
            found.append(path)
        elif path.is_dir():  # a submodule, or a repo inside this one
            found += project_files(path)
    return found


def remove_tree(folder: Path) -> None:
    """Remove a scratch folder, read-only parts included."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (".", *folders, *files)):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name in _NEVER:
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and not (path / "pyvenv.cfg").exists():
            yield from _walk(path)


def _copy(source: Path, destination: Path, left_out: set[Path], entered: tuple[Path, ...]) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for path in project_files(source):
        real = Path(os.path.realpath(path))
        if not left_out.isdisjoint((real, *real.parents)):
            continue
        copy = destination / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() and real.is_relative_to(source):
            copy.symlink_to(os.path.relpath(real, path.parent), real.is_dir())
        elif real.is_file():
            shutil.copy(real, copy)
            copy.chmod(copy.stat().st_mode | stat.S_IWUSR)
        elif real.is_dir() and not any(above.is_relative_to(real) for above in entered):
            _copy(real, copy, left_out, (*entered, real))
