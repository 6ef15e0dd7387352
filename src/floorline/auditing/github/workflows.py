"""Playing a workflow: its jobs in the order of their `needs`, and the workflows that they call."""

import graphlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from floorline.auditing.documents import Place, Table
from floorline.auditing.github.events import Trigger, runner_variables, triggers
from floorline.auditing.github.expressions import Scope, filled, holds, open_scope, typed
from floorline.auditing.github.matrices import check_name, legs
from floorline.auditing.github.steps import Steps, allowed_to_fail, variables
from floorline.auditing.repo import Repo, joined, unreadable
from floorline.auditing.shell.playing import Shell
from floorline.auditing.trace import Call, Fault, Job, Reader, Run, Why, doubts_of

_MOST_CALLERS = 10


def workflow_files(repo: Repo) -> list[str]:
    found = (repo.root / ".github" / "workflows").glob("*.y*ml")
    names = sorted(path.name for path in found if path.suffix in (".yml", ".yaml"))
    return [f".github/workflows/{name}" for name in names if name.isprintable()]


def runs_of(reader: Reader, file: str) -> list[Run]:
    """One run for each event that starts the workflow. Raises DataError."""
    workflow = reader.document(file)
    if not workflow:  # commented out
        return []
    players = [_Player(reader, workflow, on) for on in triggers(workflow, reader.repo.branch)]
    return [Run(p.trigger.event, p.trigger.place, p.play(None), p.play) for p in players]


@dataclass
class _Outcome:
    """A job as those that need it see it. `upstream` is set if a job before it has failed."""

    jobs: list[Job]
    result: str
    outputs: Scope
    upstream: bool = False


@dataclass(frozen=True)
class _Caller:
    """What a workflow takes from its trigger, or from the job that calls it."""

    scope: Scope
    job: Job
    prefix: str = ""
    trail: tuple[Place, ...] = ()


@dataclass
class _Player:
    reader: Reader
    workflow: Table
    trigger: Trigger
    fault: Fault | None = None
    untouched: dict[str, _Outcome] = field(default_factory=dict)

    def play(self, fault: Fault | None) -> list[Job]:
        self.fault, self.reader.spent = fault, 0
        start = Job("", self.trigger.place, tuple(self.trigger.doubts()))
        outcomes = self._workflow(self.workflow, _Caller(self.trigger.scope(), start))
        return [job for outcome in outcomes.values() for job in outcome.jobs]

    def _workflow(self, workflow: Table, caller: _Caller) -> dict[str, _Outcome]:
        jobs, outcomes = workflow.table("jobs"), dict[str, _Outcome]()
        for id in _in_order(jobs):
            needs = {str(need): outcomes[need] for need in jobs.table(id).texts("needs")}
            each = list(self._legs(workflow, id, needs, caller))
            results = {outcome.result for outcome in each}
            outcomes[id] = _Outcome(
                [job for outcome in each for job in outcome.jobs],
                _worst(results),
                each[-1].outputs,
                any(need.upstream or need.result == "failure" for need in needs.values()),
            )
        return outcomes

    def _legs(
        self, workflow: Table, id: str, needs: dict[str, _Outcome], caller: _Caller
    ) -> Iterator[_Outcome]:
        spec, place = workflow.table("jobs").table(id), workflow.table("jobs").at(id)
        scope, condition = _given(caller.scope, needs), spec.get("if")
        runs = holds(condition, scope)
        skipping = [
            need
            for name, need in needs.items()
            if holds(
                condition, _given(caller.scope, needs | {name: replace(need, result="failure")})
            )
            is False
        ]
        doubts = caller.job.doubts + tuple(d for need in skipping for d in need.jobs[0].doubts)
        if runs is not False or all(need.result == "success" for need in skipping):
            doubts += doubts_of(runs, spec.at("if"), f"if: {spec.text('if')}")
        elif not any(doubt.why is Why.NEVER for doubt in doubts):
            doubts += doubts_of(False, spec.at("needs"), "needs")
        for matrix in legs(spec, scope):
            self.reader.spend(place)
            leg = scope.plus(matrix=matrix)
            job = Job(
                caller.prefix + check_name(id, spec, leg),
                place,
                tuple(dict.fromkeys(doubts)),
                caller.job.needs + [job for need in skipping for job in need.jobs],
                spec.at("needs") if skipping else caller.job.needs_place,
                follows=caller.job.follows + [job for need in needs.values() for job in need.jobs],
            )
            if "uses" in spec:
                yield self._called(spec, leg, replace(caller, job=job))
            else:
                yield self._job(workflow, spec, leg, replace(caller, job=job), runs is True)

    def _job(
        self, workflow: Table, spec: Table, scope: Scope, caller: _Caller, is_sure: bool
    ) -> _Outcome:
        job, fault = caller.job, self.fault
        if fault and fault.job != job.key and not job.follows and job.key in self.untouched:
            return self.untouched[job.key]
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
        outcome = _Outcome(
            [job], _result(job), Scope(variables(spec.table("outputs"), steps.now()))
        )
        if fault is None:
            self.untouched[job.key] = outcome
        return outcome

    def _called(self, spec: Table, scope: Scope, caller: _Caller) -> _Outcome:
        job, name, place = caller.job, spec.text("uses"), spec.at("uses")
        file, trail = joined("", name), (*caller.trail, place)
        if not self.reader.repo.has(file) or len(trail) > _MOST_CALLERS:
            self.reader.unfollowed[place] = f"the workflow {name} is not in the checkout"
            job.calls.append(Call(("uses", name), trail, "", {}, job.doubts))
            job.failed = bool(self.fault and self.fault.job == job.key)
            return _Outcome([job], _result(job), open_scope())
        workflow = self.reader.document(file)
        triggers(workflow, self.reader.repo.branch)
        interface = workflow.table("on").table("workflow_call")
        declared, given = interface.table("inputs"), spec.table("with")
        inputs = {key: declared.table(key).get("default") for key in declared} | given
        inner = caller.scope.plus(inputs=Scope({k: typed(v, scope) for k, v in inputs.items()}))
        if spec.text("secrets") != "inherit":
            inner["secrets"] = Scope(variables(spec.table("secrets"), scope))
        outcomes = self._workflow(workflow, _Caller(inner, job, f"{job.name} / ", trail))
        ended = inner.plus(jobs=_given(inner, outcomes)["needs"])
        outputs = interface.table("outputs")
        return _Outcome(
            [job for outcome in outcomes.values() for job in outcome.jobs],
            _worst({outcome.result for outcome in outcomes.values()}),
            Scope({key: filled(outputs.table(key).get("value"), ended) for key in outputs}),
        )


def _result(job: Job) -> str:
    if any(doubt.why is Why.NEVER for doubt in job.doubts):
        return "skipped"
    return "failure" if job.failed else "success"


def _worst(results: set[str]) -> str:
    return next(result for result in ("failure", "success", "skipped") if result in results)


def _given(scope: Scope, needs: dict[str, _Outcome]) -> Scope:
    """The contexts of a job that follows these."""
    failure = any(need.upstream or need.result == "failure" for need in needs.values())
    success = not failure and all(need.result == "success" for need in needs.values())
    results = {name: Scope({"result": n.result, "outputs": n.outputs}) for name, n in needs.items()}
    return scope.plus(needs=Scope(results), **{"success()": success, "failure()": failure})


def _in_order(jobs: Table) -> list[str]:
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
