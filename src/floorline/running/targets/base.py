"""What every target is. It makes single attempts; the runner owns retries and budgets."""

from collections.abc import Iterator, Sequence

from floorline.errors import DataError
from floorline.model.cases import Case, Record
from floorline.running.job import Job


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
