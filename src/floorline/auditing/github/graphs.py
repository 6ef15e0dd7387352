"""How the jobs of a workflow depend on each other."""

import graphlib
from functools import cached_property

from floorline.auditing.documents import Table
from floorline.auditing.github.expressions import STATUS
from floorline.auditing.repo import unreadable


class Graph:
    """Raises DataError for jobs that GitHub would refuse.

    `watchers` are the jobs whose `if:` asks for a status: no other runs after a failure.
    """

    def __init__(self, jobs: Table) -> None:
        self.needs = {str(id): list(map(str, jobs.table(id).texts("needs"))) for id in jobs}
        self.followers: dict[str, list[str]] = {id: [] for id in self.needs}
        for id, needs in self.needs.items():
            place = jobs.at(id)
            if not jobs.table(id).tables("steps") and "uses" not in jobs.table(id):
                raise unreadable(place.file, place.line, f"the job {id} has no steps")
            for need in needs:
                if need not in self.needs:
                    raise unreadable(place.file, place.line, f"{id} needs {need}, which is no job")
                self.followers[need].append(id)
        try:
            self.order = list(graphlib.TopologicalSorter(self.needs).static_order())
        except graphlib.CycleError:
            raise unreadable(jobs.place.file, jobs.place.line, "its jobs need each other") from None
        self.position = {id: number for number, id in enumerate(self.order)}
        self.watchers = {id for id in self.order if STATUS.search(jobs.table(id).text("if"))}

    @cached_property
    def watched(self) -> set[str]:
        """The watchers, and every job that leads to one."""
        found = set(self.watchers)
        for id in reversed(self.order):
            if id in found:
                found.update(self.needs[id])
        return found
