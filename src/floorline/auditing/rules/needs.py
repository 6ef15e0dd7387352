"""Jobs that wait for others. GitHub counts one that was skipped after a failure as passed."""

from collections.abc import Iterator

from floorline.auditing.rules.wording import warning
from floorline.auditing.survey import Survey, Use, turned_red
from floorline.auditing.trace import Fault, Job, Run
from floorline.model.findings import Finding

_REMEDY = "Add `if: always()` and a step that fails unless every `needs.*.result` is success."


def findings(survey: Survey) -> Iterator[Finding]:
    for use in survey.checks:
        for need in unguarded(survey, use):
            yield _skipped(use.job, need, "or require that job too")
        if use.red and not survey.required(use.run, use.red):
            yield from _summaries(survey, use)


def unguarded(survey: Survey, use: Use) -> list[Job]:
    """The jobs whose failure skips the check and yet lets the merge through."""
    return [need for need in _before(use.job, "needs") if not _blocks(survey, use.run, need)]


def _before(job: Job, link: str) -> list[Job]:
    found: dict[Job, None] = {}
    waiting = list(getattr(job, link))
    while waiting:
        if (earlier := waiting.pop(0)) not in found:
            found[earlier] = None
            waiting += getattr(earlier, link)
    return list(found)


def _blocks(survey: Survey, run: Run, job: Job) -> bool:
    """With no word on what is required, it is enough that a later job reports the failure."""
    red = turned_red(run, run.replay(Fault(job.key)))
    if survey.protection and survey.protection.required:
        return bool(survey.required(run, red))
    return len(red) > 1


def _summaries(survey: Survey, use: Use) -> Iterator[Finding]:
    """A job that follows the check and is required, or does no work, is there to speak for it."""
    for job in use.run.jobs:
        is_idle = all(call.action.endswith("/alls-green") for call in job.calls)
        if not (is_idle or survey.required(use.run, [job])) or job in use.red:
            continue
        if use.job in _before(job, "needs"):
            yield _skipped(job, use.job, "or require that job instead")
        elif use.job in _before(job, "follows"):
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
