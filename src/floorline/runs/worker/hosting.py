"""The worker in which a user's grader or metric runs, seen from floorline."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from floorline.graders.custom import Place, Reply, Seen
from floorline.model.suites import Project
from floorline.model.text import log_line
from floorline.runs.process import OUTPUT_LIMIT, Processes
from floorline.runs.reads import ReadLog
from floorline.runs.targets.base import Halt
from floorline.runs.worker.floorline_grading import Session
from floorline.runs.worker.floorline_reads import LISTED, WRITTEN
from floorline.runs.worker.pool import Launch, Serial, interpreter

_HOME = Path(__file__).resolve().parent
_MOST_LOST = 3
"""After so many hangs or deaths in a row, the rest of a batch is not tried."""


def host(reference: str, place: Place) -> "tuple[InWorker | InProcess, Reply]":
    """A host with `module:name` imported, and the reply to importing it.

    Where the project's Python cannot import it, floorline's own is tried, as it may have been
    written for that.
    """
    if reference in place.in_memory:
        return InProcess(place.in_memory[reference]), ["value", None]
    if reference.startswith("__main__:"):
        here = InProcess()
        return here, here.keep(json.dumps(["load", reference, []]))
    failures = []
    for python in dict.fromkeys([_projects_python(place), sys.executable]):
        worker = InWorker(python, place)
        lent = [*filter(None, sys.path), str(_HOME.parents[2])] if _is_like_ours(python) else []
        reply = worker.keep(json.dumps(["load", reference, lent]))
        if reply[0] != "raised" or not {"ImportError", "SyntaxError"} & set(reply[1]):
            return worker, reply
        failures.append((worker, reply))
    return failures[0]


def _projects_python(place: Place) -> str:
    """A job that only grades recordings need not have made the project's environment."""
    project = Project(config=place.root / "config", suites={}, interpreter=place.interpreter)
    with contextlib.suppress(Halt):
        return interpreter(project)
    return sys.executable


def _is_like_ours(python: str) -> bool:
    """Whether it can import the compiled packages that floorline's Python has."""
    if os.path.realpath(python) == os.path.realpath(sys.executable):
        return True
    asked = "import sys; print(sys.implementation.cache_tag)"
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            [python, "-c", asked],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=False,
        )
        return done.stdout.decode(errors="replace").split()[-1:] == [sys.implementation.cache_tag]
    return False


def _print(hide: Callable[[str], str], line: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"{log_line(hide(line))}\n")


class _Process:
    def __init__(self, launch: Launch) -> None:
        self._processes = Processes()
        self.serial = Serial(launch, self._processes)

    def close(self) -> None:
        try:
            self.serial.close()
        finally:
            self._processes.close()


class InWorker:
    """A worker that lasts as long as this object. One that is lost is started again."""

    def __init__(self, python: str, place: Place) -> None:
        root = place.root.resolve()
        settings = {
            "module": "floorline_grading",
            "file": str(_HOME / "floorline_grading.py"),
            "function": "serve",
            "paths": [str(folder) for folder in (root, root / "src") if folder.is_dir()],
            "args": None,
            "root": str(root),
            "home": str(_HOME),
            "limit": OUTPUT_LIMIT,
        }
        self._log: ReadLog | None = None
        with contextlib.suppress(OSError):  # on a full disk there is still a verdict to give
            self._log = ReadLog()
            weakref.finalize(self, self._log.close)
        env = {**os.environ, **(self._log.variables({}) if self._log else {})}
        command = [python, str(_HOME / "program.py")]
        log = partial(_print, place.hide)
        self._launch = Launch(python, command, root, env, settings, place.seconds, log)
        self._kept: list[str] = []
        self._entries: set[tuple[str, ...]] = set()
        self._lock = threading.RLock()
        self._running: tuple[Serial, weakref.finalize[[], InWorker]] | None = None

    def keep(self, request: str) -> Reply:
        """A request that changes the worker's state, so a new worker is sent it too."""
        with self._lock:
            [reply] = self._answers([request], self._launch.patience)
            if reply[0] == "value":
                self._kept.append(request)
            return reply

    def ask(self, requests: Sequence[str]) -> list[Reply]:
        with self._lock:
            return self._answers(requests, self._launch.timeout)

    def seen(self) -> list[Seen]:
        with self._lock:
            self._entries.update(map(tuple, self._log.entries() if self._log else ()))
        written = {path for kind, path, _, _ in self._entries if kind == WRITTEN}
        return [
            Seen(path, kind == LISTED, module, int(line or 0))
            for kind, path, module, line in sorted(self._entries)
            if path not in written
        ]

    def _answers(self, requests: Sequence[str], seconds: float) -> list[Reply]:
        replies: list[Reply] = []
        while len(replies) < len(requests):
            last = replies[-_MOST_LOST:]
            if last and last[0][0] == "lost" and last.count(last[0]) == _MOST_LOST:
                said = f"{last[0][1]} on {_MOST_LOST} cases in a row, and was not called again"
                return replies + [["lost", said]] * (len(requests) - len(replies))
            try:
                replies += self._until_lost(requests[len(replies) :], seconds)
            except Halt as error:
                self._stop()
                said = f"did not start: {str(error).partition('cannot be loaded: ')[2]}"
                return replies + [["lost", said]] * (len(requests) - len(replies))
            except BaseException:
                self._stop()
                raise
        return replies

    def _until_lost(self, requests: Sequence[str], seconds: float) -> Iterator[Reply]:
        if self._running is None:
            process = _Process(self._launch)
            self._running = process.serial, weakref.finalize(self, process.close)
            for reply in self._until_lost(self._kept, self._launch.patience):
                if reply[0] != "value":
                    self._stop()
                    yield ["lost", "could not be started again"]
                    return
        for records in self._running[0].stream(requests, seconds):
            for record in records:
                if record.error is not None:
                    self._stop()
                    yield ["lost", record.error.removeprefix("the target ")]
                    return
                yield json.loads(record.output)

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running[1]()


class InProcess:
    """For a grader in the calling script or notebook, which no other process can import."""

    def __init__(self, found: object = None) -> None:
        self._session = Session(found)

    def keep(self, request: str) -> Reply:
        reply: Reply = json.loads(self._session.serve(request))
        if reply[0] == "raised" and "KeyboardInterrupt" in reply[1]:
            raise KeyboardInterrupt
        return reply

    def ask(self, requests: Sequence[str]) -> list[Reply]:
        return list(map(self.keep, requests))

    def seen(self) -> list[Seen]:
        return []
