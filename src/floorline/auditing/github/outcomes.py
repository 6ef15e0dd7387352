"""How jobs depend on each other, and what a job sees of those that it needs."""

import graphlib
from dataclasses import dataclass, field, replace

from floorline.auditing.documents import Table
from floorline.auditing.github.expressions import Scope, holds
from floorline.auditing.repo import unreadable
from floorline.auditing.trace import Fault, Job, Why


@dataclass(eq=False)
class Outcome:
    """A job with all its legs. `upstream` is set if a job before it has failed."""

    jobs: list[Job]
    result: str
    outputs: Scope
    upstream: bool = False
    needs: dict[str, "Outcome"] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: list["Outcome"], needs: dict[str, "Outcome"]) -> "Outcome":
        results = {part.result for part in parts}
        worst = next(result for result in ("failure", "success", "skipped") if result in results)
        jobs = [job for part in parts for job in part.jobs]
        return cls(jobs, worst, parts[-1].outputs, _any_failed(needs), needs)

    def is_touched(self, fault: Fault | None, needs: dict[str, "Outcome"]) -> bool:
        """Whether the job might end otherwise with this fault, after these outcomes."""
        if fault is None or needs != self.needs:
            return True
        return any(job.key == fault.job for job in self.jobs)


def result_of(job: Job) -> str:
    if any(doubt.why is Why.NEVER for doubt in job.doubts):
        return "skipped"
    return "failure" if job.failed else "success"


def _any_failed(needs: dict[str, Outcome]) -> bool:
    return any(need.upstream or need.result == "failure" for need in needs.values())


def after(scope: Scope, needs: dict[str, Outcome]) -> Scope:
    """The contexts of a job that follows these."""
    failure = _any_failed(needs)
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


def in_order(jobs: Table) -> list[str]:
    graph = {id: jobs.table(id).texts("needs") for id in jobs}
    for id, needs in graph.items():
        place = jobs.at(id)
        if not jobs.table(id).tables("steps") and "uses" not in jobs.table(id):
            raise unreadable(place.file, place.line, f"the job {id} has no steps")
        if unknown := set(needs) - set(graph):
            raise unreadable(place.file, place.line, f"{id} needs {min(unknown)}, which is no job")
    try:
        return [str(id) for id in graphlib.TopologicalSorter[str](graph).static_order()]
    except graphlib.CycleError:
        raise unreadable(jobs.place.file, jobs.place.line, "its jobs need each other") from None
