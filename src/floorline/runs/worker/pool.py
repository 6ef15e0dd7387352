"""The processes that host a Python target, seen from floorline."""

import contextlib
import itertools
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from floorline.model.cases import Record
from floorline.model.suites import Project
from floorline.model.targets import PythonSpec, ToolsSpec
from floorline.project.env_file import variables
from floorline.runs.job import Job, Log
from floorline.runs.process import (
    OUTPUT_LIMIT,
    Chatter,
    Processes,
    background,
    drain,
    ended_how,
    pour,
)
from floorline.runs.targets.base import Halt, Lost

_HOME = Path(__file__).resolve().parent
_AHEAD = 512
"""Requests are sent this far ahead, so that no case waits on a round trip."""
_GATHER, _FULL = 0.002, 1 << 15
"""Waking for each reply slows a fast target down, so replies get these seconds to add up, unless
the pipe had this many bytes."""


@dataclass(frozen=True)
class Launch:
    """`settings` go to the worker. Importing may take `patience` seconds, a case `timeout`."""

    name: str
    command: list[str]
    root: Path
    env: dict[str, str]
    settings: dict[str, Any]
    timeout: float
    log: Log | None
    remedy: str = (
        "Check the name: modules are found from the folder of floorline.toml and its src/. "
        "If a package is missing, activate the project's environment or set `interpreter`."
    )
    """For a target that cannot be loaded."""

    @property
    def patience(self) -> float:
        return max(self.timeout, 60.0)


def launch_of(job: Job) -> Launch:
    spec, root, args = job.suite.target, job.project.root.resolve(), job.suite.args
    assert isinstance(spec, PythonSpec)
    where, _, function = spec.python.rpartition(":")
    settings = _locate(where, root) | {
        "function": function,
        "tools": isinstance(spec, ToolsSpec),
        "batch": bool(job.suite.batch),
        "args": msgspec.json.encode(args).decode() if args else None,
        "root": str(root),
        "home": str(_HOME),
        "limit": OUTPUT_LIMIT,
    }
    command = [interpreter(job.project), str(_HOME / "program.py")]
    env = {**variables(job.project), **job.env}
    timeout = job.suite.seconds_per_case
    return Launch(spec.python, command, root, env, settings, timeout, job.options.log)


def interpreter(project: Project) -> str:
    """The one that the config names, else the active environment's, else floorline's own."""
    if project.interpreter is None:
        active = os.environ.get("VIRTUAL_ENV")
        if not active and os.environ.get("CONDA_DEFAULT_ENV") != "base":
            active = os.environ.get("CONDA_PREFIX")
        return (active and _python_at(Path(active).absolute())) or sys.executable
    named = os.path.expanduser(project.interpreter)  # noqa: PTH111 (never raises)
    on_path = shutil.which(named) if named.startswith("py") else None  # `env` is a program too
    if found := _python_at(project.root / named) or on_path:
        return found
    raise Halt(
        "no-interpreter",
        f'the interpreter "{project.interpreter}" is not there',
        remedy="Create that environment, or set `interpreter` to a Python or a virtual "
        "environment that has the target's packages.",
    )


def _python_at(place: Path) -> str | None:
    """Links are not followed: a virtual environment's Python is one."""
    inside = (place / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next((str(path) for path in (place, *inside) if path.is_file()), None)


def _locate(where: str, root: Path) -> dict[str, Any]:
    """A file inside a package is imported as part of it, so that relative imports work."""
    paths = [str(folder) for folder in (root, root / "src") if folder.is_dir()]
    if not where.endswith(".py"):
        return {"module": where, "file": None, "paths": paths}
    file = root / where
    top, parts = file.parent, [file.stem]
    while (top / "__init__.py").is_file() and top.name.isidentifier() and top != root:
        top, parts = top.parent, [top.name, *parts]
    alone = len(parts) == 1
    return {
        "module": ".".join(parts).removesuffix(".__init__"),
        "file": str(file) if alone else None,
        "paths": list(dict.fromkeys([str(top), *paths])),
    }


Reply = tuple[int, Record]
Listener = Callable[[list[Reply]], object]
"""Given each batch of replies, and an empty one when the worker is gone."""

_decoder = msgspec.json.Decoder(Reply)
_numbered = msgspec.json.Decoder(tuple[int, msgspec.Raw])


def timed_out(seconds: float) -> Record:
    return Record(error=f"the target timed out after {seconds:g} s")


class Worker:
    """One worker process: requests go in, and replies come to a listener.

    Building one waits until the target is imported, and raises Halt if it cannot be.
    """

    def __init__(
        self, launch: Launch, processes: Processes, threads: int, listener: Listener
    ) -> None:
        self.chatter = Chatter(launch.log)
        self._processes = processes
        self._listener = listener
        self._flooded, self._is_serial = False, threads == 1
        self._partial = bytearray()
        self._import: Record | None = None
        self._imported = threading.Event()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        try:
            self._process = processes.start(launch.command, launch.root, launch.env)
        except OSError as error:
            raise _unusable(launch, f"its interpreter did not start: {error.strerror}") from error
        self._outbox.put(json.dumps(launch.settings | {"threads": threads}).encode() + b"\n")
        background(pour, self._process.stdin, iter(self._outbox.get, b""))
        self._hearing = background(drain, self._process.stderr, self._on_output)
        self._reading = background(self._read)
        self._await_import(launch)

    def send(self, calls: Sequence[tuple[int, object]]) -> None:
        self._outbox.put(msgspec.json.encode(calls) + b"\n")

    def kill(self) -> None:
        self._processes.end(self._process)
        self._outbox.put(b"")
        self._hearing.join(1)
        self.chatter.flush()

    def dismiss(self) -> None:
        """Let an idle worker run its exit handlers, then end whatever is left."""
        self._outbox.put(b"")
        self._reading.join(2)
        with contextlib.suppress(subprocess.TimeoutExpired):  # one that is gone is quicker to end
            self._process.wait(0.05)
        self.kill()

    def death(self) -> str:
        """Why the worker is gone, to follow "the target"."""
        if self._process.poll() is None:  # its pipes close a moment before it has a status
            with contextlib.suppress(Exception):
                self._process.wait(1)
        self.kill()
        if self._flooded:
            return "printed more than the limit and was stopped"
        return ended_how(self._process.wait())

    def _await_import(self, launch: Launch) -> None:
        if not self._imported.wait(launch.patience):
            problem: str | None = f"importing it took more than {launch.patience:g} s"
        elif self._import is None:
            problem = f"its process {self.death()}"
        else:
            problem = self._import.error
        if problem is not None:
            self.kill()
            raise _unusable(launch, problem)
        self.chatter.reset()

    def _on_output(self, chunk: bytes) -> None:
        if not self.chatter.take(chunk):
            self._flooded = True
            self._processes.end(self._process)

    def _read(self) -> None:
        try:
            drain(self._process.stdout, self._take)
        finally:
            self._imported.set()
            self._listener([])

    def _take(self, chunk: bytes) -> None:
        whole, line_end, rest = chunk.rpartition(b"\n")
        if not line_end:
            self._partial += rest
            return
        replies = _decoded(bytes(self._partial) + whole)
        self._partial = bytearray(rest)
        if replies and replies[0][0] == 0:
            self._import = replies.pop(0)[1]
            self._imported.set()
        if replies:
            self._listener(replies)
        if self._is_serial and len(replies) > 1 and len(chunk) < _FULL:
            time.sleep(_GATHER)


def _decoded(lines: bytes) -> list[Reply]:
    """What is no reply at all, such as the banner of a wrapper script, is skipped."""
    with contextlib.suppress(msgspec.DecodeError, UnicodeError):
        return _decoder.decode_lines(lines)
    replies = []
    for line in lines.split(b"\n"):
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            number, raw = _numbered.decode(line)
            try:
                record = msgspec.json.decode(raw, type=Record)
            except msgspec.DecodeError as error:
                record = Record(error=f"what the target returned cannot be recorded: {error}")
            replies.append((number, record))
    return replies


def _unusable(launch: Launch, problem: str) -> Halt:
    return Halt(
        "target-import",
        f'the target "{launch.name}" cannot be loaded: {problem}',
        remedy=launch.remedy,
    )


class Serial:
    """One case at a time in one worker.

    Replies come in order, so a crash or a hang belongs to the first case without one.
    """

    def __init__(self, launch: Launch, processes: Processes) -> None:
        self._launch = launch
        self._processes = processes
        self._worker: Worker | None = None
        self._busy = False
        self._inbox: queue.SimpleQueue[list[Reply]] = queue.SimpleQueue()

    def call(self, given: object) -> Record:
        [[record]] = self.stream([given])
        return record

    def stream(self, inputs: Sequence[object], timeout: float = 0) -> Iterator[list[Record]]:
        """Each input may take `timeout` seconds, by default those of the launch."""
        self._busy = True
        done = 0
        while done < len(inputs):
            done = yield from self._until_fault(inputs, done, timeout or self._launch.timeout)
        self._busy = False

    def close(self) -> None:
        if self._worker and not self._busy:
            self._worker.dismiss()

    def _until_fault(
        self, inputs: Sequence[object], done: int, timeout: float
    ) -> Generator[list[Record], None, int]:
        """Carries on from `done` inputs, and returns how many are done when it must stop."""
        if self._worker is None:
            self._inbox = queue.SimpleQueue()
            self._worker = Worker(self._launch, self._processes, 1, self._inbox.put)
        worker, sent = self._worker, done
        while done < len(inputs):
            if sent < min(done + _AHEAD, len(inputs)):
                worker.send(list(enumerate(inputs[sent : sent + _AHEAD], sent + 1)))
                sent += _AHEAD
            replies = self._next_replies(worker, done, timeout)
            if isinstance(replies, Record):
                self._worker = None
                yield [replies]
                return done + 1
            worker.chatter.reset()
            done += len(replies)
            yield [
                record if (record.latency or 0) <= timeout else timed_out(timeout)
                for _, record in replies
            ]
        return done

    def _next_replies(self, worker: Worker, done: int, timeout: float) -> list[Reply] | Record:
        """More replies, or the record of the case that took the worker down."""
        try:
            replies = self._inbox.get(timeout=timeout)
        except queue.Empty:
            worker.kill()
            return timed_out(timeout)
        if replies and replies[-1][0] == done + len(replies):  # else they would be misjoined
            return replies
        return Record(error=f"the target {worker.death()}")


@dataclass
class _Waiting:
    woken: threading.Event = field(default_factory=threading.Event)
    record: Record | None = None


class Shared:
    """Many cases at once, each on a thread of one worker, so that the target is loaded once.

    After a crash or a timeout the worker takes no more cases and is `spent`. When just one case
    is left without an answer, the fault is its own. When several are, one may have taken the
    others with it, so each is `Lost`.
    """

    def __init__(self, launch: Launch, processes: Processes, threads: int) -> None:
        self.spent = False
        self._timeout = launch.timeout
        self._numbers = itertools.count(1)
        self._waiting: dict[int, _Waiting] = {}
        self._unanswered = 0
        self._gone = False
        self._changed = threading.Condition()
        self._worker = Worker(launch, processes, threads, self._deliver)

    def call(self, given: object) -> Record | None:
        """None if the worker was spent before the case could be sent."""
        waiting = _Waiting()
        with self._changed:
            if self.spent:
                return None
            number = next(self._numbers)
            self._waiting[number] = waiting
        self._worker.send([(number, given)])
        waiting.woken.wait(self._timeout)
        with self._changed:
            del self._waiting[number]
            if self.spent or waiting.record is None:
                self._changed.notify_all()
            if waiting.record is not None:
                return waiting.record
            crashed, self.spent = self._gone, True
            self._unanswered += 1
            self._changed.wait_for(lambda: not self._waiting)
        return self._blame(crashed)

    def close(self) -> None:
        if not self.spent and not self._waiting:
            self._worker.dismiss()

    def _blame(self, crashed: bool) -> Record:
        if crashed:
            record = Record(error=f"the target {self._worker.death()}")
        else:
            self._worker.kill()
            record = timed_out(self._timeout)
        if self._unanswered > 1:
            raise Lost
        return record

    def _deliver(self, replies: list[Reply]) -> None:
        with self._changed:
            if not replies:
                self._gone = self.spent = True
                for abandoned in self._waiting.values():
                    abandoned.woken.set()
            for number, record in replies:
                if waiting := self._waiting.get(number):
                    if number == next(iter(self._waiting)):  # the oldest case is not the flood
                        self._worker.chatter.reset()
                    waiting.record = record
                    waiting.woken.set()
