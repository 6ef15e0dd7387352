"""One search from start to end: its copies, its step log, its proposer and its report."""

import contextlib
import dataclasses
from dataclasses import dataclass

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, listed
from floorline.files import shown
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.targets import ModelSpec
from floorline.model.tool_results import Search
from floorline.project.suites import LoadedProject
from floorline.runs.checkout import scratch_copy
from floorline.runs.executor import job_of
from floorline.runs.job import Job, RunOptions
from floorline.runs.permission import require_live
from floorline.runs.process import interruptible
from floorline.runs.secrets import Redactor
from floorline.tools.optimize.budget import SearchBudget
from floorline.tools.optimize.copies import SearchCopies
from floorline.tools.optimize.executor import SearchExecutor
from floorline.tools.optimize.experiment import ProjectExperiment
from floorline.tools.optimize.loop import run_search
from floorline.tools.optimize.plan import Plan
from floorline.tools.optimize.proposers.base import Proposer
from floorline.tools.optimize.proposers.command import CommandProposer
from floorline.tools.optimize.results import (
    apply_patch,
    next_step,
    require_a_verdict,
    summary,
    write_patch,
)
from floorline.tools.optimize.steps import Retried, open_step_log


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
        copies = SearchCopies(plan.scope, stack.enter_context(copy), hidden)
        identity, resume = _identity(loader, plan, settings, copies), options.resume
        steps = stack.enter_context(open_step_log(root, plan.suite.name, identity, resume=resume))
        budget = SearchBudget(steps, settings.max_calls, settings.max_cost, plan.reserve)
        executor = stack.enter_context(SearchExecutor(options, copies, budget))
        proposer = _proposer(settings, job, copies, budget, executor)
        models = [settings.proposer] if isinstance(settings.proposer, ModelSpec) else []
        redactor = Redactor(job, *models)
        experiment = ProjectExperiment(
            loader, options, plan, copies.original, budget, executor, proposer, redactor
        )
        return _report(experiment, copies, apply=settings.apply)


def _report(experiment: ProjectExperiment, copies: SearchCopies, *, apply: bool) -> Report:
    plan, steps, project = experiment.plan, experiment.budget.steps, experiment.loader.project
    search = Search(
        suite=plan.suite.name,
        metric=plan.rule.metric.name,
        parts={part: len(cases) for part, cases in plan.parts.items() if part != "screen"},
        threshold=plan.rule.threshold,
    )
    improved, findings, wrote = False, [], [steps.readable]
    try:
        improved = run_search(experiment, plan.rule, search)
        require_a_verdict(search)
        if improved:
            wrote.append(write_patch(experiment, search))
            wrote += apply_patch(experiment, copies, search) if apply else []
            findings.append(next_step(experiment, search))
    except DataError as error:
        findings.append(Finding.from_error(error, plan.suite.name))
        if error.code == "unhealthy-run":
            steps.add(Retried())
    search.spend = experiment.budget.spent()
    steps.publish(search)
    report = Report.of("optimize", [*findings, *plan.findings, *steps.findings], judged=False)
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
    settings: Settings,
    job: Job,
    copies: SearchCopies,
    budget: SearchBudget,
    executor: SearchExecutor,
) -> Proposer:
    if not isinstance(settings.proposer, ModelSpec):
        if copies.leaking_files and job.options.log:
            files = listed(map(copies.scope.shown, copies.leaking_files))
            job.options.log(
                f"floorline: hidden from the proposer, because they quote hidden cases: {files}"
            )
        return CommandProposer(settings.proposer, settings.timeout, copies, job)
    from floorline.tools.optimize.proposers.gepa import GepaProposer
    from floorline.tools.optimize.proposers.model import Asker, ModelProposer, texts_of

    texts_of(copies.original)
    ask = Asker(settings.proposer, job, budget, before=executor.rest)
    return GepaProposer(ask) if settings.gepa else ModelProposer(ask, copies.scope)


def _identity(loader: LoadedProject, plan: Plan, settings: Settings, copies: SearchCopies) -> str:
    """What a resumed search must share with the interrupted one. Budgets may differ."""
    proposer = settings.proposer
    return digest(
        [
            copies.identity(),
            [loader.load(suite).fingerprint for suite in (plan.suite, plan.final_suite)],
            {part: [case.id for case in cases] for part, cases in plan.parts.items()},
            [plan.final_suite.name, plan.scope.editable, plan.rule.metric.name, plan.rule.rounds],
            [proposer.model if isinstance(proposer, ModelSpec) else proposer, settings.gepa],
        ]
    )
