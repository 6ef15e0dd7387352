"""Every step of a search that cost something, on disk at once.

The loop is deterministic, so `--resume` replays it from the start and finds each step done.
A finished run is therefore kept with its errors, which a run's own journal would ask for again.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from floorline.digests import digest
from floorline.errors import DataError
from floorline.files import SCRATCH, scratch, shown, write_whole, writing
from floorline.model.cases import Record, Records, Spend
from floorline.model.extra import extra_of, has_failed_call
from floorline.model.findings import Finding
from floorline.model.tool_results import Fate, Search
from floorline.project import locks
from floorline.runs.checkout import remove_tree
from floorline.tools.optimize.edits import File
from floorline.tools.optimize.loop import ORIGINAL

FORMAT = 1


class Header(Struct):
    format: int
    identity: str = ""


class Proposed(Struct, tag=True):
    """`edits` are against the original. With a `fate`, they are not to be run."""

    round: int
    edits: dict[str, File | None] = {}
    fate: Fate | None = None
    reason: str = ""
    diff: str = ""


class Paid(Struct):
    """`round` is 0 for runs that belong to no candidate."""

    round: int
    payer: str
    spend: Spend


class Ran(Paid, tag=True):
    """`fault` is what kept the version from running at all."""

    version: str
    index: int
    records: Records
    fault: str | None = None


class Asked(Paid, tag=True):
    key: str
    reply: Record


class Retried(Struct, tag=True):
    """The original's cases that have no answer are to be run again."""


class LeftOut(Struct, tag=True):
    """From this round on, the finding's suite was not checked."""

    round: int
    finding: Finding


class Looked(Struct, tag=True):
    """The final part was opened, so nothing more may be tried."""

    stopped: str | None
    findings: list[Finding] = []


Step = Proposed | Ran | Asked | Retried | LeftOut | Looked


class StepLog:
    def __init__(self, folder: Path, root: Path, file: IO[bytes]) -> None:
        self.folder = folder
        self.proposals: dict[int, Proposed] = {}
        self.records: defaultdict[tuple[str, str, int], Records] = defaultdict(dict)
        self.faults: dict[tuple[str, str], str] = {}
        self.replies: dict[str, Record] = {}
        self.paid: list[Paid] = []
        self.looked: Looked | None = None
        self.findings: list[Finding] = []
        self._left_out: dict[str | None, int] = {}
        self._open_to_retry: list[Ran] = []
        self._root, self._file = root, file

    def leaves_out(self, suite: str, round: int) -> bool:
        """Round 0, the final part, comes after all others."""
        since = self._left_out.get(suite)
        return since is not None and (round == 0 or 0 < since <= round)

    def add(self, step: Step) -> None:
        """Returns the step as it reads back, so that a resumed search sees the same value."""
        line = msgspec.json.encode(step)
        self._append(line)
        self._take(msgspec.json.decode(line, type=Step))

    def publish(self, search: Search) -> None:
        """Write the search so far as a person reads it."""
        document = msgspec.json.encode({"format": FORMAT, **msgspec.to_builtins(search)})
        write_whole({self.readable: msgspec.json.format(document) + b"\n"}, self._root)

    @property
    def readable(self) -> Path:
        return self.folder / "journal.json"

    @property
    def patch(self) -> Path:
        return self.folder / "best.patch"

    @property
    def unfinished(self) -> Path:
        """Holds the journal of the run that is under way, which has each finished call."""
        return self.folder / "run"

    def start(self, identity: str, *, resume: bool) -> None:
        self._file.seek(0)
        *lines, _torn = self._file.read().split(b"\n")
        if resume and lines:
            self._replay(lines, identity)
            return
        remove_tree(self.unfinished)
        self.patch.unlink(missing_ok=True)
        self.readable.unlink(missing_ok=True)
        self._file.truncate(0)
        self._append(msgspec.json.encode(Header(FORMAT, identity)))

    def _replay(self, lines: list[bytes], identity: str) -> None:
        try:
            header = msgspec.json.decode(lines[0], type=Header)
            if header.format != FORMAT:
                raise self._refused(f"its journal has format {header.format}, not {FORMAT}")
            if header.identity != identity:
                raise self._refused("the flags, the code, the cases or the floors have changed")
            for line in lines[1:]:
                self._take(msgspec.json.decode(line, type=Step))
        except (msgspec.MsgspecError, ValueError, RecursionError):
            raise self._refused("its journal is damaged") from None
        self._file.truncate(sum(len(line) + 1 for line in lines))

    def _refused(self, why: str) -> DataError:
        return DataError(
            "cannot-resume",
            f"the search cannot be resumed: {why}",
            file=shown(self.folder, self._root),
            remedy="Put things back as they were, or leave --resume out to start a new search.",
        )

    def _append(self, line: bytes) -> None:
        with writing(self.folder, self._root):
            self._file.write(line + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())

    def _take(self, step: Step) -> None:
        if isinstance(step, Paid):
            self.paid.append(step)
        match step:
            case Proposed():
                self.proposals[step.round] = step
            case Ran():
                self.records[step.version, step.payer, step.index] |= step.records
                if step.version == ORIGINAL:
                    self._open_to_retry.append(step)
                if step.fault:
                    self.faults[step.version, step.payer] = step.fault
            case Asked():
                self.replies[step.key] = step.reply
            case Retried():
                self._forget_gaps()
            case LeftOut():
                self._left_out[step.finding.suite] = step.round
                self.findings.append(step.finding)
            case Looked():
                self.looked, self._open_to_retry = step, []
                self.findings += step.findings

    def _forget_gaps(self) -> None:
        while self._open_to_retry:
            ran = self._open_to_retry.pop()
            for case in ran.records.keys() - answered(ran.records).keys():
                self.records[ran.version, ran.payer, ran.index].pop(case, None)


def answered(records: Records) -> Records:
    return {
        case: trials
        for case, trials in records.items()
        if all(
            trial.error is None
            and trial.output is not None
            and not has_failed_call(extra_of(trial))
            for trial in trials
        )
    }


@contextlib.contextmanager
def open_step_log(root: Path, suite: str, identity: str, *, resume: bool) -> Iterator[StepLog]:
    plain = re.sub(r"[^\w-]", "-", suite)[:80]
    folder = (
        root / SCRATCH / "optimize" / (plain if plain == suite else f"{plain}-{digest(suite)[:6]}")
    )
    with contextlib.ExitStack() as stack:
        with writing(folder, root):
            scratch(root)
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_lock(root, folder, suite))
            file = stack.enter_context((folder / "steps.jsonl").open("a+b"))
            steps = StepLog(folder, root, file)
            steps.start(identity, resume=resume)
        yield steps


def _lock(root: Path, folder: Path, suite: str) -> contextlib.ExitStack:
    lock = locks.in_scratch(root, f"optimize-{folder.name}.lock", wait=0)
    if lock is None:
        raise DataError(
            "search-running",
            f"another search of {suite} is running in this checkout",
            remedy="Wait for it, or search in another checkout.",
        )
    return lock
