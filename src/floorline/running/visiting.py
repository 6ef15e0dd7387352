"""The part of `--scheduler` that runs on a Dask worker."""

import dataclasses
import pickle
import queue
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from floorline.errors import FloorlineError, listed
from floorline.model.cases import Case, Record
from floorline.project.dependencies import dependencies
from floorline.project.digests import digest_file
from floorline.project.files import shown
from floorline.running.copies import project_files
from floorline.running.job import Job
from floorline.running.journal import CODE_SUFFIXES
from floorline.running.live.secrets import Redactor
from floorline.running.targets.base import Halt, Target, Transient
from floorline.running.targets.building import build_target
from floorline.version import __version__


def pack(job: Job) -> bytes:
    """The job, with what a worker must have for its outputs to be this checkout's."""
    root = job.project.root
    code = [shown(path, root) for path in project_files(root) if path.suffix in CODE_SUFFIXES]
    files = _digests(root, [*code, *dependencies(job.project, job.suite)])
    return pickle.dumps((__version__, files, job))


def _digests(root: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: digest_file(root / name) for name in names if (root / name).is_file()}


def _unpack(errand: bytes) -> Job:
    version, files, job = pickle.loads(errand)
    assert isinstance(job, Job)
    here = _digests(job.project.root, files)
    if version != __version__:
        problem = f"has floorline {__version__}, not {version}"
    elif not job.project.root.is_dir():
        problem = "does not have the project"
    elif changed := [name for name in files if here.get(name) != files[name]]:
        problem = f"lacks, or has another version of, {listed(changed)}"
    else:
        return job
    raise Halt(
        "unfit-worker",
        f"a Dask worker {problem}",
        remedy="Give every worker this floorline, and this checkout at the same path.",
    )


@dataclass
class Outcome:
    """With neither `record` nor `halt`, the attempt was lost with another worker."""

    record: Record | None = None
    transient: tuple[float | None, bool] | None = None
    halt: tuple[str, str, str] | None = None
    printed: list[str] = field(default_factory=list)


class _Visit:
    """The targets of one run on this worker, each busy with one case at most."""

    def __init__(self, job: Job) -> None:
        limits = job.suite.max_calls, job.suite.max_cost
        self.is_counted = job.suite.lane == "live" or limits != (None, None)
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


def attempt(token: str, errand: bytes, key: str, case: Case, trial: int) -> Outcome:
    """One attempt of the run `token`. floorline's exceptions do not survive pickling."""
    try:
        with _lock:
            if token not in _visits:
                _visits[token] = _Visit(_unpack(errand))
            visit = _visits[token]
        if visit is None or (visit.is_counted and not _claim(key)):
            return Outcome()
        return visit.attempt(case, trial)
    except FloorlineError as error:
        said = visit.redactor.text(str(error)) if (visit := _visits.get(token)) else str(error)
        return Outcome(halt=(error.code, said, error.remedy))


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
