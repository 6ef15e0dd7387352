"""The part of `--scheduler` that runs on a Dask worker."""

import dataclasses
import queue
import threading
from dataclasses import dataclass, field

from floorline.errors import FloorlineError
from floorline.model.cases import Case, Record
from floorline.running.job import Job
from floorline.running.live.secrets import Redactor
from floorline.running.targets.base import Halt, Target, Transient
from floorline.running.targets.building import build_target
from floorline.version import __version__


@dataclass(frozen=True)
class Errand:
    """`token` names one run."""

    token: str
    job: Job
    version: str = field(default_factory=lambda: __version__)


@dataclass
class Outcome:
    """With neither `record` nor `halt`, the attempt was lost with another worker."""

    record: Record | None = None
    transient: tuple[float | None, bool] | None = None
    halt: tuple[str, str, str] | None = None
    printed: list[str] = field(default_factory=list)


class _Visit:
    """The targets of one run on this worker, each busy with one case at most."""

    def __init__(self, errand: Errand) -> None:
        job = errand.job
        if errand.version != __version__ or not job.project.root.is_dir():
            raise Halt(
                "unfit-worker",
                "a Dask worker has another version of floorline, or does not have the project",
                remedy=f"Give every worker floorline {errand.version} and the same checkout at "
                "the same path.",
            )
        self.redactor = Redactor(job)
        self.printed: queue.SimpleQueue[str] = queue.SimpleQueue()
        options = dataclasses.replace(job.options, log=self.printed.put)
        self.job = dataclasses.replace(job, options=options)
        self.targets: list[Target] = []
        self.idle: queue.SimpleQueue[Target] = queue.SimpleQueue()

    def attempt(self, case: Case, trial: int) -> Outcome:
        try:
            target = self.idle.get_nowait()
        except queue.Empty:
            target = build_target(self.job)
            self.targets.append(target)
        try:
            outcome = Outcome(self.redactor.record(target.attempt(case, trial)))
        except Transient as fault:
            outcome = Outcome(self.redactor.record(fault.record), (fault.wait, fault.throttled))
        finally:
            self.idle.put(target)
        with _lock:
            while not self.printed.empty():
                outcome.printed.append(self.redactor.text(self.printed.get()))
        return outcome


_visits: dict[str, _Visit | None] = {}
_lock = threading.Lock()


def attempt(errand: Errand, key: str, case: Case, trial: int) -> Outcome:
    """One attempt, never an exception: floorline's own do not survive pickling."""
    suite = errand.job.suite
    is_counted = suite.lane == "live" or (suite.max_calls, suite.max_cost) != (None, None)
    if is_counted and not _claim(key):
        return Outcome()
    try:
        with _lock:
            if errand.token not in _visits:
                _visits[errand.token] = _Visit(errand)
            visit = _visits[errand.token]
        return visit.attempt(case, trial) if visit else Outcome()
    except FloorlineError as error:
        return Outcome(halt=(error.code, Redactor(errand.job).text(str(error)), error.remedy))


def leave(token: str) -> None:
    """End the run's targets, and start no more for a task that is still queued."""
    with _lock:
        visit, _visits[token] = _visits.get(token), None
    for target in visit.targets if visit else ():
        target.close()


def _claim(key: str) -> bool:
    """Dask quietly runs a dead worker's task again. That call must pass the budget first."""
    import distributed

    started = distributed.Event(key)
    if started.is_set():
        return False
    started.set()
    return True
