"""Making a target's attempts on a Dask cluster.

Only single attempts travel. Budgets, retries, the grader's calls, the journal and the cache stay
in this process, so they apply to the run as a whole.
"""

import contextlib
import dataclasses
import logging
import os
import pickle
import queue
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from floorline.digests import digest_file
from floorline.errors import DataError, FloorlineError, listed
from floorline.extras import how_to_install
from floorline.files import shown
from floorline.graders.base import Grader
from floorline.graders.registry import is_built_in
from floorline.model.cases import Case, GoldSet, Record
from floorline.project.dependencies import dependencies
from floorline.runs.checkout import project_files
from floorline.runs.job import Job, RunOptions
from floorline.runs.journal import CODE_SUFFIXES
from floorline.runs.reads import ReadLog, forward
from floorline.runs.secrets import Redactor
from floorline.runs.targets.base import Halt, Lost, Target, Transient, attempt_one, build_target
from floorline.version import __version__

# The part of `--scheduler` that runs on a Dask worker.


def pack(job: Job, built: Iterable[str] = ()) -> bytes:
    """The job, with what a worker must have for its outputs to be this checkout's."""
    root = job.project.root
    code = [shown(path, root) for path in project_files(root) if path.suffix in CODE_SUFFIXES]
    files = _digests(root, [*code, *built, *dependencies(job.project, job.suite)])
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
class WorkerReply:
    """With neither `record` nor `halt`, the attempt was lost with another worker."""

    record: Record | None = None
    transient: tuple[float | None, bool] | None = None
    halt: tuple[str, str, str] | None = None
    printed: list[str] = field(default_factory=list)
    read: bytes = b""


class _WorkerRun:
    """The targets of one run on this worker, each busy with one case at most."""

    def __init__(self, job: Job) -> None:
        limits = job.suite.max_calls, job.suite.max_cost
        self.is_counted = job.suite.lane == "live" or limits != (None, None)
        self.redactor = Redactor(job)
        self.printed: queue.SimpleQueue[str] = queue.SimpleQueue()
        options = dataclasses.replace(job.options, log=self.printed.put)
        self.reads = ReadLog()
        observing = {} if job.suite.target.has_workspace else self.reads.variables(job.env)
        self.job = dataclasses.replace(job, options=options, env={**job.env, **observing})
        self.targets: list[Target] = []
        self.idle: queue.SimpleQueue[Target] = queue.SimpleQueue()

    def attempt(self, case: Case) -> WorkerReply:
        try:
            target = self.idle.get_nowait()
        except queue.Empty:
            target = build_target(self.job)
            self.targets.append(target)
        try:
            reply = WorkerReply(self.redactor.record(attempt_one(target, case)))
        except Transient as fault:
            reply = WorkerReply(self.redactor.record(fault.record), (fault.wait, fault.throttled))
        finally:
            self.idle.put(target)
        with _lock:
            reply.read = self.reads.take()
            while not self.printed.empty():
                reply.printed.append(self.redactor.text(self.printed.get()))
        return reply


_visits: dict[str, _WorkerRun | None] = {}
_lock = threading.Lock()


def attempt(token: str, errand: bytes, key: str, case: Case) -> WorkerReply:
    """One attempt of the run `token`. floorline's exceptions do not survive pickling."""
    try:
        with _lock:
            if token not in _visits:
                _visits[token] = _WorkerRun(_unpack(errand))
            visit = _visits[token]
        if visit is None or (visit.is_counted and not _claim(key)):
            return WorkerReply()
        return visit.attempt(case)
    except FloorlineError as error:
        said = visit.redactor.text(str(error)) if (visit := _visits.get(token)) else str(error)
        return WorkerReply(halt=(error.code, said, error.remedy))


def leave(token: str) -> None:
    """End the run's targets, and start no more for a task that is still queued."""
    with _lock:
        visit, _visits[token] = _visits.get(token), None
    for target in visit.targets if visit else ():
        target.close()
    if visit:
        with _lock:
            visit.reads.close()


def _claim(key: str) -> bool:
    """Dask quietly runs a dead worker's task again. That call must pass the budget first."""
    import distributed

    started = distributed.Event(key)
    if started.is_set():
        return False
    started.set()
    return True


# The part that runs in this process.

LOCAL = "local"
CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 60.0
_DEAF = "import signal\nsignal.signal(signal.SIGINT, lambda *_: None)"
"""Ctrl-C reaches a local worker too. It is closed in good order from here, with no traceback."""


class Cluster:
    """A connection to the scheduler at `address`, or a cluster of its own for `local`."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise DataError(
                "needs-dask",
                "--scheduler needs Dask, which is not installed",
                remedy=how_to_install("dask"),
            ) from error
        with contextlib.ExitStack() as stack:
            try:
                where = stack.enter_context(local_cluster()) if address == LOCAL else address
                client = distributed.Client(where, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, RuntimeError) as error:
                raise DataError(
                    "no-scheduler",
                    f'no Dask scheduler answers at "{address}": {error}',
                    remedy="Give --scheduler an address such as tcp://HOST:8786, or `local`.",
                ) from error
            stack.callback(client.close)
            self._client = client
            self._cleanup = stack.pop_all()

    def target(self, job: Job, built: Iterable[str] = ()) -> Target:
        """`built` are files that `setup` made here, which a worker must see as they are now."""
        return RemoteTarget(job, self._client, built)

    def close(self) -> None:
        self._cleanup.close()


def local_cluster(workers: int | None = None) -> Any:
    """Even with no dashboard the scheduler serves HTTP, so it is given a free loopback port."""
    import distributed

    return distributed.LocalCluster(
        host="127.0.0.1",
        n_workers=min(os.cpu_count() or 1, 8) if workers is None else workers,
        threads_per_worker=1,
        memory_limit=0,
        preload=[_DEAF],
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )


class RemoteTarget(Target):
    def __init__(self, job: Job, client: Any, built: Iterable[str] = ()) -> None:
        super().__init__(job)
        self._client = client
        self._token = os.urandom(8).hex()
        self._errand = pack(_for_travel(job), built)
        self._closed = False

    def width(self) -> int:
        """An offline suite fills the cluster; a live one keeps to its `concurrency`."""
        suite = self.job.suite
        if suite.lane == "live":
            return suite.concurrency
        return max(suite.concurrency, sum(self._client.nthreads().values()))

    def answer(self, case: Case) -> Record:
        key = f"floorline-{self._token}-{os.urandom(8).hex()}"
        if not self.job.suite.target.has_workspace:  # a grader observes that on the worker
            case = Case(case.id, case.input)
        try:
            arguments = self._token, self._errand, key, case
            task = self._client.submit(attempt, *arguments, key=key)
            reply: WorkerReply = self._result(task)
        except Halt:
            raise
        except Exception as error:
            if type(error).__name__ == "KilledWorker":
                return Record(error="every Dask worker that took this case died")
            raise _failed(f"{type(error).__name__}: {error}") from error
        forward(reply.read, self.job)
        if log := self.job.options.log:
            for line in reply.printed:
                log(line)
        return _unpacked(reply)

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(Exception):
            if self._client.status == "running":
                self._client.run(leave, self._token, on_error="ignore", callback_timeout=10)

    def _result(self, task: Any) -> Any:
        """Each worker keeps the timeout itself, so only a cluster with none can wait for ever."""
        last_seen = time.monotonic()
        while not self._closed:
            with contextlib.suppress(TimeoutError):
                return task.result(timeout=min(2.0, WORKERLESS_SECONDS))
            if self._client.status != "running":
                break
            if self._client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > WORKERLESS_SECONDS:
                raise _failed(f"it has had no worker for {WORKERLESS_SECONDS:g} s")
        raise _failed("the connection was closed")


def _for_travel(job: Job) -> Job:
    """The job without the gold, and without what only this process can use."""
    is_graded = job.suite.target.has_workspace
    grader = job.grader if is_built_in(job.suite.grader) else job.grader.in_workspace() or Grader()
    return dataclasses.replace(
        job,
        suite=msgspec.structs.replace(job.suite, concurrency=1),
        grader=grader if is_graded else Grader(),
        gold=job.gold if is_graded else GoldSet([]),
        env=dict(job.env),
        options=RunOptions(live=job.options.live, keep=job.options.keep),
    )


def _unpacked(reply: WorkerReply) -> Record:
    if reply.halt:
        code, message, remedy = reply.halt
        raise Halt(code, message, remedy=remedy)
    if reply.record is None:
        raise Lost
    if reply.transient:
        raise Transient(reply.record, *reply.transient)
    return reply.record


def _failed(problem: str) -> Halt:
    return Halt(
        "cluster-failed",
        f"the Dask cluster failed: {problem}",
        remedy="Every worker needs this version of floorline, and the project at the same path. "
        "Fix the cluster, then add --resume to run only the missing cases.",
    )
