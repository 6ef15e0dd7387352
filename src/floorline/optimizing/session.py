"""One search from start to end: its copies, its journal, its proposer and its report."""

import contextlib
import dataclasses
from dataclasses import dataclass

import msgspec

from floorline.errors import DataError, listed
from floorline.model.findings import Finding
from floorline.model.remote import ModelSpec
from floorline.model.report import Report
from floorline.model.search import Search
from floorline.optimizing import outcome
from floorline.optimizing.evaluating import Evaluator
from floorline.optimizing.journal import Retried, opened_journal
from floorline.optimizing.lab import ProjectLab
from floorline.optimizing.loop import run_search
from floorline.optimizing.plan import Plan
from floorline.optimizing.proposers.base import Proposer
from floorline.optimizing.proposers.command import CommandProposer
from floorline.optimizing.purse import Purse
from floorline.optimizing.stage import Stage, temporary
from floorline.pipeline.supply import Supply
from floorline.project.digests import digest
from floorline.project.files import shown
from floorline.running.endings import interruptible
from floorline.running.job import Job
from floorline.running.live.permission import require_live
from floorline.running.live.secrets import Redactor


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`proposer` is a command or a model, and `timeout` the seconds it has for one answer."""

    proposer: str | list[str] | ModelSpec
    gepa: bool
    timeout: float
    max_calls: int | None
    max_cost: float | None
    apply: bool


def search_with(supply: Supply, plan: Plan, settings: Settings) -> Report:
    job, root = _proposers_job(supply, plan, settings), supply.project.root
    hidden = [*plan.parts["selection"], *plan.parts["final"]]
    with contextlib.ExitStack() as stack:
        stack.enter_context(interruptible())
        stage = Stage(plan.scope, stack.enter_context(temporary(supply.project)), hidden)
        identity, resume = _identity(supply, plan, settings, stage), supply.options.resume
        journal = stack.enter_context(
            opened_journal(root, plan.suite.name, identity, resume=resume)
        )
        purse = Purse(journal, settings.max_calls, settings.max_cost, plan.reserve)
        evaluator = Evaluator(supply, stage, journal, purse)
        stack.callback(evaluator.rest)
        proposer = _proposer(settings, job, stage, purse, evaluator)
        models = [settings.proposer] if isinstance(settings.proposer, ModelSpec) else []
        redactor = Redactor(job, *models)
        lab = ProjectLab(supply, plan, stage.original, purse, evaluator, proposer, redactor)
        return _report(lab, stage, apply=settings.apply)


def _report(lab: ProjectLab, stage: Stage, *, apply: bool) -> Report:
    plan, journal, project = lab.plan, lab.purse.journal, lab.supply.project
    search = Search(
        suite=plan.suite.name,
        metric=plan.rule.metric.name,
        parts={part: len(cases) for part, cases in plan.parts.items() if part != "screen"},
        threshold=plan.rule.threshold,
    )
    improved, findings, wrote = False, [], [journal.readable]
    try:
        improved = run_search(lab, plan.rule, search)
        outcome.require_a_verdict(search)
        if improved:
            wrote.append(outcome.write_patch(lab, search))
            wrote += outcome.apply(lab, stage, search) if apply else []
            findings.append(outcome.next_step(lab, search))
    except DataError as error:
        findings.append(Finding.from_error(error, plan.suite.name))
        if error.code == "unhealthy-run":
            journal.add(Retried())
    search.spend = lab.purse.spent()
    journal.publish(search)
    report = Report.of("optimize", [*findings, *plan.findings, *journal.findings], judged=False)
    report.summary = outcome.summary(search, improved, is_whole=not report.exit_code)
    report.improved, report.search = improved, search
    report.wrote = [shown(path, project.root) for path in wrote]
    return report


def _proposers_job(supply: Supply, plan: Plan, settings: Settings) -> Job:
    """Raises DataError, before anything is spent, for a model that cannot be asked."""
    job = supply.job(plan.suite)
    if not isinstance(settings.proposer, ModelSpec):
        return job
    from floorline.optimizing.proposers.gepa import require_gepa
    from floorline.running.live.chat import Chat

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
    from floorline.optimizing.proposers.gepa import GepaProposer
    from floorline.optimizing.proposers.model import Asker, ModelProposer, texts_of

    texts_of(stage.original)
    ask = Asker(settings.proposer, job, purse, before=evaluator.rest)
    return GepaProposer(ask) if settings.gepa else ModelProposer(ask, stage.scope)


def _identity(supply: Supply, plan: Plan, settings: Settings, stage: Stage) -> str:
    """What a resumed search must share with the broken one. Budgets may differ."""
    proposer = settings.proposer
    return digest(
        [
            stage.identity(),
            [supply.fingerprint(suite) for suite in (plan.suite, plan.final_suite)],
            {part: [case.id for case in cases] for part, cases in plan.parts.items()},
            [plan.final_suite.name, plan.scope.editable, plan.rule.metric.name, plan.rule.rounds],
            [proposer.model if isinstance(proposer, ModelSpec) else proposer, settings.gepa],
        ]
    )
