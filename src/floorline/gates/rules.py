"""The rules that judge quality. Each gives findings on healthy runs, or asks for more runs."""

from collections.abc import Callable, Sequence

from floorline.errors import counted
from floorline.gates import limits
from floorline.gates.against_base import against_base
from floorline.gates.asks import Ask, Inquiry, Revised
from floorline.gates.calibration import laid_over, sample_of, unchanged
from floorline.gates.evidence import Evidence
from floorline.gates.gains import gains
from floorline.gates.limits import Check
from floorline.gates.must_not_break import must_not_break
from floorline.gates.on_balance import on_balance
from floorline.model.findings import Finding
from floorline.model.text import figure, limit_figure
from floorline.project.baselines import fix_command

Ruling = Revised | list[Finding]
Rule = Callable[[Evidence, Sequence[Finding]], Ask | Ruling | Inquiry[Ruling]]
"""Given the evidence, and what the rules before it found."""


def own_limits(evidence: Evidence, _: Sequence[Finding]) -> Ask | list[Finding]:
    """The floors and ceilings in floors.toml. A missed measured floor is confirmed first."""
    suite, checks = evidence.loaded.suite, [check for check, _ in evidence.checks]
    if evidence.can_ask and limits.needs_repeat(checks, len(evidence.graded.runs), suite):
        return Ask()
    findings = []
    for check, sample in evidence.checks:
        if check.holds is None:
            findings.append(limits.undefined(suite.name, check))
        elif not check.holds:
            metric, health = evidence.loaded.metrics[check.metric], evidence.worst[0]
            findings.append(
                limits.missed(suite.name, check, sample, metric, health, evidence.casebook)
            )
    if any(check.turned_noisy for check in checks):
        findings.append(limits.turned_noisy(suite.name))
    return findings


def base_limits(evidence: Evidence, found: Sequence[Finding]) -> Ask | list[Finding]:
    """The base's cases must pass the base's limits, whatever was added, edited or calibrated."""
    base, loaded, whole = evidence.terms.base, evidence.loaded, evidence.whole
    if base is None:
        return []
    checks: list[tuple[Check, int]] = []
    if base.calibrated and base.measured:
        same = unchanged(base.calibrated, loaded)
        then = sample_of(base.calibrated, loaded, base.runs or whole.runs)
        sample = laid_over(whole.sample, then, same)
        scored = sum(map(any, zip(*sample.runs, strict=True)))
        checks += [(check, scored) for check in evidence.check(base.measured, sample, then)]
    if base.declared and (old := whole.only(base.ids)) is not whole:
        checks += [(check, len(old.cases)) for check in evidence.check(base.declared, old.sample)]
    said = {(finding.slice, finding.metric) for finding in found if finding.level == "error"}
    missed = [
        (check, count)
        for check, count in checks
        if check.holds is False
        and (count < len(whole.cases) or (check.slice, check.metric) not in said)
    ]
    runs = len(evidence.graded.runs)
    if evidence.can_ask and limits.needs_repeat([check for check, _ in missed], runs, loaded.suite):
        return Ask()
    known = {*base.ids, *(base.calibrated.cases if base.calibrated else ())}
    has_grown = any(case.id not in known for case in whole.cases)
    return [_below_base(loaded.suite.name, check, count, has_grown) for check, count in missed]


def _below_base(suite: str, check: Check, count: int, has_grown: bool) -> Finding:
    assert check.value is not None
    side, bound = check.nearest
    cause = "The added cases" if has_grown else "The cases that have no score"
    accept = "change the limit"
    if check.limit.is_measured:
        accept = f"run `floorline calibrate {suite} --lower`"
    return Finding.worse(
        side.missed_code,
        f"{suite}: on the {counted(count, 'case')} that the base had, {check.metric} in "
        f"{check.slice} is {figure(check.value, bound)}, "
        f"{side.past} the {side.name} of {limit_figure(bound, check.value)}",
        f"Fix the regression. If it is intended, {accept} and then `floorline waive`.",
        suite=suite,
        slice=check.slice,
        metric=check.metric,
        details=[f"{cause} {'lift' if side.sign > 0 else 'lower'} the mean and hide this."],
    )


def can_fail(evidence: Evidence, _: Sequence[Finding]) -> Ask | list[Finding]:
    """Refuses limits so low that a system that gets every case wrong would pass."""
    checks = [check for check, _ in evidence.checks]
    if not evidence.terms.limits or any(
        limits.can_trip(check, evidence.loaded.metrics[check.metric]) for check in checks
    ):
        return []
    if any((grade.score or 0.0) < 0 for grades in evidence.graded.grades for grade in grades):
        return []  # the scale goes below zero
    suite = evidence.loaded.suite.name
    return [
        Finding.unjudged(
            "gate-cannot-fail",
            f"{suite}: cannot be judged, a system that gets every case wrong would pass its limits",
            "Add cases or runs and calibrate again, or declare a floor above 0 in floors.toml.",
            suite=suite,
            details=[
                f"{check.metric} in {check.slice}: {check.nearest[1]}"
                for check in checks[:5]
                if check.margins
            ],
        )
    ]


def confirmed_recording(evidence: Evidence, found: Sequence[Finding]) -> Ask | list[Finding]:
    """A recording is replayed many times, so one that is near its floor needs several runs."""
    loaded, runs = evidence.loaded, len(evidence.graded.runs)
    suite = loaded.suite
    if not loaded.payer or not loaded.can_repeat or runs >= suite.confirm:
        return []
    near = [
        c for c, sample in evidence.checks if limits.is_near(c, sample, loaded.metrics[c.metric])
    ]
    if evidence.can_ask:
        return Ask() if near else []
    near = [check for check in near if check.limit.basis == "noise"]
    if not near or any(finding.level == "error" for finding in found):
        return []
    check, command = near[0], fix_command("record", loaded.project, suite)
    return [
        Finding.unjudged(
            "unconfirmed-recording",
            f"{suite.name}: {check.metric} in {check.slice} is {figure(check.value)}, close to its "
            f"limit, and the recording has {runs} of the {suite.confirm} runs that confirm it",
            f"Run `{command} --runs {suite.confirm - runs}` and commit what it writes.",
            suite=suite.name,
        )
    ]


RULES: Sequence[Rule] = (own_limits, base_limits, on_balance, against_base, must_not_break, gains)
