"""Running a command within a time limit and an output limit, leaving no process behind."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, Required, TypedDict, Unpack

import msgspec

from floorline.project.env_file import variables
from floorline.runs.guardian import Guardian, end_group, end_tree
from floorline.runs.job import Job, Log

OUTPUT_LIMIT = 16 << 20
SHOWN_BYTES, SHOWN_LINES = 2 << 20, 20_000
MOST_BYTES, MOST_LINES = 64 << 20, 1_000_000
_LONGEST_LINE = 1 << 16
_TAIL = 1 << 14
_SHELL_TOKEN = re.compile(r"""\\.|['"]|\$?\{[\w.-]+\}""", re.DOTALL)
_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")

Stopped = Literal["timeout", "output", "unstarted"]
Process = subprocess.Popen[bytes]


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


class Chatter:
    """What a process prints beside its answer.

    Shows the first of the text, keeps the last of it, and notices when it will not end.
    """

    def __init__(self, log: Log | None) -> None:
        self._log = log
        self._partial = b""
        self.tail = b""
        self.reset()

    def reset(self) -> None:
        """Start counting afresh, for the next case."""
        self._bytes = self._lines = 0

    def take(self, chunk: bytes) -> bool:
        """False once the process has printed more than any case may."""
        was_shown = self._is_shown()
        self._bytes += len(chunk)
        self._lines += chunk.count(b"\n")
        self.tail += chunk
        if len(self.tail) > _TAIL:  # cut between words, so that no part of a key is left
            self.tail = b"".join(self.tail[-_TAIL:].split(None, 1)[1:])
        if self._log and was_shown:
            self._show(self._log, chunk)
            if not self._is_shown():
                self._partial = b""
                self._log("floorline: the rest of what this case prints is left out")
        return self._bytes <= MOST_BYTES and self._lines <= MOST_LINES

    def flush(self) -> None:
        """Show a last line that has no line end."""
        if self._log and self._partial:
            self._show(self._log, b"\n")

    def _is_shown(self) -> bool:
        return self._bytes <= SHOWN_BYTES and self._lines <= SHOWN_LINES

    def _show(self, log: Log, chunk: bytes) -> None:
        """Only whole lines go out, so that a key is never split where redaction would miss it."""
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        for line in lines:
            if len(line) > _LONGEST_LINE:
                line = line[:_LONGEST_LINE].rpartition(b" ")[0] + b" ..."
            log(line.rstrip(b"\r").decode(errors="replace"))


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
        """What went wrong, as a phrase to put after a subject such as "the command". None if
        nothing did.
        """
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
    """Starts processes from any thread. `close` ends those that still run, with their children.

    If this process dies before `close`, they are ended too, and then `recovery` is run.
    """

    def __init__(self, recovery: Sequence[str] = ()) -> None:
        self._running: set[Process] = set()
        self._lock = threading.Lock()
        self._closed = False
        self._guardian = Guardian(recovery)
        if recovery:
            self._guardian.watch(())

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
            if process.poll() is None:
                end_tree(process.pid)
            else:
                end_group(process.pid)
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
        return _RunningCommand(self, process, options).finish()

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


class _RunningCommand:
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
        readers = [background(drain, process.stderr or process.stdout, self._on_output)]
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
        self._join_readers(readers)
        stdout, stderr = bytes(self._stdout), self._chatter.tail
        return Finished(code, stdout, stderr, seconds, self._stopped, timeout)

    def _join_readers(self, readers: list[threading.Thread]) -> None:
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

    def _on_output(self, chunk: bytes) -> None:
        if not self._chatter.take(chunk) and self._process.returncode is None:
            self._stop("output")

    def _stop(self, why: Stopped) -> None:
        if self._stopped is None:
            self._stopped = why
            self._owner.end(self._process)


def as_text(value: object) -> str:
    """Text as it is, nothing for None, and any other value as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()


def fill(command: str | list[str], args: Mapping[str, object]) -> str | list[str]:
    """Put each declared argument in its `{name}` place. Other braces stay as they are."""
    if isinstance(command, str):
        return _fill_for_shell(command, args)
    return [fill_text(word, args) for word in command]


def fill_text(text: str, args: Mapping[str, object]) -> str:
    return _PLACEHOLDER.sub(lambda place: as_text(args.get(place[1], place[0])), text)


def environment(job: Job) -> dict[str, str]:
    """Python trusts bytecode after an edit of the same second and size, so none is written."""
    return {"PYTHONDONTWRITEBYTECODE": "1", **variables(job.project), **job.env}


def _fill_for_shell(command: str, args: Mapping[str, object]) -> str:
    """A value stays one literal word, also where the command puts it inside quotes."""
    quote = ""

    def replace(match: re.Match[str]) -> str:
        nonlocal quote
        piece = match[0]
        if piece in ("'", '"') and quote in ("", piece):
            quote = "" if quote else piece
        elif piece == "\\'" and quote == "'":  # a backslash escapes nothing in single quotes
            quote = ""
        elif piece[0] == "{" and piece[1:-1] in args:
            return quote + _quoted(as_text(args[piece[1:-1]])) + quote
        return piece

    return _SHELL_TOKEN.sub(replace, command)


def _quoted(text: str) -> str:
    return subprocess.list2cmdline([text]) if sys.platform == "win32" else shlex.quote(text)
