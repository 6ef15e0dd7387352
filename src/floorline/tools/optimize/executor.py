"""Running a version in a copy of its own, and grading it with the checkout's grader and gold."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from floorline.digests import digest
from floorline.errors import DataError
from floorline.gates.graded import Graded, grade
from floorline.model.cases import Case, Records, Run, Spend
from floorline.model.findings import Finding
from floorline.model.suites import Suite
from floorline.project.concealed import concealed_run
from floorline.project.dependencies import dependencies
from floorline.project.gold_files import gold_files
from floorline.project.suites import LoadedSuite
from floorline.runs.checkout import ScratchCopy, remove_tree
from floorline.runs.executor import Executor, job_of
from floorline.runs.job import RunOptions
from floorline.runs.plan import PlannedRun, fresh_run, unobserved
from floorline.runs.runner import Runner
from floorline.tools.optimize.budget import Calls, SearchBudget
from floorline.tools.optimize.copies import SearchCopies
from floorline.tools.optimize.edits import Files
from floorline.tools.optimize.loop import ORIGINAL, Unfit
from floorline.tools.optimize.scope import Scope
from floorline.tools.optimize.steps import Ran, answered

_SURROUNDINGS = ("bad-key", "bad-endpoint", "quota-spent", "unknown-price", "cluster-failed")


def calls_of(loaded: LoadedSuite, cases: int) -> Calls:
    """What one run of so many cases takes from each suite of its chain, with no retry."""
    source, calls = loaded.chain[-1].suite, Counter[str]()
    batches = math.ceil(cases / (source.batch or 1))
    calls[source.name] = source.trials * (min(cases, 1) if source.target.answers_all else batches)
    for link in loaded.chain:
        calls[link.suite.name] += source.trials * cases * link.grader.model_calls()
    return calls


def unhealthy_original(problem: str, details: Sequence[str] = ()) -> DataError:
    return DataError(
        "unhealthy-run",
        f"the original cannot be judged: {problem}",
        details=details,
        remedy="Fix the cause, then add --resume. The target runs in a copy of the checkout "
        "with no git history, and no gold but what `depends_on` names.",
    )


class SearchExecutor(Executor):
    """Runs each version in a copy of its own, within the search's budget, never from the cache.

    `versions` has each one's edits. One is set up at a time, since two could want the same port.
    """

    def __init__(self, options: RunOptions, copies: SearchCopies, budget: SearchBudget) -> None:
        super().__init__(options)
        self.versions: dict[str, Files] = {ORIGINAL: {}}
        self._copies, self._budget, self._steps = copies, budget, budget.steps
        self._version = ORIGINAL
        self._copy: tuple[tuple[str, str], ScratchCopy] | None = None

    def run_version(
        self, version: str, loaded: LoadedSuite, cases: Sequence[Case], number: int
    ) -> Run:
        """Raises Unfit, OutOfBudget, or DataError for a fault that is not the version's."""
        self._version = version
        return self.run(fresh_run(loaded, number, cases))

    def graded(self, version: str, loaded: LoadedSuite, cases: Sequence[Case], runs: int) -> Graded:
        made = [self.run_version(version, loaded, cases, number) for number in range(runs)]
        return grade(dataclasses.replace(loaded, cases=cases), *made)

    def _run(self, planned: PlannedRun) -> Run:
        """Nothing is remembered here: the step log has every record, by version."""
        return self._make(planned)

    def rest(self) -> None:
        """End whatever runs, and remove its copy."""
        self._copy = None
        self._runners.clear()
        self._open.close()

    def _call(
        self, planned: PlannedRun, cases: Sequence[Case], given: Records | None = None
    ) -> Run:
        which = self._version, planned.loaded.suite.name
        logged = self._steps.records[*which, planned.number]
        if missing := [case for case in cases if case.id not in logged]:
            if which not in self._steps.faults:
                self._call_and_log(planned, missing, given)
            if fault := self._steps.faults.get(which):
                raise Unfit(fault)
        return Run({case.id: logged.get(case.id, []) for case in cases}, "fresh")

    def _call_and_log(
        self, planned: PlannedRun, cases: Sequence[Case], given: Records | None
    ) -> None:
        loaded, suite, version = planned.loaded, planned.loaded.suite, self._version
        calls = calls_of(loaded, len(cases))[suite.name]
        self._budget.require({suite.name: calls})
        copy = self._switch_to(loaded).path
        try:
            run = super()._call(planned, cases, given)
        except DataError as error:
            run = Run({}, "fresh", spend=Spend(), findings=[Finding.from_error(error)])
        halt = next((finding for finding in run.findings if finding.level == "error"), None)
        records = _without_path(concealed_run(loaded, run).records, copy)
        spend = run.spend or Spend(calls=calls)
        if suite.lane != "live":
            spend.cost = spend.cost or 0.0
        step = Ran(self._budget.round, suite.name, spend, version, planned.number, records)
        if halt:
            step.records = _finished(loaded, cases, records)
            step.fault = loaded.redaction.value(_fault(halt, version, suite, copy))
        self._steps.add(step)
        remove_tree(self._steps.unfinished)
        if halt and not step.fault:
            raise self._stopped(halt, suite)

    def _stopped(self, halt: Finding, suite: Suite) -> Exception:
        if halt.code == "budget-spent":
            return self._budget.refusal()
        problem = halt.message.removeprefix(f"{suite.name}: ")
        return DataError(halt.code, problem, remedy=halt.remedy, details=halt.details)

    def _switch_to(self, loaded: LoadedSuite) -> ScratchCopy:
        """Give the suite a runner in a copy of the current version, unless it has one."""
        suite, version = loaded.suite, self._version
        if self._copy is None or self._copy[0] != (version, suite.name):
            self.rest()
            job, folder = job_of(loaded, self.options), self._steps.unfinished
            needs = _gold_needed(suite, self._copies.scope)
            copy = self._open.enter_context(self._copies.for_run(self.versions[version], needs))
            job = dataclasses.replace(
                job,
                suite=self._budget.limited(suite),
                fingerprint=digest([job.fingerprint, version]),
                options=dataclasses.replace(job.options, resume=folder.exists(), journals=[]),
                journal_folder=folder,
            )
            self._runners[suite.name] = self._open.enter_context(Runner(copy.job(job)))
            self._copy = (version, suite.name), copy
        return self._copy[1]


def _gold_needed(suite: Suite, scope: Scope) -> list[Path]:
    """A harness reads the cases itself. Another target gets only what `depends_on` names."""
    own = gold_files(scope.project, suite) if suite.target.answers_all else []
    paths = ((scope.root / name).resolve() for name in (*dependencies(scope.project, suite), *own))
    return [path for path in paths if scope.is_gold(path) and path.is_relative_to(scope.top)]


def _finished(loaded: LoadedSuite, cases: Sequence[Case], records: Records) -> Records:
    """Of a run that was halted, the cases that need no further call."""
    whole = answered(records)
    lacking = {case.id for case in unobserved(loaded, cases, whole)}
    return {
        case.id: whole[case.id] for case in cases if case.id in whole and case.id not in lacking
    }


def _fault(halt: Finding, version: str, suite: Suite, copy: Path) -> str | None:
    """The original has run, so with a few exceptions, whatever stops another version is that
    version's fault.
    """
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
