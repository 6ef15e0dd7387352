"""Taking turns at a project's committed files, so that one command loses nothing of another's."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from floorline.errors import DataError
from floorline.files import SCRATCH, scratch

_PATIENCE = 60.0


@contextlib.contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """SQLite's lock works on every system, and ends with its process however that ends.

    Where no lock file can be made, the write that follows gives its own error, or is elsewhere.
    """
    import sqlite3

    with contextlib.ExitStack() as stack:
        try:
            lock = sqlite3.connect(scratch(root) / "lock", timeout=_PATIENCE)
            stack.enter_context(contextlib.closing(lock))
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise DataError(
                    "cannot-write",
                    f"has been held by another floorline for {_PATIENCE:g} s",
                    file=f"{SCRATCH}/lock",
                    remedy="Let that command finish, or end it, and run this one again.",
                ) from error
        yield
