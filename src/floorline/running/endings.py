"""Ending a process with all that it started, and making sure that there is a chance to."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

_GUARD = 'last=; while read -r line; do last=$line; done; [ -z "$last" ] || kill -s KILL -- $last'


def end(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process that leads its own group, the group, and descendants that have left it."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        return
    strays = _descendants(process.pid) if process.poll() is None else []
    for leader in (process.pid, *strays):
        for kill in (os.killpg, os.kill) if leader != process.pid else (os.killpg,):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(leader, signal.SIGKILL)


class Guardian:
    """A shell that outlives this process just long enough to kill the groups it was last told of.

    It covers what no `finally` clause can: SIGKILL, a second Ctrl-C, a Dask worker that dies.
    """

    def __init__(self) -> None:
        self._shell: subprocess.Popen[bytes] | None = None

    def watch(self, leaders: Iterable[int]) -> None:
        if sys.platform == "win32":
            return
        with contextlib.suppress(OSError):
            self._shell = self._shell or subprocess.Popen(
                ["/bin/sh", "-c", _GUARD],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert self._shell.stdin is not None
            self._shell.stdin.write(" ".join(f"-{pid}" for pid in leaders).encode() + b"\n")
            self._shell.stdin.flush()

    def close(self) -> None:
        if self._shell is not None:
            self._shell.kill()
            self._shell.communicate()
            self._shell = None


def ended_how(code: int) -> str:
    """`exited with code 3`, `was killed by SIGSEGV`."""
    if code >= 0:
        return f"exited with code {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that `finally` clauses get to end the children."""
    taken = []
    if threading.current_thread() is threading.main_thread():
        numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
        taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _descendants(pid: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for child, parent in _parents():
        children.setdefault(parent, []).append(child)
    found = children.pop(pid, [])
    for child in found:
        found.extend(children.pop(child, []))
    return found


def _parents() -> Iterator[tuple[int, int]]:
    """Each process with its parent."""
    if sys.platform == "linux":
        for stat in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, IndexError):
                after_name = (stat / "stat").read_bytes().rpartition(b")")[2]
                yield int(stat.name), int(after_name.split()[1])
        return
    with contextlib.suppress(OSError):
        listing = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True)
        for child, parent in map(bytes.split, listing.stdout.splitlines()):
            yield int(child), int(parent)
