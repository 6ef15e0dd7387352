"""From two sides to the report of their comparison."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from floorline.errors import DataError, counted, listed
from floorline.judging import compare as judging
from floorline.judging.grading import Graded
from floorline.model.comparison import ChangedCase, Comparison
from floorline.model.figures import figure
from floorline.model.findings import Finding
from floorline.model.floors import OVERALL
from floorline.model.report import Report
from floorline.pipeline.assessing import Outcome
from floorline.pipeline.loading import Loaded, own_metrics
from floorline.pipeline.sides import Side, assess_side, suite_of
from floorline.pipeline.supply import Supply

_EXAMPLES = 20


def compare_sides(supply: Supply, a: Side, b: Side, *, strict: bool) -> Report:
    """Nothing is compared unless both sides are healthy."""
    suites = suite_of(a, b), suite_of(b, a)
    loaded = supply.loaded(suites[0])
    _refuse_other_grading(loaded, supply.loaded(suites[1]))
    first_run, outcomes = 1, {}
    for letter, side, suite in zip("AB", (a, b), suites, strict=True):
        try:
            outcome = assess_side(supply, side, suite, first_run)
        except DataError as error:
            outcome = Outcome([Finding.from_error(error, suite.name)])
        first_run += len(outcome.graded.runs) if outcome.graded else 0
        name = f"{letter} ({side.label})"
        outcomes[name] = _as_side(outcome, name, suite.name)
        if outcome.report is not None and side.runs:
            outcome.report.spend = supply.spend(suite)
    findings = [finding for outcome in outcomes.values() for finding in outcome.findings]
    reports = {name: outcome.report for name, outcome in outcomes.items() if outcome.report}
    graded = [o.graded for o in outcomes.values() if o.graded and not o.has_errors]
    if len(graded) < 2:
        return Report.of("compare", findings, reports)
    old, new = _aligned(*graded)
    metrics = {name: loaded.metrics[name] for name in own_metrics(loaded.suite, loaded.grader)}
    compared = judging.compare(old.sample, new.sample, metrics)
    findings += judging.findings(compared, suites[1].name)
    report = Report.of("compare", findings, reports, strict=strict, summary=_summary(compared))
    report.paired, report.deltas = compared.paired, compared.deltas
    examples = [
        *_examples("broken", compared.broken, old, new),
        *_examples("fixed", compared.fixed, old, new),
    ]
    report.comparison = Comparison(a.label, b.label, compared.fixed, compared.broken, examples)
    return report


def _refuse_other_grading(a: Loaded, b: Loaded) -> None:
    if a is b:
        return
    gold = {case.id: a.grader.gold(case) for case in a.cases}
    other = [c.id for c in b.cases if c.id in gold and gold[c.id] != b.grader.gold(c)]
    if other or a.grader_fingerprint != b.grader_fingerprint:
        what = f"gold ({listed(other)})" if other else "grader"
        raise DataError(
            "graded-differently",
            f"{a.suite.name} and {b.suite.name} differ in their {what}",
            remedy="Compare suites or arms that share their cases and their grader.",
        )


def _as_side(outcome: Outcome, name: str, suite: str) -> Outcome:
    """Findings name the side. A healthy side's report is cut down to its health and its totals."""
    outcome.findings = [
        msgspec.structs.replace(
            finding, suite=name, message=f"{name}: {finding.message.removeprefix(f'{suite}: ')}"
        )
        for finding in outcome.findings
    ]
    if (report := outcome.report) is not None:
        report.metrics, report.confusion = {OVERALL: report.metrics[OVERALL]}, {}
        report.cases = [case for case in report.cases if case.state != "scored"]
        report.cases_left_out = max(0, report.health.unjudged - len(report.cases))
    return outcome


def _aligned(a: Graded, b: Graded) -> tuple[Graded, Graded]:
    """Both on the cases that both have. Cases are sorted by id, so their places then agree."""
    shared = {case.id for case in a.cases} & {case.id for case in b.cases}
    return a.only(shared), b.only(shared)


def _summary(compared: judging.Compared) -> str | None:
    overall = compared.deltas.get(OVERALL, {})
    tested = [(name, delta) for name, delta in overall.items() if delta.p_adjusted is not None]
    if not tested:
        return None
    name, delta = tested[0]
    outcomes = {d.outcome for row in compared.deltas.values() for d in row.values()}
    verdict = f"B is {delta.outcome} beyond chance" if delta.outcome else "That is within chance"
    if "worse" in outcomes and delta.outcome != "worse":
        verdict += ", but B is worse in a slice or on another metric"
    changes = f"{len(compared.fixed):,} fixed, {len(compared.broken):,} broken"
    if (delta.up, delta.down) != (len(compared.fixed), len(compared.broken)):
        changes = f"{delta.up:,} rose, {delta.down:,} fell"
    return (
        f"On {counted(compared.paired, 'paired case')}, {name} goes from "
        f"{figure(delta.a, delta.b)} to {figure(delta.b, delta.a)}: {changes}, "
        f"p {judging.p_figure(delta.p or 0.0)}. {verdict}."
    )


def _examples(
    change: Literal["fixed", "broken"], ids: Sequence[str], a: Graded, b: Graded
) -> Iterator[ChangedCase]:
    wanted = set(ids[:_EXAMPLES])
    for at, case in enumerate(a.cases):
        if case.id in wanted:
            yield ChangedCase(case.id, change, case.expected, _output(a, at), _output(b, at))


def _output(graded: Graded, at: int) -> object:
    runs = (run.records.get(graded.cases[at].id) for run in graded.runs)
    return next((trials[0].output for trials in runs if trials and not trials[0].error), None)
