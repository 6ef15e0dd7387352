"""Whether enough of a run was scored to say anything about quality."""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter

from floorline.errors import DataError, counted, listed, suggest
from floorline.gates.graded import Graded
from floorline.metrics.metric import Metric
from floorline.model.cases import Record, Run
from floorline.model.findings import MOST_CASES, STOPPED, Finding
from floorline.model.floors import Limits
from floorline.model.grades import Grade
from floorline.model.report import Health
from floorline.model.suites import Suite
from floorline.model.targets import SuiteSpec
from floorline.project.slices import column_of
from floorline.project.suites import LoadedSuite

_REMEDIES = {
    "errored": "Fix what made the target fail, and run it again.",
    "unscored": 'Supply the missing outputs. To score them as wrong, set on_missing = "fail".',
    "unscorable": "Fix the gold or the grader, or `exclude` the rows that are not cases.",
}


def worst_run(graded: Graded, deferred: int) -> tuple[Health, Sequence[Grade]]:
    """The health and the grades of the run that scored the fewest cases."""
    healths = [
        Health(
            len(grades) + deferred, deferred=deferred, **Counter(map(attrgetter("state"), grades))
        )
        for grades in graded.grades
    ]
    return max(zip(healths, graded.grades, strict=True), key=lambda pair: pair[0].unjudged)


def health_findings(
    suite: Suite, graded: Graded, health: Health, grades: Sequence[Grade], allowance: int
) -> list[Finding]:
    """An error past the allowance, and within it a note, so that a gap is never silent."""
    if health.scored and not health.unjudged:
        return []
    pairs = zip(graded.cases, grades, strict=True)
    lost = [(case.id, grade) for case, grade in pairs if grade.state != "scored"]
    due = counted(health.cases - health.deferred, "case")
    gap = f"{len(lost):,} of {due} {'has' if len(lost) == 1 else 'have'} no score"
    details, ids = [str(health), *_causes(lost)], [case for case, _ in lost[:MOST_CASES]]
    if health.scored and health.unjudged <= allowance:
        message = f"{suite.name}: {gap}, which max_unjudged = {suite.max_unjudged} allows"
        return [
            Finding.note("cases-unjudged", message, suite=suite.name, details=details, cases=ids)
        ]
    if not lost:
        problem, remedy = "it has no case to score", "Add cases, or name a later --release."
    else:
        problem = f"{gap} and max_unjudged is {suite.max_unjudged}" if health.scored else gap
        remedy = _remedy(
            suite, graded, Counter(grade.state for _, grade in lost).most_common()[0][0]
        )
    message = f"{suite.name}: cannot be judged, {problem}"
    return [
        Finding.unjudged(
            "unhealthy-run",
            message,
            remedy,
            suite=suite.name,
            details=details,
            cases=ids,
            cause=STOPPED if _was_stopped(graded) else _only_error(lost),
        )
    ]


def missing_under_ceiling(
    suite: Suite, graded: Graded, limits: Limits, metrics: Mapping[str, Metric]
) -> list[Finding]:
    """`on_missing = "fail"` scores a missing output 0, which under a ceiling is the best score."""
    capped = {
        slice
        for (slice, name), limit in limits.items()
        if limit.ceiling is not None and name in metrics and not metrics[name].lower_is_better
    }
    if suite.on_missing != "fail" or not capped:
        return []
    ids = {graded.cases[at].id for slice in capped for at in graded.slices.get(slice, ())}
    missing = max((sorted(c for c in ids if _lacks_output(run, c)) for run in graded.runs), key=len)
    if len(missing) <= suite.allowance(len(graded.cases)):
        return []
    return [
        Finding.unjudged(
            "unhealthy-run",
            f"{suite.name}: cannot be judged, there is no output for "
            f"{counted(len(missing), 'case')}, and a score of 0 would pass the ceiling",
            'Supply the missing outputs. on_missing = "fail" works only with floors.',
            suite=suite.name,
            cases=missing[:MOST_CASES],
        )
    ]


def _lacks_output(run: Run, case: str) -> bool:
    records = run.records.get(case) or [Record()]
    return any(record.output is None and record.error is None for record in records)


def _causes(lost: list[tuple[str, Grade]]) -> list[str]:
    by_cause: dict[tuple[str, str], list[str]] = {}
    for case, grade in lost:
        by_cause.setdefault((grade.state, _why(grade)), []).append(case)
    commonest = sorted(by_cause.items(), key=lambda item: -len(item[1]))[:3]
    return [f"{len(ids)} {state}: {why} ({listed(ids, 3)})" for (state, why), ids in commonest]


def _why(grade: Grade) -> str:
    return grade.reason.partition("\n")[0][:200]


def _only_error(lost: list[tuple[str, Grade]]) -> str | None:
    """The target's error, if that one error is why each of these cases has no score."""
    errors = {_why(grade) if grade.state == "errored" else None for _, grade in lost}
    return errors.pop() if len(errors) == 1 else None


def _was_stopped(graded: Graded) -> bool:
    return any(finding.verdict for run in graded.runs for finding in run.findings)


def _remedy(suite: Suite, graded: Graded, state: str) -> str:
    if _was_stopped(graded):
        return "The run was stopped: fix the other error of this suite first."
    if state == "errored" and suite.lane == "live" and graded.runs[0].source != "baseline":
        return "Fix the cause, then add --resume to the same command to run only these cases."
    if state == "unscored" and isinstance(suite.target, SuiteSpec):
        return (
            f"The outputs come from {suite.target.suite}: check that it has these cases, and "
            "that it neither excludes nor defers them."
        )
    return _REMEDIES[state]


def check_columns(loaded: LoadedSuite, graded: Graded) -> None:
    """Refuse a slice column that no row has, which would silently get no floor."""
    for column in loaded.suite.slices:
        is_used = any(column_of(name) == column for name in graded.slices)
        if not is_used and not any(column in case.fields for case in loaded.gold.cases):
            raise DataError(
                "unknown-slice",
                f'no case has a field "{column}" to slice by',
                remedy=suggest(column, loaded.gold.cases[0].fields),
            )
