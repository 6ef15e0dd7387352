"""The events on which an eval runs."""

from collections.abc import Iterator

from floorline.auditing.harnesses.harness import Role
from floorline.auditing.rules.wording import note, warning
from floorline.auditing.survey import Survey, Use
from floorline.auditing.trace import MERGE_GROUP, PULL_REQUEST, TARGET, Why
from floorline.model.findings import Finding

_ADD_ONE = "Run it on `pull_request` (GitLab: `merge_request_event`), with no key."


def findings(survey: Survey) -> Iterator[Finding]:
    gated = {use.call.trail for use in survey.gates}
    elsewhere: dict[object, list[Use]] = {}
    for use in survey.having(Role.EVAL):
        if use.call.trail not in gated:
            elsewhere.setdefault(use.call.trail, []).append(use)
    for uses in elsewhere.values():
        yield _not_on_pull_requests(uses, is_extra=bool(gated))
    for use in survey.gates:
        if not use.run.is_gitlab:
            yield from _merge_queue(survey, use)


def _not_on_pull_requests(uses: list[Use], *, is_extra: bool) -> Finding:
    """Beside a gate on pull requests, a paid or nightly run is as it should be."""
    call, first = f"`{uses[0].call}`", uses[0]
    events = sorted({use.run.event for use in uses if use.call.may_run})
    barred = [
        d for u in uses if u.run.event == PULL_REQUEST for d in u.doubts if d.why is Why.NEVER
    ]
    where = f"runs only on {', '.join(events)}" if events else "never runs"
    if is_extra:
        return note("not-gated", first.step, f"{call} {where}, so it cannot stop a merge", "")
    if TARGET in events:
        return warning(
            "pull-request-target",
            first.run.place,
            f"{call} runs on pull_request_target, which tests the default branch, not the change",
            _ADD_ONE,
        )
    if barred and not first.run.is_gitlab:
        message = f"{call} is skipped on pull requests, which counts as passed: `{barred[0].text}`"
        return warning("green-when-skipped", barred[0].place, message, _ADD_ONE)
    place = first.step if first.run.is_gitlab else first.run.place
    if "schedule" in events and "push" not in events:
        return warning("schedule-only", place, f"{call} {where}, after the merge", _ADD_ONE)
    return warning("no-pull-request", place, f"{call} {where}, not on pull requests", _ADD_ONE)


def _merge_queue(survey: Survey, gate: Use) -> Iterator[Finding]:
    queued = [
        use
        for use in survey.having(Role.EVAL)
        if use.run.event == MERGE_GROUP and use.call.place == gate.call.place
    ]
    if not queued:
        yield warning(
            "no-merge-group",
            gate.run.place,
            "the workflow does not list merge_group, so a merge queue would never get its check",
            "Add `merge_group:` under `on`. It does nothing until a queue is turned on.",
        )
    elif not gate.doubts and not any(use.call.may_run for use in queued):
        doubt = next(doubt for doubt in queued[0].doubts if doubt.why is Why.NEVER)
        yield warning(
            "green-when-skipped",
            doubt.place,
            f"a merge queue skips `{gate.call}`, which counts as passed: `{doubt.text}`",
            "Let the condition hold on merge_group too.",
        )
