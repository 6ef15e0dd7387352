"""The loop's lab, in a real project."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from floorline.errors import DataError
from floorline.graders.applying import apply
from floorline.judging.grading import Graded
from floorline.judging.health import health_findings, worst_run
from floorline.model.cases import Record
from floorline.model.floors import OVERALL
from floorline.model.search import Candidate, Search
from floorline.optimizing.edits import Files, patch, version_of
from floorline.optimizing.evaluating import Evaluator, unhealthy_original
from floorline.optimizing.feedback import Example, Feedback, attempts, examples
from floorline.optimizing.guards import unchecked
from floorline.optimizing.journal import LeftOut, Looked, Proposed
from floorline.optimizing.loop import ORIGINAL, Proposal, Unfit
from floorline.optimizing.plan import Plan
from floorline.optimizing.proposers.base import Proposer, Refused, Task
from floorline.optimizing.purse import Purse
from floorline.optimizing.rule import Scores
from floorline.optimizing.split import Part, question
from floorline.pipeline.scenarios import announce_look
from floorline.pipeline.supply import Supply
from floorline.running.live.secrets import Redactor

_LONGEST_DIFF = 200_000


@dataclass
class ProjectLab:
    """`original` are the editable files as the search found them."""

    supply: Supply
    plan: Plan
    original: Files
    purse: Purse
    evaluator: Evaluator
    proposer: Proposer
    redactor: Redactor

    def files(self, version: str) -> Files:
        return {**self.original, **self.evaluator.versions[version]}

    def propose(self, round: int, best: str, history: Sequence[Candidate]) -> Proposal:
        journal, self.purse.round = self.purse.journal, round
        if round not in journal.proposals:
            self.purse.afford({self.plan.suite.name: 1})
            task = self._task(round, best, history)
            self.evaluator.rest()
            journal.add(self._proposed(round, best, task))
        step = journal.proposals[round]
        version = "" if step.fate else self._registered(step.edits)
        return Proposal(version, step.diff, step.fate, step.reason)

    def scores(self, version: str, part: Part, runs: int) -> Scores:
        graded = self._healthy(version, part, runs)
        grader = self.supply.loaded(
            self.plan.final_suite if part == "final" else self.plan.suite
        ).grader
        losses = [apply(grader, case, Record(), fail_missing=True).tally for case in graded.cases]
        return Scores(graded.sample, losses)

    def breach(self, version: str) -> str | None:
        unseen = set() if self.purse.is_final else set(map(question, self.plan.parts["final"]))
        journal = self.purse.journal
        for guard in self.plan.guards:
            suite = guard.loaded.suite
            if journal.leaves_out(suite.name, self.purse.round):
                continue
            try:
                if broken := guard.breach(self.evaluator, version, unseen):
                    return broken
            except DataError as error:
                if guard.is_certain or error.code == "budget-spent":
                    raise
                journal.add(LeftOut(self.purse.round, unchecked(suite, str(error))))
        return None

    def open_final(self) -> None:
        journal = self.purse.journal
        self.evaluator.rest()
        if journal.looked is None:
            counted = announce_look(self.supply, self.plan.final_suite, "optimize")
            journal.add(Looked(self.purse.stopped, counted))
        self.purse.is_final, self.purse.round = True, 0

    def note(self, search: Search) -> None:
        last = search.candidates[-1]
        last.spend, search.spend = self.purse.spent(last.round), self.purse.spent()
        self.purse.journal.publish(search)
        if log := self.supply.options.log:
            log(f"round {last.round} of {self.plan.rule.rounds}: {last.fate}: {last.reason}")

    def _healthy(self, version: str, part: Part, runs: int) -> Graded:
        suite = self.plan.final_suite if part == "final" else self.plan.suite
        graded = self.evaluator.graded(version, suite, self.plan.parts[part], runs)
        allowance = suite.allowance(len(self.supply.loaded(suite).cases))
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
        results = zip(examples(graded), graded.grades[0], strict=True)
        feedback = Feedback(
            suite=plan.suite.name,
            metric=metric.name,
            better="lower" if metric.usage else "higher",
            round=round,
            rounds=plan.rule.rounds,
            edit=list(map(plan.scope.shown, plan.scope.editable)),
            score=graded.sample.values(OVERALL, metric)[0],
            cases=len(graded.cases),
            failures=[example for example, grade in results if not grade.ok],
            history=attempts(history),
        )
        edits, ids = self.evaluator.versions[best], list(graded.sample.ids)
        return Task(feedback, edits, self.files(best), ids, partial(self._attempt, best))

    def _attempt(self, best: str, changes: Files, ids: Collection[str]) -> list[Example]:
        cases = [case for case in self.plan.parts["feedback"] if case.id in ids]
        version = self._registered(self._edits(best, changes))
        return examples(self.evaluator.graded(version, self.plan.suite, cases, 1))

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
        self.evaluator.versions[version] = edits
        return version
