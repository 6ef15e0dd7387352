"""Running a version in a copy of its own, and grading it with the checkout's grader and gold."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec

from floorline.errors import DataError
from floorline.judging.grading import Graded
from floorline.model.cases import Case, Records, Run, Spend
from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.model.targets import SuiteSpec
from floorline.optimizing.edits import Files
from floorline.optimizing.journal import Journal, Ran, answered
from floorline.optimizing.loop import ORIGINAL, Unfit
from floorline.optimizing.purse import Calls, Purse
from floorline.optimizing.relocating import Move
from floorline.optimizing.stage import Stage
from floorline.pipeline.supply import Supply
from floorline.project.dependencies import dependencies
from floorline.project.digests import digest
from floorline.running.copies import remove_tree
from floorline.running.runner import Runner
from floorline.running.targets.building import is_harness

_SURROUNDINGS = ("bad-key", "bad-endpoint", "quota-spent", "unknown-price", "cluster-failed")


def calls_of(chain: Sequence[Suite], cases: int) -> Calls:
    """What one run of so many cases takes from each suite of a chain, with no retry."""
    source, calls = chain[-1], Counter[str]()
    calls[source.name] = source.trials * (min(cases, 1) if is_harness(source.target) else cases)
    for link in chain:
        calls[link.name] += source.trials * cases * (link.grader.name == "judge")
    return calls


def unhealthy_original(problem: str, details: Sequence[str] = ()) -> DataError:
    return DataError(
        "unhealthy-run",
        f"the original cannot be judged: {problem}",
        details=details,
        remedy="Mend the cause, then add --resume. The target runs in a copy of the checkout "
        "with no git history, and no gold but what `depends_on` names.",
    )


class Evaluator:
    """Makes each run of a case once, and never from the cache. `versions` has each one's edits.

    One version is set up at a time, since two could want the same port.
    """

    def __init__(self, supply: Supply, stage: Stage, journal: Journal, purse: Purse) -> None:
        self.versions: dict[str, Files] = {ORIGINAL: {}}
        self._supply, self._stage, self._journal, self._purse = supply, stage, journal, purse
        self._open = ExitStack()
        self._current: tuple[tuple[str, str], Runner, Path] | None = None

    def rest(self) -> None:
        """End whatever runs, and remove its copy."""
        self._current = None
        self._open.close()

    def graded(self, version: str, suite: Suite, cases: Sequence[Case], runs: int) -> Graded:
        made = [Run(self.records(version, suite, cases, index), "fresh") for index in range(runs)]
        return dataclasses.replace(self._supply.loaded(suite), cases=cases).grade(*made)

    def records(self, version: str, suite: Suite, cases: Sequence[Case], index: int) -> Records:
        """Raises Unfit, OutOfBudget, or DataError for a fault that is not the version's."""
        given = None
        if isinstance(suite.target, SuiteSpec):
            source, wanted = self._supply.chain(suite)[1], {case.id for case in cases}
            theirs = [case for case in self._supply.loaded(source).cases if case.id in wanted]
            given = self.records(version, source, theirs, index)
            if suite.grader.name != "judge":
                return given
            cases = [case for case in cases if case.id in given]
        key = version, suite.name, index
        if missing := [case for case in cases if case.id not in self._journal.records[key]]:
            if (version, suite.name) not in self._journal.faults:
                self._run(version, suite, missing, index, given)
            if fault := self._journal.faults.get((version, suite.name)):
                raise Unfit(fault)
        return {case.id: self._journal.records[key].get(case.id, []) for case in cases}

    def _run(
        self, version: str, suite: Suite, cases: Sequence[Case], index: int, given: Records | None
    ) -> None:
        calls = calls_of(self._supply.chain(suite), len(cases))[suite.name]
        self._purse.afford({suite.name: calls})
        runner, copy = self._runner(version, suite)
        try:
            run = runner.run(cases, index=index, given=given)
        except DataError as error:
            run = Run({}, "fresh", spend=Spend(), findings=[Finding.from_error(error)])
        halt = next((finding for finding in run.findings if finding.level == "error"), None)
        records = _without_path(run.records, copy)
        spend = run.spend or Spend(calls=calls)
        if suite.lane != "live":
            spend.cost = spend.cost or 0.0
        step = Ran(self._purse.round, suite.name, spend, version, index, records)
        if halt:
            step.records = self._finished(suite, cases, records)
            step.fault = _fault(halt, version, suite, copy)
        self._journal.add(step)
        remove_tree(self._journal.unfinished)
        if halt and not step.fault:
            raise self._stopped(halt, suite)

    def _finished(self, suite: Suite, cases: Sequence[Case], records: Records) -> Records:
        whole, is_current = answered(records), self._supply.loaded(suite).grader.is_current
        return {
            case.id: whole[case.id]
            for case in cases
            if case.id in whole and all(is_current(case, record) for record in whole[case.id])
        }

    def _stopped(self, halt: Finding, suite: Suite) -> Exception:
        if halt.code == "budget-spent":
            return self._purse.refusal()
        problem = halt.message.removeprefix(f"{suite.name}: ")
        return DataError(halt.code, problem, remedy=halt.remedy, details=halt.details)

    def _runner(self, version: str, suite: Suite) -> tuple[Runner, Path]:
        if self._current is None or self._current[0] != (version, suite.name):
            self.rest()
            job, folder = self._supply.job(suite), self._journal.unfinished
            edits, needs = self.versions[version], self._gold_needed(suite)
            copy = self._open.enter_context(self._stage.for_run(edits, needs))
            job = dataclasses.replace(
                job,
                suite=self._purse.limited(suite),
                fingerprint=digest([job.fingerprint, version]),
                options=dataclasses.replace(job.options, resume=folder.exists(), journals=[]),
                journal_folder=folder,
            )
            runner = self._open.enter_context(Runner(Move(self._stage.scope.top, copy).job(job)))
            self._current = (version, suite.name), runner, copy
        return self._current[1:]

    def _gold_needed(self, suite: Suite) -> list[Path]:
        """A harness reads the cases itself. Another target gets only what `depends_on` names."""
        project, scope = self._supply.project, self._stage.scope
        names = [*dependencies(project, suite), *[suite.cases] * is_harness(suite.target)]
        paths = ((project.root / name).resolve() for name in names)
        return [path for path in paths if scope.is_gold(path) and path.is_relative_to(scope.top)]


def _fault(halt: Finding, version: str, suite: Suite, copy: Path) -> str | None:
    """The original has run, so what stops another version is its own fault, bar a few things."""
    if version == ORIGINAL or halt.code in (*_SURROUNDINGS, "budget-spent"):
        return None
    return halt.message.removeprefix(f"{suite.name}: ").replace(str(copy), ".")


def _without_path(records: Records, copy: Path) -> Records:
    return {
        case: [
            msgspec.structs.replace(each, error=each.error.replace(str(copy), "."))
            if each.error
            else each
            for each in trials
        ]
        for case, trials in records.items()
    }
