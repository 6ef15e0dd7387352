"""`--fail-fast`: the first run is made in parts, and ends once the gate is certain to fail."""

from collections.abc import Sequence
from functools import partial

from floorline.errors import counted
from floorline.gates.evidence import Evidence, Terms
from floorline.gates.judgement import Judgement, More, judge
from floorline.gates.must_not_break import must_not_break
from floorline.metrics.metric import amount
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL, TOLERANCE
from floorline.model.text import limit_figure
from floorline.project.suites import LoadedSuite

_FIRST_PART = 16
_SHARES_PASSED = ("accuracy", "pass_rate")


def red_early(
    loaded: LoadedSuite, terms: Terms, more: More, base: More | None = None
) -> Judgement | None:
    """The judgement of the cases so far, once it is red. `more` must keep what it has made."""
    suite, cases, past = loaded.suite, loaded.cases, terms.past
    if past is None or terms.obstacles or terms.doubts or not suite.gate:
        return None
    rules = (partial(_out_of_reach, loaded, terms), must_not_break)
    done = 0
    while (done := done + max(_FIRST_PART, suite.concurrency, done // 2)) < len(cases):
        part = loaded.narrowed(cases[:done], suite.allowance(len(cases)))
        earlier = terms.earlier.only({case.id for case in part.cases}) if terms.earlier else None
        own = Terms(
            earlier=earlier,
            quarantined=terms.quarantined,
            past=past,
            fail_fast=True,
            part_of=len(cases),
        )
        judgement = judge(part, [more(0, part.cases)], own, more, rules, base)
        if any(finding.verdict == "regression" for finding in judgement.findings):
            message = f"{suite.name}: stopped after {done:,} of {counted(len(cases), 'case')}"
            remedy = "Leave out --fail-fast to see all that changed."
            return judgement.plus([Finding.note("stopped-early", message, remedy)])
        if judgement.has_errors:
            break
    return None


def _out_of_reach(
    whole: LoadedSuite, terms: Terms, evidence: Evidence, _: Sequence[Finding]
) -> list[Finding]:
    """A floor on the share that passes, which is missed even if every call to come passes."""
    suite, sample = whole.suite, evidence.whole.sample
    if suite.against_base or suite.allowance(len(whole.cases)):
        return []
    runs = suite.confirm if whole.has_measured_floors else 1
    found = []
    for name in _SHARES_PASSED:
        limit = terms.limits.get((OVERALL, name))
        if limit is None or limit.floor is None or (limit.is_measured and suite.fail_on != "floor"):
            continue
        held = terms.calibrated.cases if limit.is_measured and terms.calibrated else whole.inputs
        tallies = zip(sample.ids, sample.runs[0], strict=True)
        lost = sum(1 - amount(tally, "passed") for id, tally in tallies if tally and id in held)
        if 1 - lost / (len(held) * runs) < limit.floor - TOLERANCE:
            found.append(
                Finding.worse(
                    "below-floor",
                    f"{suite.name}: {name} cannot reach the floor of {limit_figure(limit.floor)}: "
                    f"{lost:g} of the first {counted(len(sample.ids), 'case')} failed",
                    "Start with the failing cases: .floorline/report.json has each one's output.",
                    suite=suite.name,
                    slice=OVERALL,
                    metric=name,
                )
            )
    return found
