"""What an eval is held to, and the half-steps that are not evals at all."""

from collections.abc import Iterator

from floorline.auditing.harnesses.harness import Floors, Role
from floorline.auditing.rules.wording import note, warning
from floorline.auditing.survey import Survey, Use
from floorline.auditing.trace import PULL_REQUEST
from floorline.errors import listed
from floorline.model.findings import Finding

CALIBRATE = "Measure floors from repeated runs with `floorline calibrate`, and gate on those."


def findings(survey: Survey) -> Iterator[Finding]:
    gates = survey.gates
    best = max((use.harness.floors for use in gates), default=None)
    for use in gates:
        if best is not Floors.MEASURED and use.harness.floors is best:
            yield _unmeasured(use)
    yield from _left_out([use for use in gates if use.harness.floors is Floors.MEASURED])
    if not gates:
        yield from map(
            _half_step, survey.having(Role.GOLD_TEST, Role.GRADER_TEST, event=PULL_REQUEST)
        )


def _unmeasured(use: Use) -> Finding:
    call, why = f"`{use.call}`", use.harness.note
    if use.harness.floors is Floors.DECLARED:
        message = f"{call} is held to declared floors, not measured ones: {why}"
        return warning("declared-floors", use.step, message, CALIBRATE)
    if use.harness.floors is Floors.NONE:
        return warning(
            "no-score-gate", use.step, f"{call} cannot fail on a score: {why}", CALIBRATE
        )
    message = f"cannot tell whether {call} fails on a score: {why}"
    return warning("unknown-verdict", use.step, message, CALIBRATE)


def _left_out(gates: list[Use]) -> Iterator[Finding]:
    """The suites of a project that none of its gates holds to a measured floor."""
    for project in dict.fromkeys(use.harness.project for use in gates):
        first, *others = (use for use in gates if use.harness.project == project)
        if left := [
            s for s in first.harness.ungated if all(s in u.harness.ungated for u in others)
        ]:
            message = f"no pull request holds these suites to a measured floor: {listed(left, 10)}"
            yield note("not-gated", first.step, message, "")


def _half_step(use: Use) -> Finding:
    what = use.harness.evidence[0].file if use.harness.evidence else f"`{use.call}`"
    remedy = "Run the system over the gold set on every pull request, and score it."
    if use.harness.role is Role.GOLD_TEST:
        message = f"{what} tests only the gold set's shape: a half-step, since no system is scored"
        return warning("gold-shape-only", use.step, message, remedy)
    message = f"{what} tests only the grader's code: a half-step, since no system is scored"
    return warning("grader-test-only", use.step, message, remedy)
