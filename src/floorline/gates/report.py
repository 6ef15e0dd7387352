"""What every command does around one suite's work, and with the report at the end."""

import contextlib
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import get_args

import msgspec

from floorline.errors import DataError, counted
from floorline.files import LAST_REPORT, reaching, scratch, write_whole
from floorline.gates.judgement import Outcome
from floorline.gates.scenarios import check_scenarios, grids_of, mark_expected_failures
from floorline.model.findings import Finding
from floorline.model.grades import Tier
from floorline.model.report import Report, Tiers, verdict_of
from floorline.model.suites import Suite
from floorline.project.input_warnings import unrebuildable
from floorline.project.selection import Selection
from floorline.runs.plan import Supply


def attend(supply: Supply, suite: Suite, work: Callable[[Suite], Outcome]) -> Outcome:
    """Do one suite's work. Bad data costs that suite its verdict, and the others nothing."""
    try:
        with reaching(supply.project.root):
            check_scenarios(supply.loaded(suite))
            supply.fingerprint(suite)
            outcome = work(suite)
    except DataError as error:
        outcome = Outcome([Finding.from_error(error, suite.name)])
    outcome.findings = [
        finding if finding.suite else msgspec.structs.replace(finding, suite=suite.name)
        for finding in (*outcome.findings, *unrebuildable(suite, supply.project.root))
    ]
    if outcome.report is not None:
        outcome.report.spend = supply.spend(suite)
        outcome.report.rerun = _rerun(supply, suite)
    return outcome


def _rerun(supply: Supply, suite: Suite) -> str | None:
    if suite.held_out:
        return None
    live = ["--live"] if supply.payer(suite) else []
    config = supply.project.config.name
    named = [] if config == "floorline.toml" else ["--config", config]
    return shlex.join(["floorline", "run", suite.name, *named, *live, "--case"])


def conclude(
    command: str,
    supply: Supply,
    selection: Selection,
    outcomes: Mapping[str, Outcome],
    findings: Sequence[Finding] = (),
    *,
    strict: bool = False,
) -> Report:
    """The report of a command over suites. Only `gate` judges limits."""
    judged = command == "gate"
    suites = {name: outcome.report for name, outcome in outcomes.items() if outcome.report}
    grids, degradations = grids_of(supply, outcomes, judged=judged)
    for grid in grids:
        mark_expected_failures(grid, suites)
    found = [
        *(f for outcome in outcomes.values() for f in outcome.findings),
        *degradations,
        *findings,
    ]
    if not any(supply.project.suites[name].gate or not judged for name in outcomes):
        found.append(nothing_to_check(selection))
    report = Report.of(command, found, suites, judged=judged, strict=strict)
    for name, suite in suites.items():
        own = [*outcomes[name].findings, *(finding for finding in found if finding.suite == name)]
        suite.verdict = verdict_of(own, judged=judged and suite.gated, strict=strict)
    report.tiers = tiers_of({s.tier for s in suites.values() if s.gated or not judged})
    report.skipped, report.grids = selection.skipped, grids
    if all(outcome.report and not outcome.report.health.errored for outcome in outcomes.values()):
        _forget_journals(supply, report)
    return report


def tiers_of(ran: set[Tier]) -> Tiers:
    tiers: tuple[Tier, ...] = get_args(Tier)
    return Tiers([t for t in tiers if t in ran], [t for t in tiers if t not in ran])


def _forget_journals(supply: Supply, report: Report) -> None:
    """Once a command has its verdict, there is nothing of it left to resume."""
    if supply.options.journals and report.verdict != "cannot_judge":
        from floorline.runs.journal import forget

        forget(supply.options)


def nothing_to_check(selection: Selection) -> Finding:
    return Finding.unjudged(
        "nothing-to-check",
        "no suite was checked",
        "Name a suite or a tier, or add a gated suite to floorline.toml.",
        details=[f"{name}: {reason}" for name, reason in selection.skipped.items()],
    )


def planned(
    command: str,
    supply: Supply,
    selection: Selection,
    outcomes: Mapping[str, Outcome],
    more: Sequence[Finding] = (),
) -> Report:
    """The report of a dry run."""
    counts = dict.fromkeys(outcomes, 0) | (supply.planned or {})
    findings = [*(f for outcome in outcomes.values() for f in outcome.findings), *more]
    findings += [] if outcomes else [nothing_to_check(selection)]
    notes = [
        Finding.note("dry-run", f"{name}: {counted(calls, 'call')}, before any retry", suite=name)
        for name, calls in counts.items()
    ]
    summary = f"A dry run: {counted(sum(counts.values()), 'call')} would be made."
    report = Report.of(command, [*findings, *notes], judged=False, summary=summary)
    report.calls, report.skipped = counts, selection.skipped
    return report


def reported(command: str, root: Path, work: Callable[[], Report]) -> Report:
    """The command's report, also when bad data stopped it, kept for `floorline report`.

    The last one goes first, so that a command that crashes leaves no old verdict to be shown.
    """
    with contextlib.suppress(OSError):
        (root / LAST_REPORT).unlink()
    try:
        with reaching(root):
            report = work()
    except DataError as error:
        report = Report.of(command, [Finding.from_error(error)])
    with contextlib.suppress(OSError, DataError):  # a read-only checkout still gets its verdict
        scratch(root)
        write_whole({root / LAST_REPORT: report.to_json().encode()}, root)
    return report
