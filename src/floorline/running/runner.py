"""Runs one suite, as often as a command needs, under one budget."""

import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import msgspec

from floorline.errors import DataError, counted
from floorline.model.cases import Case, Origin, Record, Records, Run, Spend
from floorline.model.findings import Finding
from floorline.project.ci import in_ci
from floorline.running.budget import Budget
from floorline.running.calls import Call
from floorline.running.commands import environment, fill
from floorline.running.dispatch import Dispatch
from floorline.running.endings import interruptible
from floorline.running.job import Job
from floorline.running.journal import Journal
from floorline.running.live.secrets import Redactor
from floorline.running.processes import Processes
from floorline.running.spending import total
from floorline.running.targets.base import Target
from floorline.running.targets.building import build_target, is_harness

if TYPE_CHECKING:
    from floorline.running.cache import Cache
    from floorline.running.cluster import Cluster
    from floorline.running.live.judging import JudgeCaller

SETUP_SECONDS = 3600.0


class Runner:
    """A context manager: leaving it ends every process that it started.

    Each run gets a target of its own, so that no state of one run makes the next look steady.
    """

    def __init__(self, job: Job) -> None:
        self._redactor = Redactor(job)
        self._hides = bool(self._redactor)
        log = job.options.log
        hidden = (lambda line: log(self._redactor.text(line))) if log else None
        self._job = dataclasses.replace(job, options=dataclasses.replace(job.options, log=hidden))
        self._budget = Budget(job.suite)
        self._cleanup = contextlib.ExitStack()
        self._cluster: Cluster | None = None
        self._is_set_up = False

    def __enter__(self) -> Self:
        self._cleanup.enter_context(interruptible())
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def spend(self) -> Spend:
        """What all runs so far have used, not counting what `--resume` found."""
        return self._budget.spend

    def planned_calls(self, cases: Sequence[Case], given: Records | None = None) -> int:
        """The calls of one run to the target and the judge, with no retry and no replay."""
        calls = self._plan(cases, given or {})
        unanswered = sum(call.record is None for call in calls)
        answers = min(unanswered, self._job.suite.trials) if self._is_harness else unanswered
        if not self._has_judge:
            return answers
        return answers + unanswered + sum(map(self._awaits_judge, calls))

    def run(
        self,
        cases: Sequence[Case],
        *,
        index: int = 0,
        given: Records | None = None,
        replay: bool = False,
    ) -> Run:
        """One pass over `cases`. A run that was halted has a finding that says why.

        `index` says which run of the command this is. `given` records are kept, and only the rest
        are run. With `replay`, records may come from the cache.
        """
        run = Run({}, "fresh", self._origin())
        given = given or {}
        spends: list[Spend] = []
        try:
            if self._is_harness:
                missing = [case for case in cases if case.id not in given]
                given = self._run_harness(missing, index, replay, run, spends) | given
            calls = self._plan(cases, given, only_given=self._is_harness)
            self._complete(calls, index, replay, run, judged=self._has_judge)
        except DataError as error:
            error.args = (self._tidy(str(error)),)
            error.details = tuple(map(self._tidy, error.details))
            raise
        for call in calls:
            run.records.setdefault(call.case.id, []).append(call.record or self._not_run())
        spend = total(spends + [call.spend for call in calls if call.spend])
        if self._job.suite.lane == "live" or spend.retries or spend.replayed:
            run.spend = spend
        if spend.replayed:
            run.source = "cache"
        return run

    @property
    def _is_harness(self) -> bool:
        return is_harness(self._job.suite.target)

    @property
    def _has_judge(self) -> bool:
        return self._job.grader.name == "judge"

    def _awaits_judge(self, call: Call) -> bool:
        is_due = getattr(self._job.grader, "is_due", None)
        return bool(is_due and call.record and is_due(call.case, call.record))

    def _plan(self, cases: Sequence[Case], given: Records, only_given: bool = False) -> list[Call]:
        suite = self._job.suite
        trials = range(suite.trials if suite.target.runs and not only_given else 0)
        calls = []
        for case in cases:
            if case.id in given:
                kept = enumerate(given[case.id])
                calls += [Call(case, trial, record, given=True) for trial, record in kept]
            else:
                for trial in trials:
                    calls.append(Call(case, trial))
        return calls

    def _run_harness(
        self, cases: Sequence[Case], index: int, replay: bool, run: Run, spends: list[Spend]
    ) -> Records:
        """A harness is run once a trial, unless it writes several trials itself."""
        from floorline.running.targets.harness import unpacked, whole

        records: Records = {}
        trials = self._job.suite.trials
        for number in range(trials if cases else 0):
            call = Call(whole(cases, number), 0)
            self._complete([call], index, replay, run, judged=False)
            spends += filter(None, [call.spend])
            made = unpacked(call.record) if call.record and call.record.output else None
            run.findings += [f for f in made.findings if f not in run.findings] if made else []
            depth = max(map(len, made.records.values()), default=1) if made else 1
            for case in cases:
                absent = [Record() if made else self._not_run()] * depth
                found = made.records.get(case.id, absent) if made else absent
                records.setdefault(case.id, []).extend(map(self._clean, found))
            if depth * (number + 1) >= trials or any(f.verdict for f in run.findings):
                break
        return records

    def _complete(
        self, calls: list[Call], index: int, replay: bool, run: Run, *, judged: bool
    ) -> None:
        """Fill the calls in from the journal, from the cache, and then by making them."""
        job = self._job

        def unfinished(among: list[Call]) -> list[Call]:
            return [c for c in among if c.record is None or (judged and self._awaits_judge(c))]

        wanted = unfinished(calls)
        if not wanted:
            return
        if job.suite.lane == "live":
            from floorline.running.live.permission import require_live

            require_live(job)
        with contextlib.ExitStack() as stack:
            journal = stack.enter_context(contextlib.closing(Journal(job, index, wanted)))
            resumed = journal.restore() if job.options.resume else []
            cache = self._cache(stack) if replay and job.options.cache else None
            if cache:
                replayed = cache.restore([call for call in wanted if call.spend is None])
                self._budget.count([Spend(replayed=len(replayed))])
            left = unfinished(wanted)
            judge = self._judge(stack) if judged and left else None
            target = self._target(stack) if any(call.record is None for call in left) else None
            journal.open(resumed)
            dispatch = Dispatch(job, self._budget, journal, cache, self._clean)
            dispatch.make(left, target, judge)
        if dispatch.halt:
            run.findings.append(self._halted(dispatch.halt, calls, len(unfinished(left))))

    def _cache(self, stack: contextlib.ExitStack) -> "Cache":
        from floorline.running.cache import Cache

        return stack.enter_context(contextlib.closing(Cache(self._job)))

    def _judge(self, stack: contextlib.ExitStack) -> "JudgeCaller":
        from floorline.running.live.judging import JudgeCaller

        return stack.enter_context(contextlib.closing(JudgeCaller(self._job)))

    def _target(self, stack: contextlib.ExitStack) -> Target:
        job = self._job
        self._set_up()
        if job.options.scheduler is None or self._is_harness:
            return stack.enter_context(contextlib.closing(build_target(job)))
        if self._cluster is None:
            from floorline.running.cluster import Cluster

            cluster = Cluster(job.options.scheduler)
            self._cluster = self._cleanup.enter_context(contextlib.closing(cluster))
        return stack.enter_context(contextlib.closing(self._cluster.target(job)))

    def _set_up(self) -> None:
        """Once for all runs. A server that `setup` leaves running lasts until they are over."""
        job = self._job
        if job.suite.setup is None or self._is_set_up:
            return
        processes = self._cleanup.enter_context(contextlib.closing(Processes()))
        done = processes.run(
            fill(job.suite.setup, job.suite.args),
            cwd=job.project.root,
            env=environment(job),
            timeout=max(SETUP_SECONDS, job.suite.seconds_per_case),
            log=job.options.log,
            capture=False,
            linger=True,
        )
        if failure := done.failure():
            raise DataError(
                "setup-failed",
                f"`setup` {failure}",
                remedy="Run it by hand in the folder of floorline.toml. No case was run.",
            )
        self._is_set_up = True

    def _clean(self, record: Record) -> Record:
        if record.error is not None:
            record = msgspec.structs.replace(record, error=self._tidy(record.error))
        return self._redactor.record(record) if self._hides else record

    def _tidy(self, message: str) -> str:
        """A message with no key in it, and no word on where the project is checked out."""
        for root in (self._job.project.root.resolve(), self._job.project.root):
            if root.parent != root.parent.parent:
                message = message.replace(f"{root}{os.sep}", "").replace(str(root), ".")
        return self._redactor.text(message)

    def _not_run(self) -> Record:
        """Never a wrong answer, whatever `on_missing` says: the system was not asked."""
        is_scored = self._job.suite.on_missing == "fail"
        return Record(error="the run stopped before this case" if is_scored else None)

    def _halted(self, error: DataError, calls: list[Call], left: int) -> Finding:
        finding = Finding.from_error(error, self._job.suite.name)
        counts = f"{len(calls) - left:,} of {counted(len(calls), 'call')} finished."
        details = [*map(self._tidy, finding.details), counts]
        return msgspec.structs.replace(
            finding, message=self._tidy(finding.message), details=details
        )

    def _origin(self) -> Origin:
        is_live = self._job.suite.lane == "live"
        return Origin(
            id=os.urandom(8).hex(),
            ran=True,
            platform=sys.platform,
            ci=in_ci(),
            date=time.strftime("%Y-%m-%d", time.gmtime()) if is_live else None,
        )
