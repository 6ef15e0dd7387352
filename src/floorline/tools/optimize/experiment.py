"""The steps of the search loop, carried out in a real project."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from floorline.errors import DataError
from floorline.gates.graded import Graded, grade_run
from floorline.gates.health import health_findings, worst_run
from floorline.gates.report import announce_look
from floorline.model.cases import Run
from floorline.model.floors import OVERALL
from floorline.model.tool_results import Candidate, Search
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.runs.job import RunOptions
from floorline.runs.secrets import Redactor
from floorline.tools.optimize.budget import SearchBudget
from floorline.tools.optimize.edits import Files, patch, version_of
from floorline.tools.optimize.executor import SearchExecutor, unhealthy_original
from floorline.tools.optimize.guards import unchecked
from floorline.tools.optimize.loop import ORIGINAL, Proposal, Unfit
from floorline.tools.optimize.parts import Part, question
from floorline.tools.optimize.plan import Plan
from floorline.tools.optimize.proposers.base import (
    Example,
    Feedback,
    Proposer,
    Refused,
    Task,
    attempts,
    examples,
)
from floorline.tools.optimize.rule import Scores
from floorline.tools.optimize.steps import LeftOut, Looked, Proposed

_LONGEST_DIFF = 200_000


@dataclass
class ProjectExperiment:
    """Proposes and runs versions in scratch copies of the project.

    `original` are the editable files as the search found them.
    """

    loader: LoadedProject
    options: RunOptions
    plan: Plan
    original: Files
    budget: SearchBudget
    executor: SearchExecutor
    proposer: Proposer
    redactor: Redactor

    def files(self, version: str) -> Files:
        return {**self.original, **self.executor.versions[version]}

    def propose(self, round: int, best: str, history: Sequence[Candidate]) -> Proposal:
        steps, self.budget.round = self.budget.steps, round
        if round not in steps.proposals:
            self.budget.require({self.plan.suite.name: 1})
            task = self._task(round, best, history)
            self.executor.rest()
            steps.add(self._proposed(round, best, task))
        step = steps.proposals[round]
        version = "" if step.fate else self._registered(step.edits)
        return Proposal(version, step.diff, step.fate, step.reason)

    def scores(self, version: str, part: Part, runs: int) -> Scores:
        graded = self._healthy(version, part, runs)
        loaded = self._loaded(part)
        failing = msgspec.structs.replace(loaded.suite, on_missing="fail", trials=1)
        lost = grade_run(replace(loaded, suite=failing), graded.cases, Run({}, "fresh"))
        return Scores(graded.sample, [each.tally for each in lost])

    def breach(self, version: str) -> str | None:
        unseen = set() if self.budget.is_final else set(map(question, self.plan.parts["final"]))
        steps = self.budget.steps
        for guard in self.plan.guards:
            suite = guard.loaded.suite
            if steps.leaves_out(suite.name, self.budget.round):
                continue
            try:
                if broken := guard.breach(self.executor, version, unseen):
                    return broken
            except DataError as error:
                if guard.is_certain or error.code == "budget-spent":
                    raise
                steps.add(LeftOut(self.budget.round, unchecked(suite, str(error))))
        return None

    def open_final(self) -> None:
        steps = self.budget.steps
        self.executor.rest()
        if steps.looked is None:
            counted = announce_look(self.loader.load(self.plan.final_suite), "optimize")
            steps.add(Looked(self.budget.stopped, counted))
        self.budget.is_final, self.budget.round = True, 0

    def note(self, search: Search) -> None:
        last = search.candidates[-1]
        last.spend, search.spend = self.budget.spent(last.round), self.budget.spent()
        self.budget.steps.publish(search)
        if log := self.options.log:
            log(f"round {last.round} of {self.plan.rule.rounds}: {last.fate}: {last.reason}")

    def _loaded(self, part: Part) -> LoadedSuite:
        return self.loader.load(self.plan.final_suite if part == "final" else self.plan.suite)

    def _healthy(self, version: str, part: Part, runs: int) -> Graded:
        loaded = self._loaded(part)
        suite = loaded.suite
        graded = self.executor.graded(version, loaded, self.plan.parts[part], runs)
        allowance = suite.allowance(len(loaded.cases))
        for found in health_findings(suite, graded, *worst_run(graded, 0), allowance):
            if found.level == "error":
                problem = f"in the {part} part, {found.message.partition('cannot be judged, ')[2]}"
                if version == ORIGINAL:
                    raise unhealthy_original(problem, found.details)
                raise Unfit("; ".join([problem, *found.details[1:2]]))
        return graded

    def _task(self, round: int, best: str, history: Sequence[Candidate]) -> Task:
        plan, metric = self.plan, self.plan.rule.metric
        graded = self._healthy(best, "feedback", 1)
        results = zip(self._examples(graded), graded.grades[0], strict=True)
        feedback = Feedback(
            suite=plan.suite.name,
            metric=metric.name,
            better="lower" if metric.lower_is_better else "higher",
            round=round,
            rounds=plan.rule.rounds,
            edit=list(map(plan.scope.shown, plan.scope.editable)),
            score=graded.sample.values(OVERALL, metric)[0],
            cases=len(graded.cases),
            failures=[example for example, grade in results if not grade.ok],
            history=attempts(history),
        )
        edits, ids = self.executor.versions[best], list(graded.sample.ids)
        return Task(feedback, edits, self.files(best), ids, partial(self._attempt, best))

    def _attempt(self, best: str, changes: Files, ids: Collection[str]) -> list[Example]:
        cases = [case for case in self.plan.parts["feedback"] if case.id in ids]
        version = self._registered(self._edits(best, changes))
        return self._examples(self.executor.graded(version, self._loaded("feedback"), cases, 1))

    def _examples(self, graded: Graded) -> list[Example]:
        """A proposer might copy what it is shown into a file."""
        return self._loaded("feedback").redaction.value(examples(graded))

    def _proposed(self, round: int, best: str, task: Task) -> Proposed:
        step = Proposed(round)
        try:
            changes = self.proposer(task)
        except Refused as refusal:
            changes, step.fate, step.reason = refusal.changes, refusal.fate, str(refusal)
        diff = patch(task.files, {**task.files, **changes}).decode(errors="replace")
        added = "\n".join(line for line in diff.split("\n") if line.startswith("+"))
        if self.redactor.value(added) != added:
            step.fate, step.reason = "out-of-bounds", "it wrote a key into a file"
        step.edits = {} if step.fate else dict(self._edits(best, changes))
        step.diff = self.redactor.value(diff)[:_LONGEST_DIFF]
        return step

    def _edits(self, best: str, changes: Files) -> Files:
        files = {**self.files(best), **changes}
        return {name: file for name, file in files.items() if file != self.original.get(name)}

    def _registered(self, edits: Files) -> str:
        version = version_of(edits)
        self.executor.versions[version] = edits
        return version
