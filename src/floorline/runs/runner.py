"""Runs one suite, as often as a command needs, under one budget."""

import contextlib
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import msgspec

from floorline.errors import DataError, counted
from floorline.graders.base import apply
from floorline.model.cases import Case, Origin, Record, Records, Run, Spend
from floorline.model.extra import with_extra
from floorline.model.findings import Finding
from floorline.model.targets import SEED, Command
from floorline.project.ci import in_ci
from floorline.project.conversations import script_of
from floorline.runs.batches import BatchCall, Batches, in_batches
from floorline.runs.budget import Budget, Caller, Stopped, target_callee, unpriced_target
from floorline.runs.job import UNMADE, Call, Job, plan, spend_of, total
from floorline.runs.journal import Journal
from floorline.runs.process import Processes, background, environment, fill, interruptible
from floorline.runs.reads import Reads
from floorline.runs.secrets import Scrubber
from floorline.runs.targets.base import Halt, Target, attempt_one, build_target
from floorline.runs.worker.pool import interpreter

if TYPE_CHECKING:
    from floorline.runs.cache import Cache
    from floorline.runs.cluster import Cluster
    from floorline.runs.conversation import Conversations
    from floorline.runs.effects import Observer

SETUP_SECONDS = 3600.0
_PYTHON = re.compile(r"^\s*python3?(?=\s|$)")
T = TypeVar("T")


class Dispatch:
    """Gets the calls of one run made, by the target and then the grader, and keeps each result.

    `clean` makes a record fit to be stored. `halt` is what stopped the run, if anything did.
    """

    def __init__(
        self,
        job: Job,
        budget: Budget,
        journal: Journal,
        cache: "Cache | None",
        clean: Callable[[Record], Record],
    ) -> None:
        self.halt: DataError | None = None
        self.findings: list[Finding] = []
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
        self, calls: Sequence[Call], target: Target | None, observer: "Observer | None"
    ) -> None:
        """Fill in each call's record, until all are done or something halts the run."""
        if not calls:
            return
        self._total = len(calls)
        self._budget.start()
        self._advance(0)
        is_plain = not (observer or self._budget.is_limited or self._job.suite.target.converses)
        try:
            if target and self._job.suite.batch:
                self._make_in_batches(calls, target, self._job.suite.batch, observer)
            elif target and is_plain and target.streams():
                self._make_together(calls, target)
            else:
                with ExitStack() as stack:
                    self._make_singly(calls, target, observer, stack)
        except Halt as error:
            self.halt = error
        if self._done < self._total:
            self._total = self._done
            self._advance(0)

    def _make_together(self, calls: Sequence[Call], target: Target) -> None:
        """One batch of all the cases, as no budget and no grader comes between them."""
        for answers in target.attempt([call.case for call in calls]):
            finished = calls[self._done : self._done + len(answers.records)]
            for call, [answer] in zip(finished, answers.records, strict=True):
                record = self._clean(answer)
                call.record, call.spend = record, spend_of(record)
            self._budget.count([call.spend for call in finished if call.spend])
            self._keep(finished)
            self._advance(len(finished))

    def _make_in_batches(
        self, calls: Sequence[Call], target: Target, size: int, observer: "Observer | None"
    ) -> None:
        """The grader then takes the cases one by one."""
        batches = Batches(self._job, target, self._budget)
        self.findings = batches.findings

        def answer(batch: Sequence[Call]) -> None:
            for call, record in zip(batch, batches.answer(batch), strict=True):
                call.record = self._clean(record)
            self._keep(batch)
            self._advance(0 if observer else len(batch))

        unanswered = [call for call in calls if call.record is None]
        width = self._budget.width(target.width(), 1)
        self._share_out(list(in_batches(unanswered, size)), [answer], width)
        if observer and not self.halt:
            with ExitStack() as stack:
                self._make_singly(calls, None, observer, stack)

    def _make_singly(
        self,
        calls: Sequence[Call],
        target: Target | None,
        observer: "Observer | None",
        stack: ExitStack,
    ) -> None:
        steps, calls_each = [], 0
        if target:
            from floorline.runs.conversation import Conversations, most_calls

            talks = Conversations(self._job, self._budget, target, self._keep_step)
            steps.append(self._answering(target, stack.enter_context(closing(talks))))
            calls_each += max(most_calls(call.case, self._job.suite) for call in calls)
        if observer:
            steps.append(self._observing(observer))
            calls_each += self._job.grader.model_calls()
        wanted = target.width() if target else self._job.suite.concurrency
        steps.append(lambda _: self._advance(1))
        self._share_out(calls, steps, self._budget.width(wanted, max(calls_each, 1)))

    def _share_out(self, items: Sequence[T], steps: list[Callable[[T], None]], width: int) -> None:
        """Take each item through the steps, `width` of them at once."""
        queue = iter(items)
        try:
            threads = [background(self._work, queue, steps) for _ in items[:width]]
            for thread in threads:
                while thread.is_alive():  # a wait with no end is deaf to Ctrl-C on Windows
                    thread.join(0.5)
        except BaseException:
            self._abandoned = True
            self._budget.stop()
            raise
        if self._fault:
            raise self._fault

    def _work(self, queue: Iterator[T], steps: list[Callable[[T], None]]) -> None:
        try:
            with contextlib.suppress(Stopped):
                for item in queue:
                    for step in steps:
                        step(item)
        except DataError as error:
            self.halt = self.halt or error
            self._budget.stop()
        except BaseException as error:
            self._fault = self._fault or error
            self._budget.stop()

    def _answering(self, target: Target, talks: "Conversations") -> Callable[[Call], None]:
        def attempt(call: Call) -> Record:
            if isinstance(call, BatchCall):
                return call.stored(target.attempt(call.batch), self._clean)
            return attempt_one(target, call.case)

        caller = Caller(target_callee(self._job), attempt, self._budget, self._job.suite.retries)

        def answer(call: Call) -> None:
            if call.record is None:
                script = script_of(call.case, self._job.suite)
                record = talks.hold(call, script) if script else caller.persist(call)
                call.record, call.steps = self._clean(record), ()
                self._keep([call])

        return answer

    def _observing(self, observer: "Observer") -> Callable[[Call], None]:
        grader = self._job.grader

        def observe(call: Call) -> None:
            if call.record is None or not grader.is_due(call.case, call.record):
                return
            if self._budget.stopped.is_set():
                raise Stopped
            for found in grader.observe(call.case, call.record, observer.effects(call)):
                call.record = self._clean(with_extra(call.record, found))
                graded = apply(grader, call.case, call.record)
                self._keep([call], reusable=graded.state == "scored")

        return observe

    def _keep(self, calls: Sequence[Call], *, reusable: bool = True) -> None:
        """What comes back after Ctrl-C may have been cut short by it, and is not kept."""
        if not self._abandoned:
            self._journal.add(calls)
            if self._cache and reusable:
                self._cache.add(calls)

    def _keep_step(self, call: Call, step: Record) -> None:
        call.steps = [*call.steps, self._clean(step)]
        if not self._abandoned:
            self._journal.add_step(call)

    def _advance(self, finished: int) -> None:
        with self._lock:
            self._done += finished
            if self._job.options.progress and not self._abandoned:
                self._job.options.progress(self._job.suite.name, self._done, self._total)


def set_up(job: Job, processes: Processes) -> None:
    """Run the suite's `setup`. A server that it leaves lasts until `processes` is closed."""
    if job.suite.setup is None:
        return
    command, env = job.suite.setup, environment(job)
    args = job.suite.args | ({} if job.seed is None else {SEED: job.seed})
    with contextlib.suppress(Halt):  # `setup` may be what makes that environment
        python = interpreter(job.project)
        args = {"python": python} | args
        if job.project.interpreter:
            command, env = _with_python(command, env, Path(python))
    done = processes.run(
        fill(command, args),
        cwd=job.project.root,
        env=env,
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


def _with_python(
    command: Command, env: dict[str, str], python: Path
) -> tuple[Command, dict[str, str]]:
    """A leading `python` is the interpreter, and its environment's programs come first."""
    homes = python.parents[:2]
    if any((home / mark).exists() for home in homes for mark in ("pyvenv.cfg", "conda-meta")):
        env = env | {"PATH": os.pathsep.join([str(python.parent), env.get("PATH", os.defpath)])}
    if isinstance(command, str):
        return _PYTHON.sub("{python}", command), env
    return [_PYTHON.sub("{python}", command[0]), *command[1:]], env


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

    def __init__(self, job: Job, budget: Budget | None = None) -> None:
        self._scrubber = Scrubber(job)
        self._job = self._unseeded = self._scrubber.job
        self._reads = Reads(self._job)
        self._answers_all = job.suite.target.answers_all
        self._observes = job.grader.observes == "output"
        self._budget = budget or Budget(job.suite)
        self._signals, self._cleanup = ExitStack(), ExitStack()
        self._cluster: Cluster | None = None
        self._set_up_for: tuple[int | None, Processes] | None = None
        """The seed that `setup` last ran with, and what it left running."""

    def __enter__(self) -> Self:
        self._signals.enter_context(interruptible())
        self._signals.callback(self._reads.close)
        return self

    def __exit__(self, *_: object) -> None:
        with self._signals:
            self.rest()

    def rest(self) -> None:
        """Shut down for another suite, whose `setup` may want the same port or index.

        The budget is kept. A later run sets up again.
        """
        self._cluster = self._set_up_for = None
        self._cleanup.close()

    @property
    def spend(self) -> Spend:
        """What all runs so far have used, not counting what `--resume` found."""
        return self._budget.spend

    def planned_calls(self, cases: Sequence[Case], given: Records | None = None) -> int:
        """The calls of one run to the target and the grader's model, with no retry or replay.

        A conversation that is open-ended counts as the longest that it could be.
        """
        calls = plan(cases, given or {}, self._trials)
        from floorline.runs.conversation import most_calls

        unanswered = sum(most_calls(c.case, self._job.suite) for c in calls if c.record is None)
        answers = min(unanswered, self._trials) if self._answers_all else unanswered
        if size := self._job.suite.batch:
            answers = len(list(in_batches([call for call in calls if call.record is None], size)))
        due = self._job.grader.calls_due
        return answers + sum(due(c.case, None if c.record is UNMADE else c.record) for c in calls)

    def run(
        self,
        cases: Sequence[Case],
        *,
        index: int = 0,
        given: Records | None = None,
        replay: bool = False,
        seed: int = 0,
    ) -> Run:
        """One pass over `cases`. A run that was halted has a finding that says why.

        `index` says which run of the command this is. `given` records are kept, and only the rest
        are run. With `replay`, records may come from the cache.
        """
        self._job = self._unseeded.seeded(seed)
        making, given = _Pass(index, replay and self._job.options.cache), given or {}
        try:
            if not self._job.suite.target.runs:  # `setup` may be what writes the outputs
                self._set_up()
            if self._answers_all:
                given = given | self._run_batches([c for c in cases if c.id not in given], making)
            calls = plan(cases, given, self._trials)
            self._complete(calls, making, observed=self._observes)
        except DataError as error:
            self._scrubber.error(error)
            raise
        making.findings += unpriced_target(self._job, calls)
        if self._job.suite.user:
            from floorline.runs.conversation import cut_short

            making.findings += cut_short(self._job.suite, calls)
        records: Records = {}
        for call in calls:
            records.setdefault(call.case.id, []).append(call.record or self._not_run())
        spend = total([call.spend for call in making.calls if call.spend])
        is_live = self._job.suite.lane == "live"
        return Run(
            records,
            source="cache" if spend.replayed else "fresh",
            origin=_origin(is_live, self._job.seed),
            spend=spend if is_live or spend.retries or spend.replayed else None,
            findings=list(map(self._scrubber.finding, making.findings)),
            read=self._reads.parts(),
        )

    @property
    def _trials(self) -> int:
        return self._job.suite.trials if self._job.suite.target.runs else 0

    def _unfinished(self, calls: list[Call], *, observed: bool) -> list[Call]:
        is_due = self._job.grader.is_due
        return [c for c in calls if c.record is None or (observed and is_due(c.case, c.record))]

    def _run_batches(self, cases: Sequence[Case], making: _Pass) -> Records:
        """All cases are one batch and one call: once a trial, unless that gives several trials."""
        records: Records = {case.id: [] for case in cases}
        trials = 0
        while cases and trials < self._trials:
            call = BatchCall.of(cases, trials)
            self._complete([call], making, observed=False)
            made = call.made()
            making.findings += [found for found in made.findings if found not in making.findings]
            depth = max(map(len, made.records.values()), default=1)
            absent = [Record() if made.records else self._not_run()] * depth
            for id, so_far in records.items():
                so_far += made.records.get(id, absent)
            if any(finding.verdict for finding in making.findings):
                break
            trials += depth
        return records

    def _complete(self, calls: list[Call], making: _Pass, *, observed: bool) -> None:
        """Fill the calls in from the journal, from the cache, and then by making them."""
        job = self._job
        wanted = self._unfinished(calls, observed=observed)
        if not wanted:
            return
        making.calls += wanted
        if job.suite.lane == "live":
            from floorline.runs.permission import require_live

            require_live(job)
        with ExitStack() as stack:
            journal = stack.enter_context(closing(Journal(job, making.index, wanted, self._reads)))
            resumed = journal.restore() if job.options.resume else []
            cache = self._cache(stack, wanted) if making.replay else None
            if cache:
                replayed = cache.restore([call for call in wanted if call.spend is None])
                self._budget.count([Spend(replayed=len(replayed))])
            left = self._unfinished(wanted, observed=observed)
            observer = self._observer(stack) if observed and left else None
            target = self._target(stack) if any(call.record is None for call in left) else None
            journal.open(resumed)
            dispatch = Dispatch(job, self._budget, journal, cache, self._scrubber.record)
            dispatch.make(left, target, observer)
        making.findings += dispatch.findings
        if dispatch.halt:
            making.findings.append(self._halted(dispatch.halt, calls, observed))

    def _cache(self, stack: ExitStack, calls: list[Call]) -> "Cache":
        from floorline.runs.cache import Cache
        from floorline.runs.permission import require_keys

        require_keys(self._job)
        return stack.enter_context(closing(Cache(self._job, calls, self._reads)))

    def _observer(self, stack: ExitStack) -> "Observer":
        from floorline.runs.effects import Observer

        return stack.enter_context(closing(Observer(self._job, self._budget)))

    def _set_up(self) -> None:
        if self._set_up_for:
            seed, earlier = self._set_up_for
            if seed == self._job.seed:
                return
            self._set_up_for = None
            earlier.close()
        processes = self._cleanup.enter_context(closing(Processes()))
        self._reads.poll()
        set_up(self._reads.watch(self._job), processes)
        self._reads.poll(by_target=False)
        self._set_up_for = self._job.seed, processes

    def _target(self, stack: ExitStack) -> Target:
        self._set_up()
        # An agent works in a copy, and nothing in its environment may give the checkout away.
        job = self._job if self._job.suite.target.has_workspace else self._reads.watch(self._job)
        if job.options.scheduler is None or self._answers_all:
            return stack.enter_context(closing(build_target(job)))
        if self._cluster is None:
            from floorline.runs.cluster import Cluster

            self._cluster = self._cleanup.enter_context(closing(Cluster(job.options.scheduler)))
        built = self._reads.written() if job.suite.seeds else ()
        return stack.enter_context(closing(self._cluster.target(job, built)))

    def _not_run(self) -> Record:
        """Never a wrong answer, whatever `on_missing` says: the system was not asked."""
        is_scored = self._job.suite.on_missing == "fail"
        return Record(error="the run stopped before this case" if is_scored else None)

    def _halted(self, error: DataError, calls: list[Call], observed: bool) -> Finding:
        finding = Finding.from_error(error, self._job.suite.name)
        done = len(calls) - len(self._unfinished(calls, observed=observed))
        noun = "trial" if self._trials > 1 else "case"
        kept = [f"{done:,} of {counted(len(calls), noun)} had finished."] if done else []
        return msgspec.structs.replace(finding, details=[*finding.details, *kept])


def _origin(is_live: bool, seed: int | None) -> Origin:
    return Origin(
        id=os.urandom(8).hex(),
        ran=True,
        platform=sys.platform,
        ci=in_ci(),
        date=time.strftime("%Y-%m-%d", time.gmtime()) if is_live else None,
        seed=seed,
    )
