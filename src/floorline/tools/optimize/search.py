"""One search from start to end: its copies, its journal, its proposer and its report."""

import contextlib
import dataclasses
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, counted, listed
from floorline.files import shown, write_whole, writing
from floorline.gates.graded import Graded
from floorline.gates.health import health_findings, worst_run
from floorline.gates.report import announce_look
from floorline.graders.base import apply
from floorline.model.cases import Record
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.report import Report
from floorline.model.targets import ModelSpec
from floorline.model.text import figure
from floorline.model.tool_results import Candidate, Gain, Search
from floorline.project.baselines import fix_command
from floorline.project.suites import LoadedProject
from floorline.runs.checkout import scratch_copy
from floorline.runs.executor import job_of
from floorline.runs.job import Job, RunOptions
from floorline.runs.permission import require_live
from floorline.runs.process import interruptible
from floorline.runs.secrets import Redactor
from floorline.tools.optimize.edits import Files, patch, set_executable, version_of
from floorline.tools.optimize.evaluation import Evaluator, unchecked, unhealthy_original
from floorline.tools.optimize.journal import (
    LeftOut,
    Looked,
    Proposed,
    Purse,
    Retried,
    opened_journal,
    spent_out,
)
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
from floorline.tools.optimize.proposers.command import CommandProposer
from floorline.tools.optimize.rule import (
    ORIGINAL,
    Part,
    Proposal,
    Scores,
    Unfit,
    question,
    run_search,
)
from floorline.tools.optimize.stage import Stage

# The loop's lab, in a real project.

_LONGEST_DIFF = 200_000


@dataclass
class ProjectLab:
    """`original` are the editable files as the search found them."""

    loader: LoadedProject
    options: RunOptions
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
        grader = self.loader.load(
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
            counted = announce_look(self.loader.load(self.plan.final_suite), "optimize")
            journal.add(Looked(self.purse.stopped, counted))
        self.purse.is_final, self.purse.round = True, 0

    def note(self, search: Search) -> None:
        last = search.candidates[-1]
        last.spend, search.spend = self.purse.spent(last.round), self.purse.spent()
        self.purse.journal.publish(search)
        if log := self.options.log:
            log(f"round {last.round} of {self.plan.rule.rounds}: {last.fate}: {last.reason}")

    def _healthy(self, version: str, part: Part, runs: int) -> Graded:
        suite = self.plan.final_suite if part == "final" else self.plan.suite
        graded = self.evaluator.graded(version, suite, self.plan.parts[part], runs)
        allowance = suite.allowance(len(self.loader.load(suite).cases))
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


# What comes of a search: a patch, a sentence, and the next thing to do.


def require_a_verdict(search: Search) -> None:
    """A search that got to try nothing has not shown that there is nothing to gain."""
    fates = {candidate.fate for candidate in search.candidates}
    if fates <= {"unfinished"}:
        raise spent_out(f"no candidate was judged: {search.stopped}")
    if fates <= {"proposer-failed", "unfinished"}:
        raise DataError(
            "proposer-failed",
            f"no candidate was judged: {search.candidates[0].reason}",
            remedy="Mend the proposer, and start again. A command runs in a copy of the "
            "project that lacks the gold and what git ignores.",
        )


def write_patch(lab: ProjectLab, search: Search) -> Path:
    assert search.winner is not None
    content = patch(lab.original, lab.files(search.winner.version))
    write_whole({lab.purse.journal.patch: content}, lab.loader.project.root)
    search.patch = lab.redactor.value(content.decode(errors="replace"))
    return lab.purse.journal.patch


def apply_patch(lab: ProjectLab, stage: Stage, search: Search) -> list[Path]:
    """Write the winner's files into the checkout, unless someone has edited them since."""
    assert search.winner is not None
    scope = stage.scope
    stage.check_untouched(scope.editable)
    edits = {scope.top / n: f for n, f in lab.evaluator.versions[search.winner.version].items()}
    write_whole({path: file.content for path, file in edits.items() if file}, scope.root)
    for path, file in edits.items():
        with writing(path, scope.root):
            if file is None:
                path.unlink()
            else:
                set_executable(path, file.executable)
    search.applied = True
    return sorted(edits)


def next_step(lab: ProjectLab, search: Search) -> Finding:
    project, suite = lab.loader.project, lab.plan.suite
    record, calibrate = (
        fix_command(command, project, suite) for command in ("record", "calibrate")
    )
    then = (
        f"record a new baseline with `{record}`, and recalibrate with `{calibrate}` so that the "
        "floors hold the gain."
    )
    live = [g.loaded.suite for g in lab.plan.guards[1:] if lab.loader.project.payer(g.loaded.suite)]
    details = [
        f"{each.name} goes stale too: `{fix_command('record', project, each)}`" for each in live
    ]
    if search.applied:
        message = f"{suite.name}: the patch was applied"
        return Finding.note(
            "patch-applied", message, f"Now {then}", suite=suite.name, details=details
        )
    file = shown(lab.purse.journal.patch, project.root)
    return Finding.note(
        "patch-ready",
        f"{suite.name}: the checkout is unchanged, and the gain is in a patch",
        f"Read it and run `git apply {shlex.quote(file)}`, or add --resume --apply. Then {then}",
        suite=suite.name,
        file=file,
        details=details,
    )


def summary(search: Search, improved: bool, *, is_whole: bool) -> str:
    tried = counted(len(search.candidates), "candidate")
    if improved and search.final:
        return f"Improved: {_change(search.metric, search.final)}."
    if not is_whole:
        return f"The search stopped without a result, after {tried}."
    if search.winner is None:
        return f"No reliable improvement: {tried} tried, and none kept."
    best = f"No reliable improvement: round {search.winner.round} won on the selection cases, but"
    if search.objection or search.final is None:
        return f"{best} failed once the final part was run: {search.objection}."
    return f"{best} {_change(search.metric, search.final)}."


def _change(metric: str, gain: Gain) -> str:
    moved = f"{metric} went from {figure(gain.before)} to {figure(gain.after)}"
    interval = "" if gain.low is None else f" (95% interval {gain.low:+.3f} to {gain.high:+.3f})"
    return f"on {counted(gain.n, 'final case')} {moved}, a gain of {gain.gain:+.3f}{interval}"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`proposer` is a command or a model, and `timeout` the seconds it has for one answer."""

    proposer: str | list[str] | ModelSpec
    gepa: bool
    timeout: float
    max_calls: int | None
    max_cost: float | None
    apply: bool


def search_with(
    loader: LoadedProject, options: RunOptions, plan: Plan, settings: Settings
) -> Report:
    job, root = _proposers_job(loader, options, plan, settings), loader.project.root
    hidden = [*plan.parts["selection"], *plan.parts["final"]]
    with contextlib.ExitStack() as stack:
        stack.enter_context(interruptible())
        copy = scratch_copy(loader.project, without=plan.scope.gold, top=plan.scope.top)
        stage = Stage(plan.scope, stack.enter_context(copy), hidden)
        identity, resume = _identity(loader, plan, settings, stage), options.resume
        journal = stack.enter_context(
            opened_journal(root, plan.suite.name, identity, resume=resume)
        )
        purse = Purse(journal, settings.max_calls, settings.max_cost, plan.reserve)
        evaluator = Evaluator(loader, options, stage, journal, purse)
        stack.callback(evaluator.rest)
        proposer = _proposer(settings, job, stage, purse, evaluator)
        models = [settings.proposer] if isinstance(settings.proposer, ModelSpec) else []
        redactor = Redactor(job, *models)
        lab = ProjectLab(
            loader, options, plan, stage.original, purse, evaluator, proposer, redactor
        )
        return _report(lab, stage, apply=settings.apply)


def _report(lab: ProjectLab, stage: Stage, *, apply: bool) -> Report:
    plan, journal, project = lab.plan, lab.purse.journal, lab.loader.project
    search = Search(
        suite=plan.suite.name,
        metric=plan.rule.metric.name,
        parts={part: len(cases) for part, cases in plan.parts.items() if part != "screen"},
        threshold=plan.rule.threshold,
    )
    improved, findings, wrote = False, [], [journal.readable]
    try:
        improved = run_search(lab, plan.rule, search)
        require_a_verdict(search)
        if improved:
            wrote.append(write_patch(lab, search))
            wrote += apply_patch(lab, stage, search) if apply else []
            findings.append(next_step(lab, search))
    except DataError as error:
        findings.append(Finding.from_error(error, plan.suite.name))
        if error.code == "unhealthy-run":
            journal.add(Retried())
    search.spend = lab.purse.spent()
    journal.publish(search)
    report = Report.of("optimize", [*findings, *plan.findings, *journal.findings], judged=False)
    report.summary = summary(search, improved, is_whole=not report.exit_code)
    report.improved, report.search = improved, search
    report.wrote = [shown(path, project.root) for path in wrote]
    return report


def _proposers_job(
    loader: LoadedProject, options: RunOptions, plan: Plan, settings: Settings
) -> Job:
    """Raises DataError, before anything is spent, for a model that cannot be asked."""
    job = job_of(loader.load(plan.suite), options)
    if not isinstance(settings.proposer, ModelSpec):
        return job
    from floorline.runs.providers.chat import Chat
    from floorline.tools.optimize.proposers.gepa import require_gepa

    suite = msgspec.structs.replace(plan.suite, lane="live", timeout=settings.timeout)
    job = dataclasses.replace(job, suite=suite)
    if not job.options.live:
        raise DataError(
            "needs-live",
            "--model costs money, and --live was not given",
            remedy="Add --live, and limit the search with --max-cost or --max-calls.",
        )
    require_live(job)
    if settings.gepa:
        require_gepa()
    Chat(settings.proposer, job).close()
    return job


def _proposer(
    settings: Settings, job: Job, stage: Stage, purse: Purse, evaluator: Evaluator
) -> Proposer:
    if not isinstance(settings.proposer, ModelSpec):
        if stage.telltales and job.options.log:
            files = listed(map(stage.scope.shown, stage.telltales))
            job.options.log(f"floorline: kept from the proposer, for quoting hidden cases: {files}")
        return CommandProposer(settings.proposer, settings.timeout, stage, job)
    from floorline.tools.optimize.proposers.gepa import GepaProposer
    from floorline.tools.optimize.proposers.model import Asker, ModelProposer, texts_of

    texts_of(stage.original)
    ask = Asker(settings.proposer, job, purse, before=evaluator.rest)
    return GepaProposer(ask) if settings.gepa else ModelProposer(ask, stage.scope)


def _identity(loader: LoadedProject, plan: Plan, settings: Settings, stage: Stage) -> str:
    """What a resumed search must share with the broken one. Budgets may differ."""
    proposer = settings.proposer
    return digest(
        [
            stage.identity(),
            [loader.load(suite).fingerprint for suite in (plan.suite, plan.final_suite)],
            {part: [case.id for case in cases] for part, cases in plan.parts.items()},
            [plan.final_suite.name, plan.scope.editable, plan.rule.metric.name, plan.rule.rounds],
            [proposer.model if isinstance(proposer, ModelSpec) else proposer, settings.gepa],
        ]
    )
