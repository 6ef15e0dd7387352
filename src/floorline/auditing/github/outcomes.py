"""How a job ends, and what it sees of those that it needs."""

from dataclasses import dataclass, replace

from floorline.auditing.github.expressions import Scope, holds
from floorline.auditing.trace import Job, Why


@dataclass(eq=False)
class Outcome:
    """A job with all its legs. `upstream` is set if a job before it has failed."""

    jobs: list[Job]
    result: str
    outputs: Scope
    upstream: bool = False

    @classmethod
    def of(cls, parts: list["Outcome"], needs: dict[str, "Outcome"]) -> "Outcome":
        results = {part.result for part in parts}
        worst = next(result for result in ("failure", "success", "skipped") if result in results)
        jobs = [job for part in parts for job in part.jobs]
        return cls(jobs, worst, parts[-1].outputs, any_failed(needs))

    @property
    def skips_others(self) -> bool:
        return self.upstream or self.result == "failure"

    def looks_like(self, other: "Outcome") -> bool:
        """Whether a later job could not tell the two apart."""
        seen = self.result, self.outputs, self.upstream
        return seen == (other.result, other.outputs, other.upstream)


def result_of(job: Job) -> str:
    if any(doubt.why is Why.NEVER for doubt in job.doubts):
        return "skipped"
    return "failure" if job.failed else "success"


def any_failed(needs: dict[str, Outcome]) -> bool:
    return any(need.skips_others for need in needs.values())


def after(scope: Scope, needs: dict[str, Outcome]) -> Scope:
    """The contexts of a job that follows these."""
    failure = any_failed(needs)
    success = not failure and all(need.result == "success" for need in needs.values())
    results = {name: Scope({"result": n.result, "outputs": n.outputs}) for name, n in needs.items()}
    return scope.plus(needs=Scope(results), **{"success()": success, "failure()": failure})


def skipped_by(condition: object, scope: Scope, needs: dict[str, Outcome]) -> list[Outcome]:
    """The needs whose failure would skip a job that has this condition."""
    return [
        need
        for name, need in needs.items()
        if holds(condition, after(scope, needs | {name: replace(need, result="failure")})) is False
    ]
