"""Making a target's attempts on a Dask cluster.

Only single attempts travel. Budgets, retries, the judge, the journal and the cache stay in this
process, so they hold for the run as a whole.
"""

import contextlib
import dataclasses
import logging
import os
import time
from typing import Any

import msgspec

from floorline.errors import DataError
from floorline.extras import how_to_install
from floorline.graders.base import Grader
from floorline.graders.registry import BUILT_IN
from floorline.model.cases import Case, GoldSet, Record
from floorline.running import visiting
from floorline.running.job import Job, RunOptions
from floorline.running.targets.base import Halt, Lost, Target, Transient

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

    def target(self, job: Job) -> Target:
        return RemoteTarget(job, self._client)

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
    def __init__(self, job: Job, client: Any) -> None:
        super().__init__(job)
        self._client = client
        self._token = os.urandom(8).hex()
        self._errand = visiting.pack(_for_travel(job))
        self._closed = False

    def width(self) -> int:
        """An offline suite fills the cluster; a live one keeps to its `concurrency`."""
        suite = self.job.suite
        if suite.lane == "live":
            return suite.concurrency
        return max(suite.concurrency, sum(self._client.nthreads().values()))

    def attempt(self, case: Case, trial: int) -> Record:
        key = f"floorline-{self._token}-{os.urandom(8).hex()}"
        if self.job.suite.target.kind != "agent":  # an agent's tests come from the gold
            case = Case(case.id, case.input)
        try:
            arguments = self._token, self._errand, key, case, trial
            task = self._client.submit(visiting.attempt, *arguments, key=key)
            outcome: visiting.Outcome = self._result(task)
        except Halt:
            raise
        except Exception as error:
            if type(error).__name__ == "KilledWorker":
                return Record(error="every Dask worker that took this case died")
            raise _failed(f"{type(error).__name__}: {error}") from error
        if log := self.job.options.log:
            for line in outcome.printed:
                log(line)
        return _unpacked(outcome)

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(Exception):
            if self._client.status == "running":
                self._client.run(
                    visiting.leave, self._token, on_error="ignore", callback_timeout=10
                )

    def _result(self, task: Any) -> Any:
        """Each worker keeps the time-out itself, so only a cluster with none can wait for ever."""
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
    """The job less the gold, and less what only this process can use."""
    is_agent = job.suite.target.kind == "agent"
    return dataclasses.replace(
        job,
        suite=msgspec.structs.replace(job.suite, concurrency=1),
        grader=job.grader if is_agent and job.suite.grader.name in BUILT_IN else Grader(),
        gold=job.gold if is_agent else GoldSet([]),
        env=dict(job.env),
        options=RunOptions(live=job.options.live, keep=job.options.keep),
    )


def _unpacked(outcome: visiting.Outcome) -> Record:
    if outcome.halt:
        code, message, remedy = outcome.halt
        raise Halt(code, message, remedy=remedy)
    if outcome.record is None:
        raise Lost
    if outcome.transient:
        raise Transient(outcome.record, *outcome.transient)
    return outcome.record


def _failed(problem: str) -> Halt:
    return Halt(
        "cluster-failed",
        f"the Dask cluster failed: {problem}",
        remedy="Every worker needs this version of floorline, and the project at the same path. "
        "Mend the cluster, then add --resume to ask for the missing cases only.",
    )
