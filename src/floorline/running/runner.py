"""Runs one suite, as often as a command needs, under one budget."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import msgspec

from floorline.errors import DataError, counted
from floorline.model.cases import Case, Origin, Record, Records, Run, Spend
from floorline.model.findings import Finding
from floorline.project.ci import in_ci
from floorline.running.budget import Budget, unpriced_target
from floorline.running.calls import Call, plan
from floorline.running.dispatch import Dispatch
from floorline.running.endings import interruptible
from floorline.running.job import Job
from floorline.running.journal import Journal
from floorline.running.preparing import set_up
from floorline.running.processes import Processes
from floorline.running.scrubbing import Scrubber
from floorline.running.spending import total
from floorline.running.targets.base import Target
from floorline.running.targets.building import build_target, is_harness

if TYPE_CHECKING:
    from floorline.running.cache import Cache
    from floorline.running.cluster import Cluster
    from floorline.running.live.judging import JudgeCaller


@dataclass
class _Pass:
    """A run in the making."""

    index: int
    replay: bool
    calls: list[Call] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class Runner:
    """A context manager: leaving it ends every process that it started.

    Each run gets a target of its own, so that no state of one run makes the next look steady.
    """

    def __init__(self, job: Job) -> None:
        self._scrubber = Scrubber(job)
        self._job = self._scrubber.job
        self._is_harness = is_harness(job.suite.target)
        self._has_judge = job.grader.name == "judge"
        self._budget = Budget(job.suite)
        self._signals, self._cleanup = ExitStack(), ExitStack()
        self._cluster: Cluster | None = None
        self._is_set_up = False

    def __enter__(self) -> Self:
        self._signals.enter_context(interruptible())
        return self

    def __exit__(self, *_: object) -> None:
        with self._signals:
            self.rest()

    def rest(self) -> None:
        """Make way for another suite, whose `setup` may want the same port or index.

        The budget stands. A later run sets up again.
        """
        self._cluster, self._is_set_up = None, False
        self._cleanup.close()

    @property
    def spend(self) -> Spend:
        """What all runs so far have used, not counting what `--resume` found."""
        return self._budget.spend

    def planned_calls(self, cases: Sequence[Case], given: Records | None = None) -> int:
        """The calls of one run to the target and the judge, with no retry and no replay."""
        calls = plan(cases, given or {}, self._trials)
        unanswered = sum(call.record is None for call in calls)
        answers = min(unanswered, self._trials) if self._is_harness else unanswered
        verdicts = len(self._unfinished(calls, judged=True)) if self._has_judge else 0
        return answers + verdicts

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
        making, given = _Pass(index, replay and self._job.options.cache), given or {}
        try:
            if not self._job.suite.target.runs:  # `setup` may be what writes the outputs
                self._set_up()
            if self._is_harness:
                given = given | self._run_harness([c for c in cases if c.id not in given], making)
            calls = plan(cases, given, self._trials)
            self._complete(calls, making, judged=self._has_judge)
        except DataError as error:
            self._scrubber.error(error)
            raise
        if not self._is_harness:
            making.findings += unpriced_target(self._job.suite, calls, judged=self._has_judge)
        records: Records = {}
        for call in calls:
            records.setdefault(call.case.id, []).append(call.record or self._not_run())
        spend = total([call.spend for call in making.calls if call.spend])
        is_live = self._job.suite.lane == "live"
        return Run(
            records,
            source="cache" if spend.replayed else "fresh",
            origin=_origin(is_live),
            spend=spend if is_live or spend.retries or spend.replayed else None,
            findings=list(map(self._scrubber.finding, making.findings)),
        )

    @property
    def _trials(self) -> int:
        return self._job.suite.trials if self._job.suite.target.runs else 0

    def _unfinished(self, calls: list[Call], *, judged: bool) -> list[Call]:
        is_due = getattr(self._job.grader, "is_due", None) if judged else None
        return [c for c in calls if c.record is None or (is_due and is_due(c.case, c.record))]

    def _run_harness(self, cases: Sequence[Case], making: _Pass) -> Records:
        """A harness is run once a trial, unless it writes several trials itself."""
        from floorline.running.targets.harness import unpacked, whole

        records: Records = {case.id: [] for case in cases}
        trials = 0
        while cases and trials < self._trials:
            call = Call(whole(cases, trials), 0)
            self._complete([call], making, judged=False)
            made = unpacked(call.record)
            making.findings += [found for found in made.findings if found not in making.findings]
            depth = max(map(len, made.records.values()), default=1)
            absent = [Record() if made.records else self._not_run()] * depth
            for id, so_far in records.items():
                so_far += made.records.get(id, absent)
            if any(finding.verdict for finding in making.findings):
                break
            trials += depth
        return records

    def _complete(self, calls: list[Call], making: _Pass, *, judged: bool) -> None:
        """Fill the calls in from the journal, from the cache, and then by making them."""
        job = self._job
        wanted = self._unfinished(calls, judged=judged)
        if not wanted:
            return
        making.calls += wanted
        if job.suite.lane == "live":
            from floorline.running.live.permission import require_live

            require_live(job)
        with ExitStack() as stack:
            journal = stack.enter_context(closing(Journal(job, making.index, wanted)))
            resumed = journal.restore() if job.options.resume else []
            cache = self._cache(stack, wanted) if making.replay else None
            if cache:
                replayed = cache.restore([call for call in wanted if call.spend is None])
                self._budget.count([Spend(replayed=len(replayed))])
            left = self._unfinished(wanted, judged=judged)
            judge = self._judge(stack) if judged and left else None
            target = self._target(stack) if any(call.record is None for call in left) else None
            journal.open(resumed)
            dispatch = Dispatch(job, self._budget, journal, cache, self._scrubber.record)
            dispatch.make(left, target, judge)
        if dispatch.halt:
            making.findings.append(self._halted(dispatch.halt, calls, judged))

    def _cache(self, stack: ExitStack, calls: list[Call]) -> "Cache":
        from floorline.running.cache import Cache
        from floorline.running.live.permission import require_keys

        require_keys(self._job)
        return stack.enter_context(closing(Cache(self._job, calls)))

    def _judge(self, stack: ExitStack) -> "JudgeCaller":
        from floorline.running.live.judging import JudgeCaller

        return stack.enter_context(closing(JudgeCaller(self._job)))

    def _set_up(self) -> None:
        if not self._is_set_up:
            set_up(self._job, self._cleanup.enter_context(closing(Processes())))
            self._is_set_up = True

    def _target(self, stack: ExitStack) -> Target:
        job = self._job
        self._set_up()
        if job.options.scheduler is None or self._is_harness:
            return stack.enter_context(closing(build_target(job)))
        if self._cluster is None:
            from floorline.running.cluster import Cluster

            self._cluster = self._cleanup.enter_context(closing(Cluster(job.options.scheduler)))
        return stack.enter_context(closing(self._cluster.target(job)))

    def _not_run(self) -> Record:
        """Never a wrong answer, whatever `on_missing` says: the system was not asked."""
        is_scored = self._job.suite.on_missing == "fail"
        return Record(error="the run stopped before this case" if is_scored else None)

    def _halted(self, error: DataError, calls: list[Call], judged: bool) -> Finding:
        finding = Finding.from_error(error, self._job.suite.name)
        done = len(calls) - len(self._unfinished(calls, judged=judged))
        noun = "trial" if self._trials > 1 else "case"
        kept = [f"{done:,} of {counted(len(calls), noun)} had finished."] if done else []
        return msgspec.structs.replace(finding, details=[*finding.details, *kept])


def _origin(is_live: bool) -> Origin:
    return Origin(
        id=os.urandom(8).hex(),
        ran=True,
        platform=sys.platform,
        ci=in_ci(),
        date=time.strftime("%Y-%m-%d", time.gmtime()) if is_live else None,
    )
