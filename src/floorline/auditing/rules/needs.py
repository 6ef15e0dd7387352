"""Jobs that wait for others. GitHub counts one that was skipped after a failure as passed."""

from collections.abc import Iterator

from floorline.auditing.rules.wording import warning
from floorline.auditing.survey import Survey, Use
from floorline.auditing.trace import Job, Run
from floorline.model.findings import Finding

_REMEDY = "Add `if: always()` and a step that fails unless every `needs.*.result` is success."


def findings(survey: Survey) -> Iterator[Finding]:
    unrequired: dict[Run, list[Use]] = {}
    for use in survey.checks:
        if need := survey.unguarded.get(use.job):
            yield _skipped(use.job, need, "or require that job too")
        if use.red and not survey.required(use.run, use.red):
            unrequired.setdefault(use.run, []).append(use)
    for run, uses in unrequired.items():
        for job in run.jobs:
            is_idle = all(call.action.endswith("/alls-green") for call in job.calls)
            if is_idle or survey.required(run, [job]):
                yield from _summary(job, uses)


def _before(job: Job, link: str) -> set[Job]:
    found: set[Job] = set()
    waiting = list(getattr(job, link))
    while waiting:
        if (earlier := waiting.pop()) not in found:
            found.add(earlier)
            waiting += getattr(earlier, link)
    return found


def _summary(job: Job, uses: list[Use]) -> Iterator[Finding]:
    """A job that follows a check and is required, or does no work, is there to speak for it."""
    needed, followed = _before(job, "needs"), _before(job, "follows")
    for use in (use for use in uses if job not in use.red):
        if use.job in needed:
            yield _skipped(job, use.job, "or require that job instead")
        elif use.job in followed:
            yield warning(
                "needs-unchecked",
                job.place,
                f"the job {job.name} runs after {use.job.name} fails, and passes all the same",
                "Add a step that fails unless every `needs.*.result` is success.",
            )


def _skipped(job: Job, need: Job, other_way: str) -> Finding:
    return warning(
        "needs-without-always",
        job.needs_place or job.place,
        f"the job {job.name} needs {need.name} and has no `if: always()`: when {need.name} fails "
        "it is skipped, which counts as passed",
        f"{_REMEDY[:-1]}, {other_way}.",
    )
