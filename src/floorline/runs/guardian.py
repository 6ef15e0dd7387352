"""Ending a process with all that it started, even when floorline itself is killed."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence

# A guardian's input is a line of process ids at each change, and ends when floorline does.
_PROGRAM = """\
import sys
leaders = ""
for leaders in sys.stdin:
    pass
sys.path += sys.argv[1].split("\\n")
from floorline.runs.guardian import clean_up
clean_up(map(int, leaders.split()), sys.argv[2:])
"""
# Most guardians are never needed, so a shell, which starts faster than Python, does the waiting.
_WAIT = 'last=; while read -r line; do last=$line; done; echo "$last" | "$@"'


class Guardian:
    """A process that outlives this one just long enough to end those it was last told of.

    It covers what no `finally` clause can: SIGKILL, a second Ctrl-C, a Dask worker that dies.
    Once they are ended it runs `recovery`, a command, if there is one.
    """

    def __init__(self, recovery: Sequence[str] = ()) -> None:
        self._recovery = recovery
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, leaders: Iterable[int]) -> None:
        """The first call starts the guardian."""
        with contextlib.suppress(OSError):
            self._process = self._process or self._start()
            assert self._process.stdin is not None
            self._process.stdin.write(" ".join(map(str, leaders)).encode() + b"\n")
            self._process.stdin.flush()

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _start(self) -> "subprocess.Popen[bytes]":
        import_path = "\n".join(map(str, sys.path))
        command = [sys.executable, "-S", "-P", "-c", _PROGRAM, import_path, *self._recovery]
        return subprocess.Popen(
            command if sys.platform == "win32" else ["/bin/sh", "-c", _WAIT, "guardian", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def clean_up(leaders: Iterable[int], recovery: Sequence[str]) -> None:
    """What a guardian does when the process that started it has died."""
    for leader in leaders:
        end_tree(leader)
    if recovery:
        subprocess.run(recovery, check=False)


def end_tree(leader: int) -> None:
    """Kill a process that leads its own group, the group, and descendants that have left it."""
    import psutil

    tree = []
    with contextlib.suppress(psutil.Error):
        tree = [psutil.Process(leader)]
        tree += tree[0].children(recursive=True)
    end_group(leader)
    for process in tree:
        end_group(process.pid)
        with contextlib.suppress(psutil.Error):
            process.kill()


def end_group(leader: int) -> None:
    """Kill what is left of a process group, whose leader may be gone. Windows has no groups."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
