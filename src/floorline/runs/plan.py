"""Where each suite's runs come from, within one command."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import msgspec

from floorline.errors import DataError, listed
from floorline.files import shown
from floorline.model.baselines import Baseline
from floorline.model.cases import Case, Records, Run, Spend
from floorline.model.floors import Floors
from floorline.model.suites import Project, Suite
from floorline.model.targets import OutputsSpec, SuiteSpec
from floorline.project.baselines import load_baseline
from floorline.project.config import StrPath
from floorline.project.floors_file import load_floors
from floorline.project.outputs import load_outputs
from floorline.project.suites import Catalogue, LoadedSuite
from floorline.runs.job import RunFlags, RunOptions
from floorline.runs.offered import Offered, refuse_repeats

if TYPE_CHECKING:
    from floorline.runs.runner import Runner

Reuse = Literal["none", "live", "all"]
"""Whose recorded runs are kept as a command's first runs, while their fingerprint stands."""


class Supply(Catalogue):
    """Makes each run once, so that one paid run can feed several graders."""

    def __init__(
        self,
        project: Project,
        floors: Floors,
        options: RunOptions,
        offered: Offered | None = None,
        reuse: Reuse = "none",
    ) -> None:
        super().__init__(project, floors, options)
        self.offered = offered or Offered()
        self.reuse = reuse
        self.planned: dict[str, int] | None = None
        """Set to a dict for a dry run: the calls are counted into it, and none is made."""
        self._kept: dict[str, Baseline | None] = {}
        self._runs: dict[tuple[str, int], Run] = {}
        self._asked: dict[tuple[str, int], set[str]] = {}
        """For a run that was made of only some cases, which."""
        self._runners: dict[str, Runner] = {}
        self._open = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def spend(self, suite: Suite) -> Spend | None:
        from floorline.runs.job import total

        spends = [run.spend for run in self.made(suite) if run.spend]
        return total(spends) if spends else None

    def offering(self, suite: Suite) -> Suite | None:
        """The nearest suite of the chain that `--from` has runs for."""
        return next((link for link in self.chain(suite) if self.offered.covers(link.name)), None)

    def given(self, suite: Suite, start: int = 0) -> list[Run]:
        """The offered runs, if any, as the command's runs from number `start` on."""
        link = self.offering(suite)
        runs = self.offered.runs(self.loaded(link), self.fingerprint(link)) if link else []
        refuse_repeats(runs)
        made = {(suite.name, n): self.judged(suite, run, n) for n, run in enumerate(runs, start)}
        self._runs |= made
        return list(made.values())

    def kept(self, suite: Suite) -> Baseline | None:
        """The baseline whose runs this command builds on."""
        if suite.name not in self._kept:
            self._kept[suite.name] = None
            if self.reuse == "all" or (self.reuse == "live" and suite.lane == "live"):
                with contextlib.suppress(DataError):
                    baseline = load_baseline(self.project, suite)
                    if baseline.sidecar.fingerprints.target == self.fingerprint(suite):
                        self._kept[suite.name] = baseline
        return self._kept[suite.name]

    def run(
        self,
        suite: Suite,
        index: int = 0,
        cases: Sequence[Case] | None = None,
        replay: bool = False,
    ) -> Run:
        """The command's run of this number. With `replay` the cache may serve it."""
        key, loaded = (suite.name, index), self.loaded(suite)
        cases = loaded.cases if cases is None else cases
        if key not in self._runs:
            self._runs[key] = self._made(loaded, index, cases, replay)
            if cases is not loaded.cases:
                self._asked[key] = {case.id for case in cases}
        elif key in self._asked and (rest := [c for c in cases if c.id not in self._asked[key]]):
            earlier, more = self._runs[key], self._made(loaded, index, rest, replay)
            records = {case.id: more.records[case.id] for case in rest if case.id in more.records}
            more = msgspec.structs.replace(more, records=records)
            self._runs[key] = _merged(earlier, more, keep_origin=True)
            self._asked[key].update(case.id for case in rest)
        return self._runs[key]

    def made(self, suite: Suite) -> list[Run]:
        """The suite's runs that this command has had so far, in order."""
        return [self._runs[key] for key in sorted(self._runs) if key[0] == suite.name]

    def _made(self, loaded: LoadedSuite, index: int, cases: Sequence[Case], replay: bool) -> Run:
        suite = loaded.suite
        baseline = self.kept(suite) if self.payer(suite) in (None, suite) else None
        if baseline and index < len(baseline.runs):
            return self._topped_up(loaded, baseline, index)
        if suite.target.runs:
            return self._called(suite, cases, index, None, replay)
        return self.judged(suite, self._read(suite, index, cases, replay), index, cases, replay)

    def _read(self, suite: Suite, index: int, cases: Sequence[Case], replay: bool) -> Run:
        loaded, target = self.loaded(suite), suite.target
        if isinstance(target, SuiteSpec):
            source = self.project.suites[target.suite]
            theirs = None
            if cases is not loaded.cases:
                wanted = {case.id for case in cases}
                theirs = [case for case in self.loaded(source).cases if case.id in wanted]
            replay = replay and self.payer(source) is not None
            return msgspec.structs.replace(self.run(source, index, theirs, replay), spend=None)
        assert isinstance(target, OutputsSpec)
        if suite.setup and self.planned is None:
            self._set_up(suite)
        if target.outputs:
            return load_outputs(self.project.root / target.outputs, loaded.gold, loaded.layout)
        if loaded.gold.inline is None:
            raise DataError(
                "no-outputs",
                f'has no "{suite.fields.output or "output"}" field, and the suite has no target',
                file=shown(self.project.root / suite.cases, self.project.root),
                details=[f"Columns found: {listed(loaded.gold.cases[0].fields, 40)}."],
                remedy='Name a target, an outputs file, or the column: fields = { output = "..." }',
            )
        return loaded.gold.inline

    def judged(
        self,
        suite: Suite,
        run: Run,
        index: int,
        cases: Sequence[Case] | None = None,
        replay: bool = False,
    ) -> Run:
        """The run, with a judge's reply for each record that lacks one."""
        loaded = self.loaded(suite)
        if suite.grader.name != "judge":
            return run
        due = _outdated(loaded, loaded.cases if cases is None else cases, run.records)
        if not due:
            return run
        given = {case.id: run.records[case.id] for case in due}
        return _merged(run, self._called(suite, due, index, given, replay), keep_origin=False)

    def _topped_up(self, loaded: LoadedSuite, baseline: Baseline, index: int) -> Run:
        """A recorded run, with calls only for the cases that it lacks or got another input for."""
        suite, old = loaded.suite, baseline.runs[index]
        same = {case for case, now in loaded.inputs.items() if baseline.inputs.get(case) == now}
        same -= set(loaded.other_outputs(old))
        records = {case: trials for case, trials in old.records.items() if case in same}
        if suite.grader.name != "judge":
            same -= {case.id for case in _outdated(loaded, loaded.cases, records)}
        run = msgspec.structs.replace(old, records=records)
        if new := [case for case in loaded.cases if case.id not in same]:
            if suite.target.runs:
                more = self._called(suite, new, index, None, replay=False)
            else:
                read = self._read(suite, index, loaded.cases, replay=False)
                more = msgspec.structs.replace(read, records=read.records | records)
            run = _merged(run, more, keep_origin=True)
        judged = self.judged(suite, run, index)
        return msgspec.structs.replace(judged, origin=old.origin)

    def _set_up(self, suite: Suite) -> None:
        """The `setup` of a suite that has no target to run may be what writes its outputs."""
        from floorline.runs.process import Processes
        from floorline.runs.runner import set_up

        set_up(self.job(suite), self._open.enter_context(contextlib.closing(Processes())))

    def _called(
        self, suite: Suite, cases: Sequence[Case], index: int, given: Records | None, replay: bool
    ) -> Run:
        from floorline.runs.runner import Runner

        if suite.name not in self._runners:
            self._runners[suite.name] = self._open.enter_context(Runner(self.job(suite)))
        runner = self._runners[suite.name]
        if self.planned is None:
            for other in self._runners.values() if suite.target.runs else ():
                if other is not runner:  # or this arm would talk to the server of another's setup
                    other.rest()
            return runner.run(cases, index=index, given=given, replay=replay)
        calls = runner.planned_calls(cases, given)
        self.planned[suite.name] = self.planned.get(suite.name, 0) + calls
        return Run(given or {}, "fresh")


def _outdated(loaded: LoadedSuite, cases: Sequence[Case], records: Records) -> list[Case]:
    current = loaded.grader.is_current
    return [c for c in cases if not all(current(c, record) for record in records.get(c.id, ()))]


def _merged(run: Run, more: Run, *, keep_origin: bool) -> Run:
    from floorline.runs.job import total

    spends = [part.spend for part in (run, more) if part.spend]
    return Run(
        run.records | more.records,
        "cache" if run.source == "cache" else more.source,
        run.origin if keep_origin else more.origin,
        total(spends) if spends else None,
        [*run.findings, *more.findings],
    )


# Setting up the supply of runs for a command.


def opened(
    project: Project,
    flags: RunFlags | None = None,
    from_: StrPath | Sequence[StrPath] = (),
    *,
    reuse: Reuse = "none",
    dry_run: bool = False,
) -> Supply:
    paths = [from_] if isinstance(from_, str | os.PathLike) else from_
    floors = load_floors(project)
    offered = Offered.read([Path(path) for path in paths], project)
    supply = Supply(project, floors, RunOptions(**(flags or {})), offered, reuse)
    supply.planned = {} if dry_run else None
    return supply
