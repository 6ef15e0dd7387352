"""Running a version in a copy of its own, and grading it with the checkout's grader and gold."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec

from floorline.digests import digest
from floorline.errors import DataError
from floorline.gates import freshness
from floorline.gates.evidence import Terms
from floorline.gates.freshness import standing
from floorline.gates.graded import Graded, grade
from floorline.gates.judgement import judge
from floorline.gates.report import checked_suite
from floorline.model.baselines import Baseline
from floorline.model.cases import Case, Records, Run, Spend
from floorline.model.findings import Finding
from floorline.model.floors import TOLERANCE
from floorline.model.report import Measurement
from floorline.model.suites import Suite
from floorline.model.targets import SuiteSpec
from floorline.project.dependencies import dependencies
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.runs.checkout import remove_tree
from floorline.runs.executor import job_of
from floorline.runs.job import RunOptions
from floorline.runs.runner import Runner
from floorline.tools.optimize.edits import Files, Scope
from floorline.tools.optimize.journal import Calls, Journal, Purse, Ran, answered
from floorline.tools.optimize.rule import ORIGINAL, Unfit, question
from floorline.tools.optimize.stage import Stage

_SURROUNDINGS = ("bad-key", "bad-endpoint", "quota-spent", "unknown-price", "cluster-failed")


def calls_of(chain: Sequence[Suite], cases: int) -> Calls:
    """What one run of so many cases takes from each suite of a chain, with no retry."""
    source, calls = chain[-1], Counter[str]()
    calls[source.name] = source.trials * (min(cases, 1) if source.target.answers_all else cases)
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

    def __init__(
        self,
        loader: LoadedProject,
        options: RunOptions,
        stage: Stage,
        journal: Journal,
        purse: Purse,
    ) -> None:
        self._options = options
        self.versions: dict[str, Files] = {ORIGINAL: {}}
        self._loader, self._stage, self._journal, self._purse = loader, stage, journal, purse
        self._open = ExitStack()
        self._current: tuple[tuple[str, str], Runner, Path] | None = None

    def rest(self) -> None:
        """End whatever runs, and remove its copy."""
        self._current = None
        self._open.close()

    def graded(self, version: str, suite: Suite, cases: Sequence[Case], runs: int) -> Graded:
        made = [Run(self.records(version, suite, cases, index), "fresh") for index in range(runs)]
        return grade(dataclasses.replace(self._loader.load(suite), cases=cases), *made)

    def records(self, version: str, suite: Suite, cases: Sequence[Case], index: int) -> Records:
        """Raises Unfit, OutOfBudget, or DataError for a fault that is not the version's."""
        given = None
        if isinstance(suite.target, SuiteSpec):
            source, wanted = self._loader.project.chain(suite)[1], {case.id for case in cases}
            theirs = [case for case in self._loader.load(source).cases if case.id in wanted]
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
        calls = calls_of(self._loader.project.chain(suite), len(cases))[suite.name]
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
        whole, is_current = answered(records), self._loader.load(suite).grader.is_current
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
            job, folder = job_of(self._loader.load(suite), self._options), self._journal.unfinished
            edits, needs = self.versions[version], self._gold_needed(suite)
            copy = self._open.enter_context(self._stage.for_run(edits, needs))
            job = dataclasses.replace(
                job,
                suite=self._purse.limited(suite),
                fingerprint=digest([job.fingerprint, version]),
                options=dataclasses.replace(job.options, resume=folder.exists(), journals=[]),
                journal_folder=folder,
            )
            runner = self._open.enter_context(Runner(copy.job(job)))
            self._current = (version, suite.name), runner, copy.path
        return self._current[1:]

    def _gold_needed(self, suite: Suite) -> list[Path]:
        """A harness reads the cases itself. Another target gets only what `depends_on` names."""
        project, scope = self._loader.project, self._stage.scope
        names = [
            *dependencies(project, suite),
            *([suite.cases] if suite.target.answers_all else []),
        ]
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


# The floors that a candidate must not break: its own suite's, and those of its neighbours.

Misses = dict[tuple[str | None, str | None], tuple[float, str]]
"""By slice and metric: how far a limit is missed, and the gate's message."""


@dataclass(frozen=True)
class Guard:
    """A suite `is_certain` to depend on the edited files when its config says so."""

    loaded: LoadedSuite
    baseline: Baseline | None
    is_certain: bool = True

    @classmethod
    def of(cls, loader: LoadedProject, suite: Suite, *, is_certain: bool = True) -> "Guard":
        """Raises DataError if the floors no longer belong to the suite's cases and grader."""
        files = standing(loader.load(suite), None)
        for stale in files.obstacles(loader.floors.waivers):
            raise DataError(stale.code, stale.message, remedy=stale.remedy, details=stale.details)
        checked_suite(loader.load(suite))
        return cls(loader.load(suite), files.baseline, is_certain)

    def among(self, questions: Collection[str]) -> list[Case]:
        return [case for case in self.loaded.cases if question(case) in questions]

    def breach(self, evaluator: Evaluator, version: str, unseen: Collection[str]) -> str | None:
        """A limit that the version misses, unless the original misses it by as much.

        Raises DataError if the suite cannot be judged even for the original.
        """
        try:
            misses = self._misses(evaluator, version, unseen)
        except Unfit as fault:
            self._of_original(evaluator, unseen)
            raise Unfit(str(fault)) from None
        known = self._of_original(evaluator, unseen) if misses else {}
        for key, (gap, message) in misses.items():
            if key not in known or gap > known[key][0] + TOLERANCE:
                return message
        return None

    def _of_original(self, evaluator: Evaluator, unseen: Collection[str]) -> Misses:
        try:
            return self._misses(evaluator, ORIGINAL, unseen)
        except Unfit as fault:
            raise unhealthy_original(str(fault)) from None

    def _misses(self, evaluator: Evaluator, version: str, unseen: Collection[str]) -> Misses:
        """The gate's own judgement, with the baseline standing in for the cases not to be run."""
        loaded, recorded = self.loaded, self.baseline.runs if self.baseline else []
        closed = {case.id for case in self.among(unseen)}
        runnable = [case for case in loaded.cases if case.id not in closed]
        known = {id for id in closed if recorded and all(id in run.records for run in recorded)}
        if not runnable:
            return {}

        def run(index: int, _: object = None) -> Run:
            old = {id: recorded[index % len(recorded)].records[id] for id in known}
            return Run(old | evaluator.records(version, loaded.suite, runnable, index), "fresh")

        cases = [case for case in loaded.cases if case.id in known or case.id not in closed]
        terms = Terms(limits=loaded.limits, calibrated=freshness.calibration(loaded, self.baseline))
        outcome = judge(dataclasses.replace(loaded, cases=cases), [run(0)], terms, run)
        for finding in outcome.findings:
            if finding.verdict == "cannot_judge":
                raise Unfit(finding.message)
        table = outcome.metrics
        return {
            (found.slice, found.metric): (_gap(table[found.slice][found.metric]), found.message)
            for found in outcome.findings
            if found.verdict == "regression" and found.slice and found.metric
        }


def _gap(missed: Measurement) -> float:
    value = missed.value or 0.0
    under = 0.0 if missed.floor is None else missed.floor - value
    return max(under, 0.0 if missed.ceiling is None else value - missed.ceiling)


def neighbours(
    loader: LoadedProject, scope: Scope, taken: Collection[str]
) -> tuple[list[Guard], list[Finding]]:
    """The other gated suites that an edit could reach, and a warning for any that is left out.

    An offline unit suite need not list what it imports, so it is always taken: it is free.
    """
    guards, findings = [], []
    for suite in loader.project.suites.values():
        if suite.name in taken or not suite.gate or not loader.floors.suites.get(suite.name):
            continue
        source, is_certain = loader.project.source_of(suite), False
        try:
            is_certain = _reads(loader, source, scope)
            is_free = not loader.project.payer(suite) and (
                loader.tier(suite) == "unit" or not source.depends_on
            )
            if is_certain and (suite.held_out or not source.target.runs):
                why = "it is held out" if suite.held_out else "its target cannot be run"
                findings.append(unchecked(suite, why))
            elif source.target.runs and not suite.held_out and (is_certain or is_free):
                guards.append(Guard.of(loader, suite, is_certain=is_certain))
        except DataError as error:
            if is_certain:
                raise
            findings.append(unchecked(suite, str(error)))
    return guards, findings


def _reads(loader: LoadedProject, source: Suite, scope: Scope) -> bool:
    root = loader.project.root
    files = (scope.name_of(root / name) for name in dependencies(loader.project, source))
    if any(map(scope.allows, files)):
        return True
    corpora = [scope.name_of(root / each.path) for each in source.corpus.values() if each.path]
    inside = tuple(f"{name}/" for name in corpora)
    return any(map(scope.allows, corpora)) or any(p.startswith(inside) for p in scope.editable)


def unchecked(suite: Suite, why: str) -> Finding:
    return Finding.warning(
        "floors-unchecked",
        f"{suite.name}: no candidate was held to its floors: {why}",
        f"Run `floorline gate {suite.name}` once the patch is applied.",
        suite=suite.name,
    )
