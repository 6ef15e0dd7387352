"""What every target is. It makes single attempts; the runner owns retries and budgets."""

import importlib
from collections.abc import Iterator, Sequence

from floorline.errors import DataError
from floorline.model.cases import Case, Record
from floorline.model.targets import CommandSpec, TargetSpec
from floorline.runs.job import Job


class Transient(Exception):
    """A passing fault. `record` is the errored one that stands if the retries run out.

    `wait` is how many seconds the server asked for; `throttled` means that it wants fewer calls.
    """

    def __init__(self, record: Record, wait: float | None = None, throttled: bool = False) -> None:
        super().__init__(record, wait, throttled)
        self.record = record
        self.wait = wait
        self.throttled = throttled


class Lost(Exception):
    """The attempt went down with its worker. It is made again, and that is not a retry."""


class Halt(DataError):
    """Every further call would fail too (a bad key, a spent quota): stop, and keep what is done."""


class Target:
    """Building one raises DataError if it cannot work at all: a missing key, SDK or module."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def attempt(self, case: Case, trial: int) -> Record:
        """Try one case once, within the suite's time-out. Called from many threads at once.

        The system under test never gets `case.expected`. A failure that a retry would not mend
        is returned as an errored record.
        """
        raise NotImplementedError

    def width(self) -> int:
        """How many attempts to make at once."""
        return self.job.suite.concurrency

    def stream(self, cases: Sequence[Case]) -> Iterator[list[Record]] | None:
        """One record a case, in order and in batches, if that is faster than single attempts."""
        return None

    def close(self) -> None:
        """End all work, with its children. On Ctrl-C attempts may still be under way."""


# The target for each kind of spec. Each is imported only when a suite uses it.

BUILT_IN = {
    "python": "python:PythonTarget",
    "command": "command:CommandTarget",
    "harness": "harness:HarnessTarget",
    "model": "model:ModelTarget",
    "http": "http:HttpTarget",
    "agent": "agent:AgentTarget",
}


def is_harness(spec: TargetSpec) -> bool:
    return isinstance(spec, CommandSpec) and spec.writes is not None


def build_target(job: Job) -> Target:
    spec = job.suite.target
    module, _, name = BUILT_IN["harness" if is_harness(spec) else spec.kind].partition(":")
    kind: type[Target] = getattr(importlib.import_module(f"floorline.runs.targets.{module}"), name)
    return kind(job)
