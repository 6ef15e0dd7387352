"""One worker process, seen from floorline: requests go in, and replies come to a listener."""

import contextlib
import json
import queue
import threading
from collections.abc import Callable, Sequence

import msgspec

from floorline.model.cases import Record
from floorline.running.chatter import Chatter
from floorline.running.endings import ended_how
from floorline.running.processes import Processes, background, drain, pour
from floorline.running.python.launch import Launch
from floorline.running.targets.base import Halt

Reply = tuple[int, Record]
Listener = Callable[[list[Reply]], object]
"""Given each batch of replies, and an empty one when the worker is gone."""

_decoder = msgspec.json.Decoder(Reply)
_numbered = msgspec.json.Decoder(tuple[int, msgspec.Raw])


def timed_out(seconds: float) -> Record:
    return Record(error=f"the target timed out after {seconds:g} s")


class Worker:
    """Building one waits until the target is imported, and raises Halt if it cannot be."""

    def __init__(
        self, launch: Launch, processes: Processes, threads: int, listener: Listener
    ) -> None:
        self.chatter = Chatter(launch.log)
        self._processes = processes
        self._listener = listener
        self._flooded = False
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
        self._hearing = background(drain, self._process.stderr, self._hear)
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

    def _hear(self, chunk: bytes) -> None:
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


def _decoded(lines: bytes) -> list[Reply]:
    """What is no reply at all, such as the banner of a wrapper script, is passed over."""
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
        remedy="Check the name: modules are found from the folder of floorline.toml and its src/. "
        "If a package is missing, activate the project's environment or set `interpreter`.",
    )
