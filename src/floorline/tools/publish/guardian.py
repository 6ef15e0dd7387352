"""A small process that outlives `fresh`, and puts the originals back if `fresh` is killed.

It reads its standard input to the end: first the id of the command's process, then `done`. An end
without `done` means that the parent died.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path


def _end_group(pid: int) -> None:
    """End a command and its children, so that none can write over a restored file."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
        else:
            os.killpg(pid, signal.SIGKILL)


@contextlib.contextmanager
def guarded(here: Path) -> Iterator[Callable[[int], None]]:
    """Gives a function that tells the guardian which command is running; 0 when none is."""
    with subprocess.Popen(
        [sys.executable, "-P", __file__, str(here)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as process:

        def tell(word: int | str) -> None:
            assert process.stdin
            with contextlib.suppress(OSError):  # the next run recovers without it
                process.stdin.write(f"{word}\n".encode())

        try:
            yield tell
        finally:
            tell("done")


def _guard(here: Path) -> None:
    last = ["0", *sys.stdin.read().split()][-1]
    if last == "done":
        return
    if int(last):
        _end_group(int(last))
    from floorline.tools.publish.stash import Shelf

    shelf = Shelf.at(here)
    with shelf.locked():
        shelf.recover()


if __name__ == "__main__":
    _guard(Path(sys.argv[1]))
