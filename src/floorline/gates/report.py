"""From each suite's judgement to a command's report."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import msgspec

from floorline.errors import DataError, counted
from floorline.files import LAST_REPORT, reaching, read_or_none, scratch, write_whole
from floorline.gates.agreement import agreement, agreement_note
from floorline.gates.arms import check_arms, expected_failures_marked, grids_of
from floorline.gates.judgement import Judgement
from floorline.graders.registry import declared
from floorline.model.cases import Spend
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import OVERALL
from floorline.model.grades import Tier
from floorline.model.report import Grid, Report, SuiteReport, Tiers, Verdict, verdict_of
from floorline.model.suites import Project, Suite
from floorline.project.collector import rarely
from floorline.project.config import load_project
from floorline.project.held_out import check_prompts, count_use
from floorline.project.input_warnings import unrebuildable, unseeded
from floorline.project.redaction import redaction_of
from floorline.project.selection import Selection
from floorline.project.suites import LoadedProject, LoadedSuite
from floorline.runs.executor import CallCounter, Executor
from floorline.runs.job import RunOptions
from floorline.runs.plan import PlannedRun


def attend(
    suites: LoadedProject, suite: Suite, work: Callable[[LoadedSuite], Judgement]
) -> Judgement:
    """Do one suite's work. A DataError makes that suite unjudged, and the others go on."""
    root = suites.project.root
    try:
        with reaching(root):
            judgement = work(checked_suite(suites.load(suite)))
    except DataError as error:
        judgement = Judgement([Finding.from_error(error, suite.name)])
    findings = [
        finding if finding.suite else msgspec.structs.replace(finding, suite=suite.name)
        for finding in (
            *judgement.findings,
            *unrebuildable(suites.project, suite),
            *unseeded(suite),
        )
    ]
    return replace(judgement, findings=findings)


def checked_suite(loaded: LoadedSuite) -> LoadedSuite:
    """Raises DataError for what would spoil a run: a prompt that leaks the answer, or a missing
    dependency.
    """
    check_scenarios(loaded)
    _ = loaded.fingerprint
    return loaded


def check_scenarios(loaded: LoadedSuite) -> None:
    """Raises DataError for a prompt or an arm that the cases rule out. It needs no target."""
    project, suite = loaded.project, loaded.suite
    arms = [s.arm for s in project.suites.values() if s.arm and s.family == suite.family]
    check_prompts(project, suite, loaded.cases, loaded.gold)
    for file, cases in loaded.gold.by_file(loaded.cases):
        check_arms(cases, arms, file)


def announce_look(loaded: LoadedSuite, command: str, saved: Path | None = None) -> list[Finding]:
    """Count the use of a held-out suite, before it runs: a run that crashes still counts."""
    held = next((link.suite for link in loaded.chain if link.suite.held_out), None)
    return [] if held is None else [count_use(loaded.project, held, command, saved)]


def counted_findings(suite: Suite, judgement: Judgement) -> Sequence[Finding]:
    """A suite with `gate = false` is reported, and nothing in it affects the verdict."""
    return judgement.findings if suite.gate else [f.as_note() for f in judgement.findings]


def suite_report(
    judgement: Judgement,
    *,
    verdict: Verdict | None = None,
    spend: Spend | None = None,
    rerun: str | None = None,
    grids: Sequence[Grid] = (),
) -> SuiteReport:
    """For a judgement that has evidence. By default the verdict follows from its own findings."""
    evidence = judgement.evidence
    assert evidence is not None
    loaded, suite, graded = evidence.loaded, evidence.loaded.suite, evidence.graded
    cases = evidence.casebook.results(len(graded.cases) if loaded.project.in_memory else MOST_CASES)
    for grid in grids:
        if suite.arm and grid.suite == suite.family:
            cases = expected_failures_marked(cases, grid, suite.arm)
    return SuiteReport(
        verdict=verdict or verdict_of(judgement.findings, judged=bool(evidence.terms.limits)),
        source=graded.runs[0].source,
        runs=len(graded.runs),
        tier=loaded.grader.tier,
        lane=suite.lane,
        gated=suite.gate,
        health=evidence.worst[0],
        excluded=len(loaded.gold.excluded),
        added=len(evidence.added),
        metrics=judgement.metrics,
        confusion=loaded.grader.confusion(evidence.core.sample.totals(0, OVERALL)),
        plots=loaded.grader.plots(evidence.core.sample.totals(0, OVERALL)),
        spend=spend,
        rerun=rerun,
        cases=cases,
        changes=evidence.changes,
        catches=judgement.catches,
        cases_left_out=len(graded.cases) - len(cases),
        agreement=agreement(loaded, graded),
    )


def conclude(
    command: str,
    project: Project,
    executor: Executor,
    selection: Selection,
    judgements: Mapping[str, Judgement],
    findings: Sequence[Finding] = (),
    *,
    strict: bool = False,
) -> Report:
    """The report of a command over suites. Only `gate` judges limits."""
    judged = command == "gate"
    grids, degradations = grids_of(project, judgements, judged=judged)
    counted_by = {
        name: counted_findings(project.suites[name], each) if judged else each.findings
        for name, each in judgements.items()
    }
    found = [*(finding for own in counted_by.values() for finding in own), *degradations, *findings]
    if not any(project.suites[name].gate or not judged for name in judgements):
        found.append(nothing_to_check(selection))
    suites = {}
    for name, judgement in judgements.items():
        suite = project.suites[name]
        own = [*counted_by[name], *(finding for finding in found if finding.suite == name)]
        if judgement.evidence:
            suites[name] = suite_report(
                judgement,
                verdict=verdict_of(own, judged=judged and suite.gate, strict=strict),
                spend=executor.spend(suite),
                rerun=_rerun(project, suite),
                grids=grids,
            )
    found += [agreement_note(name, s.agreement) for name, s in suites.items() if s.agreement]
    ran = {suite.tier for suite in suites.values() if suite.gated or not judged}
    known = selection.tiers | {name: suite.tier for name, suite in suites.items()}
    report = msgspec.structs.replace(
        Report.of(command, found, suites, judged=judged, strict=strict),
        tiers=tiers_of(ran, _project_tiers(project, known)),
        skipped=selection.skipped,
        grids=grids,
    )
    is_whole = len(suites) == len(judgements) and not any(s.health.errored for s in suites.values())
    if is_whole and executor.options.journals and report.verdict != "cannot_judge":
        from floorline.runs.journal import forget

        forget(executor.options)  # with a verdict, there is nothing left to resume
    return report


def _rerun(project: Project, suite: Suite) -> str | None:
    if suite.held_out:
        return None
    live = ["--live"] if project.payer(suite) else []
    config = project.config.name
    named = [] if config == "floorline.toml" else ["--config", config]
    return shlex.join(["floorline", "run", suite.name, *named, *live, "--case"])


def dry_run_report(
    command: str,
    suites: LoadedProject,
    options: RunOptions,
    selection: Selection,
    plan: Callable[[LoadedSuite], Iterable[PlannedRun]],
    more: Sequence[Finding] = (),
) -> Report:
    """The plans, counted and not carried out."""
    from floorline.runs.conversation import is_open_ended

    bounded: set[str] = set()
    with CallCounter(options) as counter:

        def count(loaded: LoadedSuite) -> Judgement:
            source = loaded.chain[-1]
            if options.resume:  # what the journal has is not looked up
                bounded.update(link.suite.name for link in loaded.chain)
            if any(is_open_ended(case, source.suite) for case in source.cases):
                bounded.add(source.suite.name)
            for planned in plan(loaded):
                counter.run(planned)
            return Judgement([])

        findings = [f for suite in selection.suites for f in attend(suites, suite, count).findings]
    counts = {suite.name: 0 for suite in selection.suites} | counter.calls
    findings += more if selection.suites else [*more, nothing_to_check(selection)]

    def said(*names: str) -> str:
        calls = counted(sum(counts[name] for name in names), "call")
        return f"at most {calls}" if any(counts[n] for n in bounded & {*names}) else calls

    findings += [
        Finding.note("dry-run", f"{name}: {said(name)}, before any retry", suite=name)
        for name in counts
    ]
    summary = f"A dry run: {said(*counts)} would be made."
    report = Report.of(command, findings, judged=False, summary=summary)
    return msgspec.structs.replace(report, calls=counts, skipped=selection.skipped)


def tiers_of(ran: set[Tier], present: Iterable[Tier] = ()) -> Tiers:
    """A tier is `not_run` only if it is `present`: some suite of the project is in it."""
    tiers: tuple[Tier, ...] = get_args(Tier)
    rest = set(present) - ran
    return Tiers([t for t in tiers if t in ran], [t for t in tiers if t in rest])


def _project_tiers(project: Project, known: Mapping[str, Tier]) -> Iterator[Tier]:
    """No grader is loaded for this, so a custom one whose tier is not `known` counts as unit."""
    for name, suite in project.suites.items():
        tiers = (declared(spec.name).tier for spec in suite.grader.each().values())
        yield known.get(name) or max(tiers, key=get_args(Tier).index)


def nothing_to_check(selection: Selection) -> Finding:
    return Finding.unjudged(
        "nothing-to-check",
        "no suite was checked",
        "Name a suite or a tier, or add a gated suite to floorline.toml.",
        details=[f"{name}: {reason}" for name, reason in selection.skipped.items()],
    )


def concealed_report(report: Report, project: Project) -> Report:
    """The report, with every suite's `redact` applied."""
    try:
        redaction = redaction_of(project, project.suites.values())
        if not redaction:
            return report
        redaction.value(report)  # so that it knows the whole of whatever a message cut short
        return redaction.value(report)
    except DataError as error:  # the user's function failed, so nothing else may be shown
        return Report.of(report.command, [Finding.from_error(error)])


def reported(
    command: str, root: Path, work: Callable[[], Report], config: Path | None = None
) -> Report:
    """The command's report, also when bad data stopped it, kept for `floorline report`.

    The previous report is deleted first, so that a command that crashes leaves no old verdict to be
    shown.
    """
    last = root / LAST_REPORT
    try:
        last.unlink()
    except OSError:
        with contextlib.suppress(OSError):  # in a read-only folder, the file may still be emptied
            os.truncate(last, 0)
    try:
        with reaching(root), rarely():
            report = work()
    except DataError as error:
        report = Report.of(command, [Finding.from_error(error)])
    if config is not None and b"redact" in (read_or_none(config) or b"").replace(b"\0", b""):
        report = concealed_report(report, load_project(config))
    with contextlib.suppress(OSError, DataError):  # a read-only checkout still gets its verdict
        scratch(root)
        write_whole({root / LAST_REPORT: report.to_json().encode()}, root)
    return report
