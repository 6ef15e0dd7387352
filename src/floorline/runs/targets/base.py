"""The base class of targets. It makes single attempts; the runner owns retries and budgets."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from floorline.errors import DataError
from floorline.graders.base import Ran
from floorline.model.cases import Case, Record
from floorline.model.findings import Finding
from floorline.runs.job import Job

if TYPE_CHECKING:
    from floorline.runs.process import Finished


class Transient(Exception):
    """A transient error. `record` is the errored one that is kept if the retries run out.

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


class Answers(NamedTuple):
    """The records of the next cases of a batch, in order.

    Each case has one, unless the target's spec `answers_all`: then as many trials as it wrote.
    """

    records: list[list[Record]]
    findings: Sequence[Finding] = ()


class History(NamedTuple):
    """The input of a model target in a conversation: the case's own, and the messages since."""

    opening: Any
    later: list[dict[str, Any]]


class Target:
    """Building one raises DataError if it cannot work at all: a missing key, SDK or module.

    A target that takes one case at a time writes `answer`; any other writes `attempt`.
    """

    def __init__(self, job: Job) -> None:
        self.job = job

    def attempt(self, batch: Sequence[Case]) -> Iterator[Answers]:
        """Try each case once, and yield answers as they come. Called from many threads at once.

        The system under test never gets `case.expected`. A failure that a retry would not fix
        is an errored record.
        """
        for case in batch:
            yield Answers([[self.answer(case)]])

    def answer(self, case: Case) -> Record:
        """Try one case, within the suite's timeout."""
        raise NotImplementedError

    def width(self) -> int:
        """How many attempts to make at once."""
        return self.job.suite.concurrency

    def streams(self) -> bool:
        """Whether one batch of all cases is faster than many of one. It is never retried."""
        return False

    def close(self) -> None:
        """End all work, with its children. On Ctrl-C attempts may still be under way."""


def build_target(job: Job) -> Target:
    """`NameTarget` of the module that the spec names, which is imported only now."""
    name = job.suite.target.module
    module = importlib.import_module(f"floorline.runs.targets.{name}")
    kind: type[Target] = vars(module)[f"{name.title()}Target"]
    return kind(job)


def attempt_one(target: Target, case: Case) -> Record:
    [answers] = target.attempt([case])
    [[record]] = answers.records
    return record


def ran(done: "Finished", as_text: Callable[[bytes], str]) -> Ran:
    """A finished process, as a grader sees it."""
    stopped = done.failure() if done.stopped in ("timeout", "output") else None
    return Ran(None if stopped else done.code, stopped, as_text(done.stdout), as_text(done.stderr))
