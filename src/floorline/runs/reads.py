"""The project's files that a run reads, from the log that each of its Python processes adds to."""

import contextlib
import dataclasses
import os
import re
import shlex
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from floorline.model.targets import Command
from floorline.project.dependencies import ProjectFiles, digest_of, ignored
from floorline.project.fingerprints import GOLD_READ, UNOBSERVED, Fingerprint, file_of, read_part
from floorline.project.gold_files import gold_paths
from floorline.runs import redirect
from floorline.runs.job import Job
from floorline.runs.process import fill, fill_text
from floorline.runs.worker.floorline_reads import EITHER, LISTED, VARIABLE, WRITTEN

_LARGE = 1 << 20
"""Asking git whether it ignores a file costs about as much as digesting this many bytes."""
_WORD = re.compile(r"""[^\s'"=:,;|&<>(){}@]+""")


class ReadLog:
    """A file that outlives any process that writes to it. Raises OSError if it cannot be made."""

    def __init__(self) -> None:
        self._descriptor, self.path = tempfile.mkstemp(prefix="floorline-reads-")
        self.began = os.fstat(self._descriptor).st_mtime_ns
        self._partial, self._is_open = b"", True

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """What makes every Python log its reads, to be added to `env`."""
        python_path = env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        return redirect.hooked(python_path) | {VARIABLE: self.path}

    def take(self) -> bytes:
        """The whole lines that are new."""
        while self._is_open and (chunk := os.read(self._descriptor, 1 << 14)):
            self._partial += chunk
        lines, end, self._partial = self._partial.rpartition(b"\n")
        return lines + end

    def entries(self) -> list[list[str]]:
        """Each new entry: its kind, its path, and a statement's file and line."""
        entries = (os.fsdecode(line).split("\0") for line in self.take().split(b"\n"))
        return [entry for entry in entries if len(entry) == 4]

    def close(self) -> None:
        self._is_open = False
        os.close(self._descriptor)
        with contextlib.suppress(OSError):
            Path(self.path).unlink()


def forward(lines: bytes, job: Job) -> None:
    """Add what was logged on another machine to this job's log."""
    if lines and VARIABLE in job.env:
        with Path(job.env[VARIABLE]).open("ab", buffering=0) as log:
            log.write(lines)


class Reads:
    """What a suite's `setup` and target have read so far.

    A file is digested when it is first seen, so an edit later in the run is not taken for what the
    run read. Safe to share between threads.
    """

    def __init__(self, job: Job) -> None:
        self._suite = job.suite
        self._root, self._files = job.project.root, ProjectFiles(job.project)
        self._gold = {Path(os.path.realpath(path)) for path in gold_paths(job.project, job.suite)}
        self._parts: Fingerprint = {}
        self._history: list[tuple[str, str | None]] = []
        self._written: set[str] = set()
        self._writable: dict[str, tuple[int, int] | None] = {}
        self._lock = threading.RLock()
        self._log: ReadLog | None = None

    def watch(self, job: Job) -> Job:
        """The job, with the environment that has its processes observed."""
        if self._log is None:
            try:
                self._log = ReadLog()
            except OSError:
                self.adopt({UNOBSERVED: "no log could be written"})
                return job
            if outputs := job.suite.target.outputs_file:
                path = os.path.normpath(self._root / fill_text(outputs, job.suite.args))
                self._take(WRITTEN, path, by_target=False)
            for path in _named(job, filter(None, [job.suite.setup])):
                self._take(EITHER, path, by_target=False)
            for path in _named(job, job.suite.target.commands()):
                self._take(EITHER, path, by_target=True)
        return dataclasses.replace(job, env={**job.env, **self._log.variables(job.env)})

    def poll(self, *, by_target: bool = True) -> None:
        with self._lock:
            for kind, path, _, _ in self._log.entries() if self._log else ():
                self._take(kind, path, by_target=by_target)
            for name in [n for n, was in self._writable.items() if self._stamp(n) != was]:
                self._wrote(name)

    def since(self, told: int) -> list[tuple[str, str | None]]:
        """Each part after the first `told`, with None once it turns out to be the run's own."""
        with self._lock:
            self.poll()
            return self._history[told:]

    def adopt(self, parts: Mapping[str, str]) -> None:
        """What was read for records that an earlier command made."""
        with self._lock:
            for part, value in parts.items():
                if part not in self._parts:
                    self._parts[part] = value
                    self._history.append((part, value))

    def parts(self) -> Fingerprint:
        """All of it, without what git ignores and what the run wrote."""
        with self._lock:
            self.poll()
            names = {part: file_of(part) for part in self._parts}
            unwatched = ignored(self._root, filter(None, names.values()))
            return {part: self._parts[part] for part in names if names[part] not in unwatched}

    def written(self) -> list[str]:
        with self._lock:
            return sorted(self._written)

    def close(self) -> None:
        with self._lock:
            log, self._log = self._log, None
        if log:
            log.close()

    def _take(self, kind: str, path: str, *, by_target: bool) -> None:
        name = self._files.name_of(path, is_folder=kind == LISTED)
        if name is None or name in self._written:
            return
        if kind == WRITTEN:
            self._wrote(name)
        elif not self._gold.isdisjoint((real := Path(os.path.realpath(path)), *real.parents)):
            if by_target and kind != LISTED and self._suite.target.takes_inputs:
                self.adopt({GOLD_READ: "opened"})
        elif self._part(name) not in self._parts:
            self._first_seen(name)
        if kind == EITHER and name not in self._written:
            self._writable.setdefault(name, self._stamp(name))

    def _part(self, name: str) -> str:
        return read_part(name, is_binding=not self._suite.depends_on)

    def _wrote(self, name: str) -> None:
        """Neither the file nor the list of its folder is an input."""
        self._writable.pop(name, None)
        for each in (name, f"{name.rpartition('/')[0]}/"):
            self._written.add(each)
            if self._parts.pop(self._part(each), None):
                self._history.append((self._part(each), None))

    def _stamp(self, name: str) -> tuple[int, int] | None:
        """When the file was last written, and its size."""
        with contextlib.suppress(OSError):
            status = (self._root / name).stat()
            return status.st_mtime_ns, status.st_size
        return None

    def _first_seen(self, name: str) -> None:
        """A program that is not Python may have made the file since the run began.

        A time in the future is a wrong clock's, and says nothing.
        """
        changed, size = self._stamp(name) or (0, 0)
        if self._log and self._log.began < changed <= time.time_ns() and name[-1] != "/":
            self._wrote(name)
        elif size <= _LARGE or not ignored(self._root, [name]):
            self.adopt({self._part(name): digest_of(self._root, name)})


def _named(job: Job, lines: Iterable[Command]) -> Iterator[str]:
    """The files that the command lines name. An agent's start with `{root}/`."""
    for line in (fill(line, job.suite.args) for line in lines):
        for word in dict.fromkeys(_words([line] if isinstance(line, str) else line)):
            for path in (job.project.root / word, job.project.root / word.lstrip("/")):
                if os.path.isfile(path):  # noqa: PTH113 (never raises)
                    yield os.path.normpath(path)


def _words(arguments: Iterable[str]) -> Iterator[str]:
    """A name may contain spaces, follow `--option=`, or stand in a script for a shell."""
    for argument in arguments:
        yield argument
        yield from _WORD.findall(argument)
        words = shlex.shlex(argument, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        with contextlib.suppress(ValueError):
            yield from (word.rpartition("=")[2] for word in words)
