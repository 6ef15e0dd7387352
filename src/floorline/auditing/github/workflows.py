"""Playing a workflow: its jobs in the order of their `needs`, and the workflows that they call."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from floorline.auditing.documents import Place, Table
from floorline.auditing.github.events import Trigger, runner_variables, triggers
from floorline.auditing.github.expressions import Scope, filled, holds, open_scope, typed
from floorline.auditing.github.matrices import check_name, legs
from floorline.auditing.github.outcomes import Outcome, after, in_order, result_of, skipped_by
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
    players = [_Player(reader, workflow, on) for on in triggers(workflow, reader.repo.branch)]
    return [Run(p.trigger.event, p.trigger.place, p.play(None), cache(p.play)) for p in players]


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
    """

    reader: Reader
    workflow: Table
    trigger: Trigger
    fault: Fault | None = None
    untouched: dict[tuple[str, str], Outcome] = field(default_factory=dict)
    lone_legs: dict[str, Outcome] = field(default_factory=dict)

    def play(self, fault: Fault | None) -> list[Job]:
        self.fault, self.reader.spent = fault, 0
        start = Job("", self.trigger.place, tuple(self.trigger.doubts()))
        outcomes = self._workflow(self.workflow, _Caller(self.trigger.scope(), start))
        return [job for outcome in outcomes.values() for job in outcome.jobs]

    def _workflow(self, workflow: Table, caller: _Caller) -> dict[str, Outcome]:
        jobs, outcomes = workflow.table("jobs"), dict[str, Outcome]()
        for id in in_order(jobs):
            needs = {str(need): outcomes[need] for need in jobs.table(id).texts("needs")}
            before = self.untouched.get((caller.prefix, id))
            if before and not caller.trail and not before.is_touched(self.fault, needs):
                outcomes[id] = before
            else:
                outcomes[id] = Outcome.of(list(self._legs(workflow, id, needs, caller)), needs)
                self.untouched.setdefault((caller.prefix, id), outcomes[id])
        return outcomes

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
