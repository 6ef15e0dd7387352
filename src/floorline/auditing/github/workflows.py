"""Playing a workflow: its jobs in the order of their `needs`, and the workflows that they call."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from floorline.auditing.documents import Place, Table
from floorline.auditing.github.events import Trigger, runner_variables, triggers
from floorline.auditing.github.expressions import Scope, filled, holds, open_scope, typed
from floorline.auditing.github.graphs import Graph
from floorline.auditing.github.matrices import check_name, legs
from floorline.auditing.github.outcomes import Outcome, after, any_failed, result_of, skipped_by
from floorline.auditing.github.steps import Steps, allowed_to_fail, variables
from floorline.auditing.repo import Repo, joined
from floorline.auditing.shell.playing import Shell
from floorline.auditing.trace import Call, Fault, Job, Reader, Run, doubts_of

_MOST_CALLERS = 10


def workflow_files(repo: Repo) -> list[str]:
    found = (repo.root / ".github" / "workflows").glob("*.y*ml")
    names = sorted(path.name for path in found if path.suffix in (".yml", ".yaml"))
    return [f".github/workflows/{name}" for name in names if name.isprintable()]


def runs_of(reader: Reader, file: str) -> list[Run]:
    """One run for each event that starts the workflow. Raises DataError."""
    workflow = reader.document(file)
    if not workflow:
        reader.unfollowed[workflow.place] = "the workflow is empty, or all commented out"
        return []
    return [_Player(reader, workflow, on).run() for on in triggers(workflow, reader.repo.branch)]


@dataclass(frozen=True)
class _Caller:
    """What a workflow takes from its trigger, or from the job that calls it."""

    scope: Scope
    job: Job
    prefix: str = ""
    trail: tuple[Place, ...] = ()


@dataclass
class _Player:
    """`untouched` is how each job ended in the first play, which supposed no failure.

    `lone_legs` is the same for each leg that follows no job, and so ends alike in any replay.
    `owners` gives the id of the workflow's job that each leg, or called job, belongs to.
    """

    reader: Reader
    workflow: Table
    trigger: Trigger
    fault: Fault | None = None
    untouched: dict[str, Outcome] = field(default_factory=dict)
    lone_legs: dict[str, Outcome] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    graphs: dict[str, Graph] = field(default_factory=dict)

    def run(self) -> Run:
        self.reader.spent = 0
        self.untouched = self._workflow(self.workflow, self._start())
        self.owners = {job.key: id for id, ended in self.untouched.items() for job in ended.jobs}
        jobs = [job for ended in self.untouched.values() for job in ended.jobs]
        return Run(self.trigger.event, self.trigger.place, jobs, cache(self._replay))

    def _replay(self, fault: Fault) -> list[Job]:
        """Follow the fault only as far as it can make a job fail."""
        self.fault, self.reader.spent = fault, 0
        graph, caller, changed = self._graph(self.workflow), self._start(), dict[str, Outcome]()
        waiting = [graph.position[self.owners[fault.job]]]
        while waiting:
            if (id := graph.order[heapq.heappop(waiting)]) in changed:
                continue
            needs = {need: changed.get(need) or self.untouched[need] for need in graph.needs[id]}
            changed[id] = ended = self._outcome(self.workflow, id, needs, caller)
            for later in () if ended.looks_like(self.untouched[id]) else graph.followers[id]:
                if later in graph.watched or not ended.skips_others:
                    heapq.heappush(waiting, graph.position[later])
        return [job for ended in changed.values() for job in ended.jobs]

    def _start(self) -> _Caller:
        job = Job("", self.trigger.place, tuple(self.trigger.doubts()))
        return _Caller(self.trigger.scope(), job)

    def _graph(self, workflow: Table) -> Graph:
        if workflow.place.file not in self.graphs:
            self.graphs[workflow.place.file] = Graph(workflow.table("jobs"))
        return self.graphs[workflow.place.file]

    def _workflow(self, workflow: Table, caller: _Caller) -> dict[str, Outcome]:
        graph, outcomes = self._graph(workflow), dict[str, Outcome]()
        for id in graph.order:
            needs = {need: outcomes[need] for need in graph.needs[id]}
            outcomes[id] = self._outcome(workflow, id, needs, caller)
        return outcomes

    def _outcome(
        self, workflow: Table, id: str, needs: dict[str, Outcome], caller: _Caller
    ) -> Outcome:
        if self.fault and any_failed(needs) and id not in self._graph(workflow).watchers:
            return Outcome([], "skipped", Scope({}), upstream=True)
        return Outcome.of(list(self._legs(workflow, id, needs, caller)), needs)

    def _legs(
        self, workflow: Table, id: str, needs: dict[str, Outcome], caller: _Caller
    ) -> Iterator[Outcome]:
        spec, place = workflow.table("jobs").table(id), workflow.table("jobs").at(id)
        scope, condition = after(caller.scope, needs), spec.get("if")
        runs = holds(condition, scope)
        skipping = [] if self.fault else skipped_by(condition, caller.scope, needs)
        doubts = caller.job.doubts + tuple(d for need in skipping for d in need.jobs[0].doubts)
        if all(need.result != "skipped" for need in skipping):
            doubts += doubts_of(runs, spec.at("if"), f"if: {spec.text('if')}")
        for matrix in legs(spec, scope):
            self.reader.spend(place)
            leg = scope.plus(matrix=matrix)
            job = Job(
                caller.prefix + check_name(id, spec, leg),
                place,
                tuple(dict.fromkeys(doubts)),
                caller.job.needs + [job for need in skipping for job in need.jobs],
                spec.at("needs") if skipping else caller.job.needs_place,
                caller.job.follows + [job for need in needs.values() for job in need.jobs],
            )
            if "uses" in spec:
                yield self._called(spec, leg, replace(caller, job=job))
            elif self.fault and self.fault.job != job.key and job.key in self.lone_legs:
                yield self.lone_legs[job.key]
            else:
                outcome = self._job(workflow, spec, leg, replace(caller, job=job), runs is True)
                if not self.fault and not job.follows:
                    self.lone_legs[job.key] = outcome
                yield outcome

    def _job(
        self, workflow: Table, spec: Table, scope: Scope, caller: _Caller, is_sure: bool
    ) -> Outcome:
        job, fault = caller.job, self.fault
        env = runner_variables(scope) | variables(workflow.table("env"), scope)
        env |= variables(spec.table("env"), scope.plus(env=Scope(env)))
        defaults = {"shell": "pwsh"} if "windows" in filled(spec.get("runs-on"), scope) else {}
        for table in (workflow, spec):
            defaults |= variables(table.table("defaults").table("run"), scope.plus(env=Scope(env)))
        steps = Steps(
            Shell(self.reader, job, fault), scope, env, defaults, job.doubts, caller.trail
        )
        steps.play(spec.tables("steps"))
        allowed = allowed_to_fail(spec, scope)
        job.failed = (steps.failed and (is_sure or steps.tripped) and not allowed) or bool(
            fault and fault.strikes(job, None)
        )
        job.losses = (() if steps.failed else steps.losses) + allowed
        outputs = Scope(variables(spec.table("outputs"), steps.now()))
        return Outcome([job], result_of(job), outputs)

    def _called(self, spec: Table, scope: Scope, caller: _Caller) -> Outcome:
        job, name, place = caller.job, spec.text("uses"), spec.at("uses")
        file, trail = joined("", name), (*caller.trail, place)
        if not self.reader.repo.has(file) or len(trail) > _MOST_CALLERS:
            self.reader.unfollowed[place] = f"the workflow {name} is not in the checkout"
            job.calls.append(Call(("uses", name), trail, "", {}, job.doubts))
            job.failed = bool(self.fault and self.fault.job == job.key)
            return Outcome([job], result_of(job), open_scope())
        workflow = self.reader.document(file)
        triggers(workflow, self.reader.repo.branch)
        interface = workflow.table("on").table("workflow_call")
        declared, given = interface.table("inputs"), spec.table("with")
        inputs = {key: declared.table(key).get("default") for key in declared} | given
        inner = caller.scope.plus(inputs=Scope({k: typed(v, scope) for k, v in inputs.items()}))
        if spec.text("secrets") != "inherit":
            inner["secrets"] = Scope(variables(spec.table("secrets"), scope))
        outcomes = self._workflow(workflow, _Caller(inner, job, f"{job.name} / ", trail))
        ended = inner.plus(jobs=after(inner, outcomes)["needs"])
        outputs = interface.table("outputs")
        given_out = Scope({key: filled(outputs.table(key).get("value"), ended) for key in outputs})
        return replace(Outcome.of(list(outcomes.values()), {}), outputs=given_out)
