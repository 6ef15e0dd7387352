"""A three-phase orchestrator (plan, build, review) and a rehearsal of it with fake workers."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from floorline.fakes import Worker

ATTEMPTS = 2
ROUNDS = 3
PATIENCE = 0.5  # seconds


class GaveUp(Exception):
    """A person has to take over."""


class Orchestrator:
    def __init__(self, workers, pool):
        self.workers = workers
        self.pool = pool
        self.events = []
        self.ids = itertools.count(1)

    def run(self, task):
        try:
            self.deliver(task)
            self.enter("done")
        except GaveUp:
            self.enter("escalated")

    def deliver(self, task):
        self.enter("plan")
        plan = self.ask("planner", task=task)
        for _ in range(ROUNDS):
            self.enter("build")
            patch = self.ask("builder", plan=plan)
            if self.review(plan, patch):
                return
        raise GaveUp

    def review(self, plan, patch):
        self.enter("review")
        return self.ask("reviewer", plan=plan, patch=patch) == "approve"

    def enter(self, phase):
        self.events.append({"event": "phase", "phase": phase})

    def ask(self, worker, **request):
        for _ in range(ATTEMPTS):
            number = next(self.ids)
            handoff = {"id": number, "from": "lead", "to": worker, "with": request}
            self.events.append({"event": "handoff", **handoff})
            try:
                answer = self.pool.submit(self.workers[worker], request).result(PATIENCE)
            except (RuntimeError, TimeoutError):
                self.events.append({"event": "reply", "id": number, "status": "failed"})
            else:
                self.events.append({"event": "reply", "id": number, "status": "ok"})
                return answer
        raise GaveUp


def rehearse(scenario):
    """The target: run one task against workers that follow the scenario's cues."""
    cues = {
        "planner": ["reply:a plan"],
        "builder": ["reply:a patch"],
        "reviewer": ["reply:approve"],
    }
    workers = {name: Worker(*scenario.get(name, usual)) for name, usual in cues.items()}
    with ThreadPoolExecutor() as pool:
        orchestrator = Orchestrator(workers, pool)
        try:
            orchestrator.run(scenario["task"])
        finally:
            for worker in workers.values():
                worker.release()
    return orchestrator.events
