"""The rules that judge quality. Each gives findings on healthy runs, or asks for more runs."""

import math
from collections.abc import Sequence

from floorline.errors import counted
from floorline.gates import limits
from floorline.gates.against_base import against_base
from floorline.gates.asks import Ask, Rule
from floorline.gates.calibration import laid_over, sample_of, unchanged
from floorline.gates.evidence import Evidence
from floorline.gates.gains import gains
from floorline.gates.graded import Key, share_out
from floorline.gates.limits import Check
from floorline.gates.must_not_break import must_not_break
from floorline.gates.on_balance import on_balance
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.text import figure, limit_figure
from floorline.project.baselines import fix_command
from floorline.stats.balance import cases_caught, is_unbounded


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


def can_fail(evidence: Evidence, found: Sequence[Finding]) -> Ask | list[Finding]:
    """Refuses a gate that a system that gets every case wrong would pass."""
    checks, metrics = [check for check, _ in evidence.checks], evidence.loaded.metrics
    tripping = [check for check in checks if limits.can_trip(check, metrics[check.metric])]
    if tripping or not evidence.terms.limits:
        return _too_few_cases(evidence, tripping, found)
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


def _too_few_cases(
    evidence: Evidence, tripping: Sequence[Check], found: Sequence[Finding]
) -> list[Finding]:
    """`fail_on = "worse"` and `against_base` are red only once enough cases are lost."""
    suite, terms, metrics = evidence.loaded.suite, evidence.terms, evidence.loaded.metrics
    is_guarded = suite.must_not_break and all(f.code != "no-steady-cases" for f in found)
    is_exact = any(suite.fail_on == "floor" or not check.limit.is_measured for check in tripping)
    if is_guarded or is_exact or not suite.gate or any(f.level == "error" for f in found):
        return []
    shares = share_out(suite.false_alarm, [k for k, v in terms.limits.items() if v.is_measured])
    chances = {(c.slice, c.metric): shares[c.slice, c.metric] for c in tripping}
    if suite.against_base and terms.past and terms.past.commit and not terms.past.failure:
        quality = (name for name, metric in metrics.items() if not metric.usage)
        chances |= {(OVERALL, name): suite.false_alarm / 2 for name in quality}
    needs = [(_losable(evidence, key), cases_caught(p, 0.0, 0.0)) for key, p in chances.items()]
    if not needs or any(has >= least for has, least in needs):
        return []
    has, least = max(needs)
    exact = 'set `fail_on` back to "floor"' if tripping else "calibrate floors"
    return [
        Finding.unjudged(
            "gate-cannot-fail",
            f"{suite.name}: cannot be judged, it has {counted(int(has), 'case')} to lose, and a "
            f"significant drop needs {least}",
            f"Add cases, set `must_not_break = true`, or {exact}.",
            suite=suite.name,
        )
    ]


def _losable(evidence: Evidence, key: Key) -> float:
    """The cases that score something, before or now. One case can move an unbounded metric."""
    metric, whole = evidence.loaded.metrics[key[1]], evidence.whole
    if is_unbounded(metric):
        return math.inf
    before = evidence.before(whole)
    runs = [*whole.sample.runs, *(before.sample.runs if before else ())]
    is_share = metric.is_mean and not metric.lower_is_better
    scoring = {t for t in set().union(*runs) if t and (not is_share or metric.value(dict(t)))}
    return sum(any(run[at] in scoring for run in runs) for at in whole.slices.get(key[0], ()))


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
