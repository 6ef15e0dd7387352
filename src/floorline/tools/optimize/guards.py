"""The floors that a candidate must not break: those of every suite that it affects."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from floorline.errors import DataError
from floorline.gates import freshness
from floorline.gates.evidence import Terms
from floorline.gates.freshness import standing
from floorline.gates.judgement import judge
from floorline.gates.limits import Check
from floorline.gates.report import checked_suite
from floorline.model.baselines import Baseline
from floorline.model.cases import Case, Run
from floorline.model.findings import Finding
from floorline.model.floors import TOLERANCE
from floorline.model.suites import Suite
from floorline.project.dependencies import dependencies
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.tools.optimize.executor import SearchExecutor, unhealthy_original
from floorline.tools.optimize.loop import ORIGINAL, Unfit
from floorline.tools.optimize.parts import question
from floorline.tools.optimize.scope import Scope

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

    def breach(self, executor: SearchExecutor, version: str, unseen: Collection[str]) -> str | None:
        """A limit that the version misses, unless the original misses it by as much.

        Raises DataError if the suite cannot be judged even for the original.
        """
        try:
            misses = self._misses(executor, version, unseen)
        except Unfit as fault:
            self._of_original(executor, unseen)
            raise Unfit(str(fault)) from None
        known = self._of_original(executor, unseen) if misses else {}
        for key, (gap, message) in misses.items():
            if key not in known or gap > known[key][0] + TOLERANCE:
                return message
        return None

    def _of_original(self, executor: SearchExecutor, unseen: Collection[str]) -> Misses:
        try:
            return self._misses(executor, ORIGINAL, unseen)
        except Unfit as fault:
            raise unhealthy_original(str(fault)) from None

    def _misses(self, executor: SearchExecutor, version: str, unseen: Collection[str]) -> Misses:
        """The gate's own judgement, with the baseline standing in for the cases not to be run."""
        loaded, recorded = self.loaded, self.baseline.runs if self.baseline else []
        closed = {case.id for case in self.among(unseen)}
        runnable = [case for case in loaded.cases if case.id not in closed]
        known = {id for id in closed if recorded and all(id in run.records for run in recorded)}
        if not runnable:
            return {}

        def run(number: int, asked: Sequence[Case] | None = None) -> Run:
            old = {id: recorded[number % len(recorded)].records[id] for id in known}
            due = runnable if asked is None else [case for case in asked if case.id not in closed]
            return Run(old | executor.run_version(version, loaded, due, number).records, "fresh")

        cases = [case for case in loaded.cases if case.id in known or case.id not in closed]
        terms = Terms(limits=loaded.limits, calibrated=freshness.calibration(loaded, self.baseline))
        judgement = judge(dataclasses.replace(loaded, cases=cases), [run(0)], terms, run)
        for finding in judgement.findings:
            if finding.verdict == "cannot_judge":
                raise Unfit(finding.message)
        assert judgement.evidence is not None
        checks = {(check.slice, check.metric): check for check, _ in judgement.evidence.checks}
        return {
            (found.slice, found.metric): (_gap(checks[found.slice, found.metric]), found.message)
            for found in judgement.findings
            if found.verdict == "regression" and found.slice and found.metric
        }


def _gap(missed: Check) -> float:
    return max([0.0, *(-margin for margin in missed.margins.values())])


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
        f"{suite.name}: no candidate was checked against its floors: {why}",
        f"Run `floorline gate {suite.name}` once the patch is applied.",
        suite=suite.name,
    )
