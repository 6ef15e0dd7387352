"""A report as a list of tests, for JUnit and pytest. A red report always has a red test.

Names are unique and contain no score, so that a service can follow one test across branches.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from floorline.model.findings import Finding
from floorline.model.report import Measurement, Report, SuiteReport
from floorline.reports import outline

HEALTH = "health"
REST = "other checks"
State = Literal["passed", "failure", "error", "skipped"]


@dataclass(frozen=True)
class Outcome:
    """`suite` is None for the one test of all that is neither a suite's health nor a limit."""

    suite: str | None
    name: str
    state: State
    lines: Sequence[str]


def limit_name(slice_name: str, metric: str) -> str:
    return f"{metric} in {slice_name}"


def outcomes(report: Report) -> list[Outcome]:
    errors: defaultdict[str | None, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        if finding.level == "error":
            errors[finding.suite].append(finding)
    rest = errors.pop(None, [])
    found: list[Outcome] = []
    for name in dict.fromkeys([*report.suites, *filter(None, errors), *report.skipped]):
        found += _suite(report, name, errors[name], rest)
    if report.exit_code and not any(finding.level == "error" for finding in report.findings):
        rest = [finding for finding in report.findings if finding.level == "warning"]
        return [*found, Outcome(None, REST, "error", _lines(rest) or [outline.headline(report)])]
    return [*found, Outcome(None, REST, _state(rest), _lines(rest))]


def _suite(
    report: Report, name: str, errors: list[Finding], rest: list[Finding]
) -> Iterator[Outcome]:
    """The suite's health, then its limits. Errors that belong to neither are added to `rest`."""
    suite = report.suites.get(name)
    limits = {
        (slice_name, metric): measurement
        for slice_name, metrics in (suite.metrics if suite else {}).items()
        for metric, measurement in metrics.items()
        if outline.is_limited(measurement)
    }
    own: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
    unhealthy: list[Finding] = []
    for finding in errors:
        key = (finding.slice or "", finding.metric or "")
        if key in limits and not limits[key].holds:
            own[key].append(finding)
        else:
            (unhealthy if finding.verdict == "cannot_judge" else rest).append(finding)
    if unhealthy:
        yield Outcome(name, HEALTH, "error", _lines(unhealthy))
    elif suite:
        yield Outcome(name, HEALTH, "passed", [outline.health(suite), outline.provenance(suite)])
    elif name in report.skipped:
        yield Outcome(name, HEALTH, "skipped", [report.skipped[name]])
    if suite:
        for key, measurement in limits.items():
            yield Outcome(name, limit_name(*key), *_limit(suite, measurement, own[key]))


def _limit(
    suite: SuiteReport, measurement: Measurement, errors: list[Finding]
) -> tuple[State, list[str]]:
    if errors:
        return _state(errors), _lines(errors)
    facts = f"{outline.value_text(measurement)}, limit {outline.limit_text(measurement)}"
    if change := outline.change_text(measurement):
        facts += f", baseline {outline.baseline_text(measurement)}, change {change}"
    if measurement.holds:
        return "passed", [facts]
    if suite.gated and suite.verdict == "cannot_judge":
        return "error", [f"not judged, because the suite cannot be judged: {facts}"]
    if suite.gated and measurement.holds is False:
        return "passed", [f"missed, within chance: {facts}"]
    return "skipped", [f"{'not judged' if suite.gated else 'not gated'}: {facts}"]


def _state(errors: Sequence[Finding]) -> State:
    if any(finding.verdict == "regression" for finding in errors):
        return "failure"
    return "error" if errors else "passed"


def _lines(findings: Sequence[Finding]) -> list[str]:
    return [line for finding in findings for line in finding.lines()]
