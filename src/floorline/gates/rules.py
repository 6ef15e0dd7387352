"""The rules that judge quality. Each looks at healthy evidence, and rules or asks for more."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from floorline.errors import counted
from floorline.gates import limits
from floorline.gates.evidence import Evidence
from floorline.gates.graded import as_calibrated
from floorline.model.findings import Finding
from floorline.model.floors import Limit
from floorline.model.text import figure, limit_figure


@dataclass(frozen=True)
class Ask:
    """One more run: of the cases with these ids, or with None of all."""

    cases: Collection[str] | None = None


Rule = Callable[[Evidence, Sequence[Finding]], Ask | list[Finding]]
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
    """A new calibration, or a floor declared in place of a measured one, must hide no regression
    behind easy new cases, or behind hard ones that now crash."""
    base, loaded = evidence.terms.base, evidence.loaded
    if base is None or any(finding.level == "error" for finding in found):
        return []
    graded, suite = evidence.graded.only(base.calibrated.cases), loaded.suite
    has_grown = len(graded.cases) < len(evidence.graded.cases)
    held = {
        key: min(limit, new, key=_height)
        for key, limit in base.limits.items()
        if (new := evidence.terms.limits.get(key))
        and new.floor is not None
        and (has_grown or _height(new) >= _height(limit))
    }
    before = as_calibrated(base.calibrated, graded)
    checks = limits.check_limits(held, loaded.metrics, graded.sample, before, suite, final=True)
    cause = "The added cases lift" if has_grown else "The cases that have no score lift"
    return [
        Finding.worse(
            "below-floor",
            f"{suite.name}: on the {counted(len(graded.cases), 'case')} that the base had, "
            f"{check.metric} in {check.slice} is {figure(check.value, check.floor)}, below the "
            f"floor of {limit_figure(check.floor, check.value)}",
            f"{cause} the mean and hide this. Mend the regression first.",
            suite=suite.name,
            slice=check.slice,
            metric=check.metric,
        )
        for check in checks
        if check.holds is False and check.floor is not None
    ]


def _height(limit: Limit) -> float:
    return limit.floor or 0.0


RULES: Sequence[Rule] = (own_limits, base_limits)
