"""Carrying out planned runs, or for a dry run counting their calls."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, listed
from floorline.files import SCRATCH
from floorline.model.cases import Case, Origin, Records, Run, Spend
from floorline.model.suites import Suite
from floorline.model.targets import OutputsSpec
from floorline.project import corpus
from floorline.project.concealed import is_concealed
from floorline.project.fingerprints import Fingerprint, raw_fingerprint
from floorline.project.outputs import load_outputs
from floorline.project.suites import LoadedSuite
from floorline.runs.job import UNMADE, Job, RunOptions, total
from floorline.runs.plan import PlannedRun, fresh_run, unobserved

if TYPE_CHECKING:
    from floorline.runs.budget import Budget
    from floorline.runs.runner import Runner


def job_of(loaded: LoadedSuite, options: RunOptions) -> Job:
    is_kept = options.resume or (loaded.project.root / SCRATCH / "cache.sqlite").exists()
    return Job(
        project=loaded.project,
        suite=loaded.suite,
        grader=loaded.grader,
        gold=loaded.gold,
        env=corpus.environment(loaded.suite, loaded.corpora),
        fingerprint=digest(loaded.fingerprint),
        former={digest(loaded.fingerprint): digest(raw_fingerprint(loaded))} if is_kept else {},
        options=options,
    )


class Executor:
    """Makes each run of a command once, so that one paid run can feed several suites.

    A context manager: leaving it ends every process that it started. One that works `beside`
    another shares each suite's budget with it, and takes turns with it at running.
    """

    def __init__(self, options: RunOptions, beside: "Executor | None" = None) -> None:
        self.options = options
        self._team: list[Executor] = beside._team if beside else []
        self._team.append(self)
        self._budgets: dict[str, Budget] = beside._budgets if beside else {}
        self._runs: dict[tuple[str, int], Run] = {}
        self._asked: dict[tuple[str, int], set[str]] = {}
        """For a run that was made of only some cases, which."""
        self._runners: dict[str, Runner] = {}
        self._fed: dict[str, str] = {}
        """For each suite that has fed others, the first of them."""
        self._wanted: set[str] = set()
        """The suites that were asked for by themselves."""
        self.spends: list[Spend] = beside.spends if beside else []
        """What each call on a runner has used, in order."""
        self._open = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def run(self, planned: PlannedRun) -> Run:
        self._wanted.add(planned.loaded.suite.name)
        return self._run(planned)

    def _run(self, planned: PlannedRun) -> Run:
        key = planned.loaded.suite.name, planned.number
        if planned.kind == "replayed":
            return self._make(planned)
        if planned.kind == "offered" or key not in self._runs:
            self._runs[key] = self._make(planned)
            if planned.cases is not planned.loaded.cases:
                self._asked[key] = {case.id for case in planned.cases}
        elif key in self._asked:
            self._extend(key, planned)
        return self._runs[key]

    def made(self, suite: Suite) -> list[Run]:
        """The suite's runs that this command has had so far, in order."""
        return [self._runs[key] for key in sorted(self._runs) if key[0] == suite.name]

    def spend(self, suite: Suite) -> Spend | None:
        """Includes the spend of suites that ran only to feed it, which no report would show."""
        names = [suite.name]
        for name in names:
            names += (f for f, fed in self._fed.items() if fed == name and f not in self._wanted)
        runs = [item for each in self._team for item in each._runs.items()]
        spends = [run.spend for (name, _), run in runs if name in names and run.spend]
        return total(spends) if spends else None

    def _extend(self, key: tuple[str, int], planned: PlannedRun) -> None:
        """Add the cases that an earlier, partial run of this number was not asked."""
        if rest := [case for case in planned.cases if case.id not in self._asked[key]]:
            more = self._make(
                fresh_run(
                    planned.loaded, planned.number, rest, cache=planned.cache, seed=planned.seed
                )
            )
            records = {case.id: more.records[case.id] for case in rest if case.id in more.records}
            more = msgspec.structs.replace(more, records=records)
            self._runs[key] = _merged(self._runs[key], more, keep_origin=True)
            self._asked[key].update(case.id for case in rest)

    def _make(self, planned: PlannedRun) -> Run:
        have, is_called = planned.have, planned.loaded.suite.target.runs
        if have is None:
            if is_called:
                return self._call(planned, planned.ask)
            return self._observed(planned, self._read(planned))
        if planned.ask and not is_called:
            read = self._read(planned)
            read = msgspec.structs.replace(read, records=read.records | have.records)
            have = _merged(have, read, keep_origin=True)
        have = self._observed(planned, have)
        if planned.ask and is_called:
            return _merged(have, self._call(planned, planned.ask), keep_origin=True)
        return have

    def _read(self, planned: PlannedRun) -> Run:
        """Outputs that this suite does not make: another suite's, or a file's."""
        loaded = planned.loaded
        if planned.feeder is not None:
            self._fed.setdefault(planned.feeder.loaded.suite.name, planned.loaded.suite.name)
            return msgspec.structs.replace(self._run(planned.feeder), spend=None)
        read = self._set_up(loaded, planned.seed) if loaded.suite.setup else {}
        run = msgspec.structs.replace(self._outputs(loaded), read=read)
        if not loaded.suite.seeds:
            return run
        origin = Origin(ran=True, seed=planned.seed)
        return msgspec.structs.replace(run, source="fresh", origin=origin)

    def _outputs(self, loaded: LoadedSuite) -> Run:
        suite, root = loaded.suite, loaded.project.root
        assert isinstance(suite.target, OutputsSpec)
        if suite.target.outputs:
            return load_outputs(root / suite.target.outputs, loaded.gold, loaded.layout)
        if loaded.gold.inline is None:
            raise DataError(
                "no-outputs",
                f'has no "{suite.fields.output or "output"}" field, and the suite has no target',
                file=next(iter(loaded.gold.files)),
                details=[f"Columns found: {listed(loaded.gold.cases[0].fields, 40)}."],
                remedy='Name a target, an outputs file, or the column: fields = { output = "..." }',
            )
        return loaded.gold.inline

    def _observed(self, planned: PlannedRun, run: Run) -> Run:
        """The run, with the grader's observation of each output that lacks one."""
        if not planned.observe or planned.loaded.grader.observes != "output":
            return run
        due = unobserved(planned.loaded, planned.cases, run.records)
        due = [case for case in due if not any(map(is_concealed, run.records[case.id]))]
        if not due:
            return run
        more = self._call(planned, due, {case.id: run.records[case.id] for case in due})
        return _merged(run, more, keep_origin=planned.kind == "topped-up")

    def _set_up(self, loaded: LoadedSuite, seed: int) -> Fingerprint:
        """The `setup` of a suite that has no target to run may be what writes its outputs."""
        from floorline.runs.process import Processes
        from floorline.runs.reads import Reads
        from floorline.runs.runner import set_up

        processes = self._open.enter_context(contextlib.closing(Processes()))
        job = self._job(loaded).seeded(seed)
        with contextlib.closing(Reads(job)) as reads:
            set_up(reads.watch(job), processes)
            if job.suite.seeds:  # the next run's `setup` may want the same port
                processes.close()
            return reads.parts()

    def _job(self, loaded: LoadedSuite) -> Job:
        return job_of(loaded, self.options)

    def _runner(self, loaded: LoadedSuite) -> "Runner":
        from floorline.runs.budget import Budget
        from floorline.runs.runner import Runner

        name = loaded.suite.name
        if name not in self._runners:
            budget = self._budgets.setdefault(name, Budget(loaded.suite))
            self._runners[name] = self._open.enter_context(Runner(self._job(loaded), budget))
        return self._runners[name]

    def _call(
        self, planned: PlannedRun, cases: Sequence[Case], given: Records | None = None
    ) -> Run:
        runner = self._runner(planned.loaded)
        runners = [other for each in self._team for other in each._runners.values()]
        for other in runners if planned.loaded.suite.target.runs else ():
            if other is not runner:  # or this arm would talk to the server of another's setup
                other.rest()
        run = runner.run(
            cases, index=planned.number, given=given, replay=planned.cache, seed=planned.seed
        )
        self.spends += filter(None, [run.spend])
        return run


class CallCounter(Executor):
    """Walks the same plans and calls nothing. `calls` are those that each suite would make."""

    def __init__(self, options: RunOptions) -> None:
        super().__init__(options)
        self.calls: Counter[str] = Counter()

    def _set_up(self, loaded: LoadedSuite, seed: int) -> Fingerprint:
        return {}

    def _call(
        self, planned: PlannedRun, cases: Sequence[Case], given: Records | None = None
    ) -> Run:
        suite = planned.loaded.suite
        self.calls[suite.name] += self._runner(planned.loaded).planned_calls(cases, given)
        unknown = [UNMADE] * suite.trials
        return Run(given or {case.id: unknown for case in cases}, "fresh")


def _merged(run: Run, more: Run, *, keep_origin: bool) -> Run:
    origin = run.origin if keep_origin else more.origin
    spends = [part.spend for part in (run, more) if part.spend]
    return Run(
        run.records | more.records,
        "cache" if run.source == "cache" else more.source,
        msgspec.structs.replace(origin, seed=run.origin.seed),
        total(spends) if spends else None,
        [*run.findings, *more.findings],
        more.read | run.read,
    )
