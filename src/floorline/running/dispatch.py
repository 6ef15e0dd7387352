"""Getting the calls of one run made: by the target, then by the judge, each kept as it ends."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from floorline.errors import DataError
from floorline.graders.applying import apply
from floorline.model.cases import Record
from floorline.running.budget import Budget, Stopped, target_callee
from floorline.running.calls import Call, spend_of
from floorline.running.job import Job
from floorline.running.journal import Journal
from floorline.running.processes import background
from floorline.running.retrying import Caller
from floorline.running.targets.base import Halt, Target

if TYPE_CHECKING:
    from floorline.running.cache import Cache
    from floorline.running.live.judging import JudgeCaller


class Dispatch:
    """`clean` makes a record fit to be stored. `halt` is what stopped the run, if anything did."""

    def __init__(
        self,
        job: Job,
        budget: Budget,
        journal: Journal,
        cache: "Cache | None",
        clean: Callable[[Record], Record],
    ) -> None:
        self.halt: DataError | None = None
        self._job = job
        self._budget = budget
        self._journal = journal
        self._cache = cache
        self._clean = clean
        self._lock = threading.Lock()
        self._fault: BaseException | None = None
        self._abandoned = False
        self._done = self._total = 0

    def make(
        self, calls: Sequence[Call], target: Target | None, judge: "JudgeCaller | None"
    ) -> None:
        """Fill in each call's record, until all are done or something halts the run."""
        if not calls:
            return
        self._total = len(calls)
        self._budget.start()
        self._advance(0)
        plain = target and not judge and not self._budget.is_limited
        try:
            if target and plain and (batches := target.stream([call.case for call in calls])):
                self._take_stream(calls, batches)
            else:
                self._make_singly(calls, target, judge)
        except Halt as error:
            self.halt = error
        if self._done < self._total:
            self._total = self._done
            self._advance(0)

    def _take_stream(self, calls: Sequence[Call], batches: Iterator[list[Record]]) -> None:
        for records in batches:
            finished = calls[self._done : self._done + len(records)]
            for call, record in zip(finished, map(self._clean, records), strict=True):
                call.record, call.spend = record, spend_of(record)
            self._budget.count([call.spend for call in finished if call.spend])
            self._keep(finished)
            self._advance(len(finished))

    def _make_singly(
        self, calls: Sequence[Call], target: Target | None, judge: "JudgeCaller | None"
    ) -> None:
        steps = []
        if target:
            steps.append(self._answering(target, judged=judge is not None))
        if judge:
            steps.append(self._judging(judge))
        wanted = target.width() if target else self._job.suite.concurrency
        width = self._budget.width(wanted, len(steps))
        queue = iter(calls)
        try:
            threads = [background(self._work, queue, steps) for _ in calls[:width]]
            for thread in threads:
                while thread.is_alive():  # a wait with no end is deaf to Ctrl-C on Windows
                    thread.join(0.5)
        except BaseException:
            self._abandoned = True
            self._budget.stop()
            raise
        if self._fault:
            raise self._fault

    def _work(self, queue: Iterator[Call], steps: list[Callable[[Call], None]]) -> None:
        try:
            with contextlib.suppress(Stopped):
                for call in queue:
                    for step in steps:
                        step(call)
                    self._advance(1)
        except DataError as error:
            self.halt = self.halt or error
            self._budget.stop()
        except BaseException as error:
            self._fault = self._fault or error
            self._budget.stop()

    def _answering(self, target: Target, *, judged: bool) -> Callable[[Call], None]:
        suite = self._job.suite
        callee = target_callee(suite, judged=judged)
        caller = Caller(
            callee, lambda call: target.attempt(call.case, call.trial), self._budget, suite.retries
        )

        def answer(call: Call) -> None:
            if call.record is None:
                call.record = self._clean(caller.persist(call))
                self._keep([call])

        return answer

    def _judging(self, judge: "JudgeCaller") -> Callable[[Call], None]:
        def ask(call: Call) -> Record:
            assert call.record is not None
            return judge.attempt(call.case, call.record)

        def bill(record: Record) -> Record:
            entry = (record.extra or {}).get("judge", {})
            cost, tokens = judge.usage(record)
            return Record(error=entry.get("error"), cost=cost, tokens=tokens)

        caller = Caller("judge", ask, self._budget, self._job.suite.retries, bill)

        def consult(call: Call) -> None:
            if call.record is not None and judge.wanted(call.case, call.record):
                call.record = self._clean(caller.persist(call))
                graded = apply(self._job.grader, call.case, call.record)
                self._keep([call], reusable=graded.state == "scored")

        return consult

    def _keep(self, calls: Sequence[Call], *, reusable: bool = True) -> None:
        """What comes back after Ctrl-C may have been cut short by it, and is not kept."""
        if not self._abandoned:
            self._journal.add(calls)
            if self._cache and reusable:
                self._cache.add(calls)

    def _advance(self, finished: int) -> None:
        with self._lock:
            self._done += finished
            if self._job.options.progress and not self._abandoned:
                self._job.options.progress(self._job.suite.name, self._done, self._total)
