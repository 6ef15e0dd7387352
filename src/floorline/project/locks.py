"""Locks between floorline processes. A lock ends with its process, however that ends."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from floorline.errors import DataError
from floorline.files import SCRATCH, scratch

_PATIENCE = 60.0


def acquire(path: Path, wait: float | None) -> contextlib.ExitStack | None:
    """The lock, held until it is closed, or None if another still has it after `wait` seconds.

    With no `wait` there is no limit. Raises OSError if the lock file cannot be made.
    """
    import filelock

    held = contextlib.ExitStack()
    try:
        held.enter_context(filelock.FileLock(path, timeout=-1 if wait is None else wait))
    except filelock.Timeout:
        return None
    return held


def in_scratch(root: Path, name: str, wait: float | None) -> contextlib.ExitStack | None:
    """`acquire` for a lock in the project's `.floorline` folder.

    Where no lock file can be made, the caller goes ahead without one: the write that follows
    gives its own error, or is elsewhere.
    """
    try:
        return acquire(scratch(root) / name, wait)
    except OSError:
        return contextlib.ExitStack()


@contextlib.contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Locks the project's committed files, so that commands do not overwrite each other."""
    lock = in_scratch(root, "lock", _PATIENCE)
    if lock is None:
        raise DataError(
            "cannot-write",
            f"has been locked by another floorline process for {_PATIENCE:g} s",
            file=f"{SCRATCH}/lock",
            remedy="Let that command finish, or end it, and run this one again.",
        )
    with lock:
        yield
