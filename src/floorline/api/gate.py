"""`gate`: fail when quality is below a floor, or the gate itself was weakened."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from floorline.errors import DataError
from floorline.gates.judgement import Outcome
from floorline.gates.ratchet import ratchet
from floorline.gates.report import attend, conclude, planned, reported
from floorline.gates.suite import as_information, gate_suite, unmatched_floors
from floorline.model.findings import Finding
from floorline.model.report import Report
from floorline.model.suites import Suite
from floorline.project.config import StrPath, find_config, load_project
from floorline.project.selection import Selection, select
from floorline.runs.job import RunFlags
from floorline.runs.plan import Supply, opened


def gate(
    *suites: str,
    config: StrPath | None = None,
    base: str | None = None,
    tiers: Sequence[str] = (),
    from_: StrPath | Sequence[StrPath] = (),
    strict: bool = False,
    dry_run: bool = False,
    **flags: Unpack[RunFlags],
) -> Report:
    """Judge the named suites, or all of the unit tier, and the gate itself against `base`."""

    def work() -> Report:
        project = load_project(config)
        with opened(project, flags, from_, dry_run=dry_run) as supply:
            selection = _selection(supply, suites, tiers)
            supply.offered.check_one_system(project, selection.suites)
            if dry_run:
                return _planned(supply, selection)
            outcomes = _gate_all(supply, selection.suites)
            findings, waivers = ratchet(supply, base, outcomes)
        findings += unmatched_floors(supply)
        report = conclude("gate", supply, selection, outcomes, findings, strict=strict)
        report.waivers = waivers
        return report

    return reported("gate", find_config(config).parent, work)


def _selection(supply: Supply, suites: Sequence[str], tiers: Sequence[str]) -> Selection:
    """A saved run names its suite, whatever its tier. One that nothing would use is refused."""
    selection = select(supply.project, suites, tiers, supply.tier)
    saved = dict.fromkeys(run.suite for run in supply.offered.saved)
    if not suites:
        for name in saved.keys() & selection.skipped.keys():
            del selection.skipped[name]
        return Selection(
            [s for s in supply.project.suites.values() if s.name not in selection.skipped],
            selection.skipped,
        )
    if saved and not any(supply.offering(suite) for suite in selection.suites):
        raise DataError(
            "foreign-run",
            f"--from holds runs of {', '.join(saved)}, and none of {', '.join(suites)}",
            remedy="Name the suite that the runs were saved from.",
        )
    return selection


def _gate_all(supply: Supply, suites: Sequence[Suite]) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}

    def gated(name: str) -> Outcome:
        if name not in outcomes:
            outcomes[name] = attend(
                supply, supply.project.suites[name], partial(gate_suite, supply)
            )
        return outcomes[name]

    for suite in suites:
        outcome = gated(suite.name)
        if "validated_by" in suite.grader.options:
            from floorline.gates.validation import validate_judges

            objections = validate_judges(
                supply.project, [suite.name], lambda n: (gated(n).report, gated(n).findings)
            )
            if objections:
                outcome.withhold_verdict(objections)
    return {
        suite.name: outcomes[suite.name] if suite.gate else as_information(outcomes[suite.name])
        for suite in suites
    }


def _planned(supply: Supply, selection: Selection) -> Report:
    """A dry run judges nothing, so a gate must not end it in exit 0."""

    def count(suite: Suite) -> Outcome:
        if not supply.given(suite) and (supply.options.live or not supply.payer(suite)):
            supply.run(suite)
        return Outcome([])

    outcomes = {suite.name: attend(supply, suite, count) for suite in selection.suites}
    nothing = Finding.unjudged(
        "nothing-to-check",
        "a dry run judges nothing",
        "Run it without --dry-run.",
        details=["A missed measured floor is run again, `confirm` times in all."],
    )
    return planned("gate", supply, selection, outcomes, [nothing])
