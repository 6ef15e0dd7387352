"""Running a command within a time limit and an output limit, leaving no process behind."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, Required, TypedDict, Unpack

from floorline.running.chatter import Chatter
from floorline.running.endings import Guardian, end, ended_how, interruptible
from floorline.running.job import Log

OUTPUT_LIMIT = 16 << 20
Stopped = Literal["timeout", "output", "unstarted"]
Process = subprocess.Popen[bytes]


class Options(TypedDict, total=False):
    """`env` is the whole environment. stderr goes to `log`; with `capture=False` stdout does too.

    With `linger`, what the command leaves running lives on until its `Processes` is closed.
    """

    cwd: Required[Path]
    env: Mapping[str, str] | None
    stdin: bytes
    timeout: float | None
    limit: int
    log: Log | None
    capture: bool
    linger: bool


@dataclass(frozen=True)
class Finished:
    """`stderr` is only the last of it. `stopped` is set unless the command ended by itself."""

    code: int
    stdout: bytes
    stderr: bytes
    seconds: float
    stopped: Stopped | None = None
    timeout: float | None = None

    def failure(self, ok_exits: Sequence[int] = (0,)) -> str | None:
        """What went wrong, to follow a subject such as "the command". None if nothing did."""
        if self.stopped == "timeout":
            return f"timed out after {self.timeout:g} s"
        if self.stopped == "output":
            return "printed more than the limit and was stopped"
        if self.stopped is None and self.code in ok_exits:
            return None
        what = "could not be started" if self.stopped else ended_how(self.code)
        said = self.stderr.decode(errors="replace").strip().rpartition("\n")[2].strip()
        if len(said) > 500:  # cut between words, so that no part of a key escapes redaction
            said = said[:500].rpartition(" ")[0] + " ..."
        return f"{what}: {said}" if said else what


class Processes:
    """Starts processes from any thread. `close` ends those that still run, with their children."""

    def __init__(self) -> None:
        self._running: set[Process] = set()
        self._lock = threading.Lock()
        self._closed = False
        self._guardian = Guardian()

    def start(
        self,
        command: str | Sequence[str],
        cwd: Path,
        env: Mapping[str, str] | None,
        *,
        merged: bool = False,
    ) -> Process:
        """A process with three raw pipes, in a group of its own. Text goes to the shell."""
        with self._lock:
            if self._closed:
                raise OSError(0, "the run was stopped")
            if not self._running:  # have it standing by before there is anything to lose
                self._guardian.watch(())
            process = subprocess.Popen(
                command,
                shell=isinstance(command, str),
                cwd=cwd,
                env=env,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merged else subprocess.PIPE,
                start_new_session=True,
            )
            self._running.add(process)
            self._guardian.watch(other.pid for other in self._running)
        return process

    def end(self, process: Process) -> None:
        if process in self._running:
            end(process)
            process.wait()
            with self._lock:
                if process in self._running:
                    self._running.remove(process)
                    self._guardian.watch(other.pid for other in self._running)

    def run(self, command: str | Sequence[str], **options: Unpack[Options]) -> Finished:
        """Wait for a command. One that cannot be started is `Finished` too, with code 127."""
        merged = not options.get("capture", True)
        try:
            process = self.start(command, options["cwd"], options.get("env"), merged=merged)
        except (OSError, ValueError) as error:
            program = "the shell" if isinstance(command, str) else Path(command[0]).name
            said = f"{program}: {getattr(error, 'strerror', error)}"
            return Finished(127, b"", said.encode(errors="replace"), 0.0, "unstarted")
        return _Watch(self, process, options).finish()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in list(self._running):
            self.end(process)
        with self._lock:
            self._guardian.close()


def run(command: str | Sequence[str], **options: Unpack[Options]) -> Finished:
    """Run one command; Ctrl-C or SIGTERM in this thread ends it with its children."""
    with interruptible(), contextlib.closing(Processes()) as processes:
        return processes.run(command, **options)


def background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """A started thread that never keeps the program alive."""
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def drain(pipe: IO[bytes] | None, take: Callable[[bytes], object]) -> None:
    """Hand on all that comes out of a pipe, then close it."""
    assert pipe is not None
    with pipe:
        while chunk := os.read(pipe.fileno(), 1 << 16):
            take(chunk)


def pour(pipe: IO[bytes] | None, chunks: Iterable[bytes]) -> None:
    """Write to a pipe and close it. The other end is free not to read."""
    assert pipe is not None
    with contextlib.suppress(OSError), pipe:
        for chunk in chunks:
            left = memoryview(chunk)
            while left:
                left = left[os.write(pipe.fileno(), left) :]


class _Watch:
    """Feeds one process, gathers what it prints, and stops it at a limit."""

    def __init__(self, owner: Processes, process: Process, options: Options) -> None:
        self._owner = owner
        self._process = process
        self._options = options
        self._chatter = Chatter(options.get("log"))
        self._stdout = bytearray()
        self._stopped: Stopped | None = None

    def finish(self) -> Finished:
        process, timeout = self._process, self._options.get("timeout")
        began = time.perf_counter()
        background(pour, process.stdin, [self._options.get("stdin", b"")])
        readers = [background(drain, process.stderr or process.stdout, self._hear)]
        if process.stderr:
            readers.append(background(drain, process.stdout, self._keep))
        exited = threading.Event()
        if timeout is not None:
            background(self._keep_time, exited, timeout)
        try:
            code = process.wait()
        finally:
            exited.set()
        seconds = time.perf_counter() - began
        self._wind_up(readers)
        stdout, stderr = bytes(self._stdout), self._chatter.tail
        return Finished(code, stdout, stderr, seconds, self._stopped, timeout)

    def _wind_up(self, readers: list[threading.Thread]) -> None:
        """A child may still be writing (a `tee`), or may hold the pipes for good (a server)."""
        for reader in readers:
            reader.join(0.2)
        if not self._options.get("linger"):
            self._owner.end(self._process)
            for reader in readers:
                reader.join(2)
        self._chatter.flush()

    def _keep_time(self, exited: threading.Event, timeout: float) -> None:
        if not exited.wait(timeout):
            self._stop("timeout")

    def _keep(self, chunk: bytes) -> None:
        if len(self._stdout) + len(chunk) > self._options.get("limit", OUTPUT_LIMIT):
            self._stop("output")
        else:
            self._stdout += chunk

    def _hear(self, chunk: bytes) -> None:
        if not self._chatter.take(chunk) and self._process.returncode is None:
            self._stop("output")

    def _stop(self, why: Stopped) -> None:
        if self._stopped is None:
            self._stopped = why
            self._owner.end(self._process)
