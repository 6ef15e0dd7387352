"""Each finished call, on disk at once, for `--resume` to find after a crash.

A journal is a header and then one line a call, or a step of a conversation. Any files first read
for a call are on a line before it. An error in the journal never fails the run.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct

from floorline.digests import digest
from floorline.files import SCRATCH, scratch
from floorline.model.cases import Record, Spend
from floorline.project.fingerprints import changed_reads
from floorline.project.redaction import redaction_of
from floorline.runs.job import Call, Job, RunOptions, inputs_of

if TYPE_CHECKING:
    from floorline.runs.reads import Reads

FORMAT = 1
CODE_SUFFIXES = frozenset(
    ".py .pyx .sh .js .mjs .cjs .jsx .ts .mts .cts .tsx .rb .go .rs .java .kt .c .cc .cpp .h "  # noqa: SIM905
    ".cs .r .jl .php".split()
)
_Entry = tuple[str, int, Record, Spend | None]
_Step = tuple[str, int, int, Record, Spend | None]
"""The case, the trial and the step's number; its record, and all that the trial has used."""
T = TypeVar("T")
_encoder = msgspec.json.Encoder()
_entry_decoder = msgspec.json.Decoder(_Entry)
_step_decoder = msgspec.json.Decoder(_Step)


class _Header(Struct):
    """`began` is when the oldest call in the file could have been made."""

    format: int
    fingerprint: str
    began: float
    inputs: dict[str, Any]


def forget(options: RunOptions) -> None:
    """A command reached its verdict, so there is nothing of it left to resume."""
    while options.journals:
        with contextlib.suppress(OSError):
            options.journals.pop().unlink()


class Journal:
    """The journal of one run of a suite. Another process's is replaced, never written into."""

    def __init__(self, job: Job, index: int, calls: Sequence[Call], reads: "Reads") -> None:
        self._job = job
        self._reads, self._told = reads, 0
        self._calls = calls
        self._folder = job.journal_folder or job.project.root / SCRATCH / "runs"
        self._prefix = f"{digest(job.suite.name)}-{index}-"
        self._redaction = redaction_of(job.project, [job.suite])
        inputs = inputs_of(calls, job)
        if self._redaction:
            inputs = {case: digest(given) for case, given in inputs.items()}
        self._header = _Header(FORMAT, job.fingerprint, time.time(), inputs)
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def restore(self) -> list[Call]:
        """Fill in the calls that an earlier command finished, and return those."""
        wanted = {(call.case.id, call.trial): call for call in self._calls}
        found: dict[tuple[str, int], tuple[Record, Spend | None]] = {}
        for header, lines in sorted(self._earlier(), key=lambda pair: pair[0].began):
            if self._job.suite.target.converses:
                self._restore_steps(header, lines, wanted)
            for id, trial, record, spend in _entries(lines, _entry_decoder):
                call = wanted.get((id, trial))
                if call is None or (spend and spend.replayed):  # whether to replay is asked anew
                    continue
                is_same = _same(header.inputs.get(id), self._header.inputs[id])
                if is_same and call.accepts(record, self._job.grader):
                    found[id, trial] = record, spend
                    self._header.began = min(self._header.began, header.began)
        for key, (record, spend) in found.items():
            wanted[key].record, wanted[key].spend, wanted[key].steps = record, spend, ()
        self._say(f"{self._job.suite.name}: resumed with {len(found):,} of {len(wanted):,} done")
        return [wanted[key] for key in found]

    def _restore_steps(
        self, header: _Header, lines: bytes, wanted: dict[tuple[str, int], Call]
    ) -> None:
        """A conversation goes on from one journal's steps, up to the first that is missing."""
        found: dict[tuple[str, int], list[Record]] = {}
        for id, trial, number, record, spend in _entries(lines, _step_decoder):
            call, steps = wanted.get((id, trial)), found.setdefault((id, trial), [])
            if call is None or call.record is not None or number != len(steps):
                continue
            if _same(header.inputs.get(id), self._header.inputs[id]):
                steps.append(record)
                call.steps, call.spend = steps, spend
                self._header.began = min(self._header.began, header.began)

    def open(self, finished: Sequence[Call]) -> None:
        """Start the file, which takes the place of an older one only once it holds `finished`."""
        path = self._folder / f"{self._prefix}{digest(list(self._header.inputs))}.jsonl"
        draft = path.with_suffix(f".{os.urandom(4).hex()}.tmp")
        try:
            scratch(self._job.project.root)
            self._folder.mkdir(exist_ok=True)
            head = [_encoder.encode(self._header), b"\n", self._newly_read()]
            begun = b"".join(_step_line(c, n) for c in self._calls for n in range(len(c.steps)))
            with draft.open("wb") as file:
                file.writelines([*head, _lines(finished), begun])
            if os.name == "nt":  # an open file cannot be renamed there
                draft = draft.replace(path)
            self._file = draft.open("ab", buffering=0)
            draft.replace(path)
            self._job.options.journals.append(path)
        except OSError as error:
            self._give_up(error)
            with contextlib.suppress(OSError):
                draft.unlink()

    def add(self, calls: Sequence[Call]) -> None:
        """An answer that holds what `redact` hides is not kept, and so is asked for again."""
        hides = self._redaction
        self._write(_lines([c for c in calls if not hides.finds(c.record)] if hides else calls))

    def add_step(self, call: Call) -> None:
        if not self._redaction.finds(call.steps[-1]):
            self._write(_step_line(call, len(call.steps) - 1))

    def _write(self, lines: bytes) -> None:
        with self._lock:
            lines = self._newly_read() + lines
            try:
                while self._file and lines:
                    lines = lines[self._file.write(lines) :]
            except OSError as error:
                self._give_up(error)

    def close(self) -> None:
        with self._lock:
            self._close_file()

    def _newly_read(self) -> bytes:
        new = self._reads.since(self._told)
        self._told += len(new)
        return _encoder.encode(dict(new)) + b"\n" if new else b""

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file:
            with contextlib.suppress(OSError):
                file.close()

    def _give_up(self, error: OSError) -> None:
        self._close_file()
        self._say(f"this run cannot be resumed: {SCRATCH}/runs: {error.strerror}")

    def _say(self, what: str) -> None:
        if log := self._job.options.log:
            log(f"floorline: {what}")

    def _earlier(self) -> Iterator[tuple[_Header, bytes]]:
        """An offline suite's fingerprint need not cover its code, so any edit to code counts."""
        paths = sorted(self._folder.glob(f"{self._prefix}*.jsonl"))
        root, is_watched = self._job.project.root, self._job.journal_folder is None
        offline = self._job.suite.lane == "offline" and is_watched
        edited = _last_edit(root) if paths and offline else 0.0
        for path in paths:
            with contextlib.suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
                first, _, lines = path.read_bytes().partition(b"\n")
                header = msgspec.json.decode(first, type=_Header)
                matches = header.format == FORMAT and header.fingerprint in self._job.fingerprints
                read = _read_for(lines)
                is_edited = edited > header.began or (is_watched and changed_reads(root, read))
                if not matches or is_edited:
                    self._say("an earlier run is not resumed: the target has changed since")
                else:
                    self._reads.adopt(read)
                    if header.inputs.keys() <= self._header.inputs.keys():
                        self._job.options.journals.append(path)
                    yield header, lines


def _lines(calls: Sequence[Call]) -> bytes:
    return _encoder.encode_lines([(c.case.id, c.trial, c.record, c.spend) for c in calls])


def _step_line(call: Call, number: int) -> bytes:
    step = call.case.id, call.trial, number, call.steps[number], call.spend
    return _encoder.encode(step) + b"\n"


def _entries(lines: bytes, decoder: "msgspec.json.Decoder[T]") -> Iterator[T]:
    """A line that a crash left incomplete is skipped, and its call is made again."""
    for line in lines.split(b"\n"):
        try:
            yield decoder.decode(line)
        except (ValueError, msgspec.DecodeError, RecursionError):
            continue


def _read_for(lines: bytes) -> dict[str, str]:
    """A torn line is the last, so no call rests on it."""
    read: dict[str, str | None] = {}
    for line in lines.split(b"\n")[:-1]:
        if line.startswith(b"{"):
            read |= msgspec.json.decode(line, type=dict[str, str | None])
    return {part: value for part, value in read.items() if value}


def _same(one: object, other: object) -> bool:
    return _encoder.encode(one) == _encoder.encode(other)


def _last_edit(root: Path) -> float:
    from floorline.runs.checkout import project_files

    latest = 0.0
    with contextlib.suppress(OSError):
        for path in project_files(root):
            if path.suffix.lower() in CODE_SUFFIXES and path.exists():
                latest = max(latest, path.stat().st_mtime)
    return latest
