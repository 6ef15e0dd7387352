"""Simulating a workflow: its jobs in the order of `needs`, and the workflows that they call."""

import graphlib
import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from floorline.tools.audit.expressions import PATHS, Unknown, truth_of, unknown_in
from floorline.tools.audit.github.events import Trigger, runner_variables, triggers
from floorline.tools.audit.github.expressions import (
    STATUS,
    Scope,
    as_text,
    filled,
    holds,
    open_scope,
    typed,
)
from floorline.tools.audit.repo import WORKSPACE, Place, Repo, Table, Text, joined, unreadable
from floorline.tools.audit.shell.builtins import set_options
from floorline.tools.audit.shell.player import Shell
from floorline.tools.audit.shell.state import State
from floorline.tools.audit.trace import (
    MOST_DEPTH,
    Call,
    Caveat,
    Fault,
    Job,
    Reader,
    Run,
    Why,
    doubts_of,
)

_PATH_FILTERS = ("paths-filter", "changed-files", "skip-duplicate-actions", "get-diff-action")


def variables(table: Table, scope: Scope) -> dict[str, str]:
    return {name: filled(value, scope) for name, value in table.items()}


def allowed_to_fail(table: Table, scope: Scope) -> tuple[Caveat, ...]:
    if truth_of(typed(table.get("continue-on-error"), scope)) is False:
        return ()
    text = f"continue-on-error: {table.text('continue-on-error')}"
    return (Caveat(Why.ALLOWED, table.at("continue-on-error"), text),)


@dataclass
class Steps:
    """`defaults` are those of `run` steps. `exported` is what steps wrote to GITHUB_ENV."""

    shell: Shell
    scope: Scope
    env: dict[str, str]
    defaults: dict[str, str]
    doubts: tuple[Caveat, ...]
    trail: tuple[Place, ...]
    exported: dict[str, str] = field(default_factory=dict)
    results: Scope = field(default_factory=open_scope)
    failed: bool = False
    tripped: bool = False
    losses: tuple[Caveat, ...] = ()

    def play(self, steps: list[Table]) -> None:
        for step in steps:
            self._step(step)

    def now(self, env: dict[str, str] | None = None) -> Scope:
        """The contexts as they stand after the steps so far."""
        return self.scope.plus(
            env=Scope(self.env | self.exported | (env or {})),
            steps=self.results,
            **{"success()": not self.failed, "failure()": self.failed},
        )

    def _step(self, step: Table) -> None:
        self.shell.reader.spend(step.place, 1 + len(self.env | self.exported) // 200)
        own = variables(step.table("env"), self.now())
        scope = self.now(own)
        runs = holds(step.get("if"), scope)
        state = State(
            origin=step.at("uses"),
            env=self.env | self.exported | own,
            trail=self.trail,
            doubts=self.doubts + doubts_of(runs, step.at("if"), f"if: {step.text('if')}"),
        )
        self.shell.step = step.text("name")
        outputs = (
            self._uses(step, state, scope) if "uses" in step else self._run(step, state, scope)
        )
        if runs is False:
            outcome, outputs = "skipped", Scope({})
        else:
            outcome = self._settle(state, runs is True, allowed_to_fail(step, scope))
            if isinstance(runs, Unknown):
                outputs = open_scope(*(unknown_in(runs, *outputs.values()) or runs).causes)
        conclusion = "success" if outcome == "failure" and not self.failed else outcome
        result = {"outcome": outcome, "conclusion": conclusion, "outputs": outputs}
        self.results[step.text("id").lower()] = Scope(result)

    def _settle(self, state: State, is_sure: bool, allowed: tuple[Caveat, ...]) -> str:
        """The step's outcome.

        One that may not run counts only if it contains the simulated failure.
        """
        failed = state.failed and (is_sure or state.tripped)
        self.failed |= failed and not allowed
        if state.tripped:
            self.tripped = True
            self.losses += (() if failed else state.losses[-1:]) + allowed
        self.exported.update(_written(state, "GITHUB_ENV"))
        return "failure" if failed else "success"

    def _run(self, step: Table, state: State, scope: Scope) -> Scope:
        script = step.get("run")
        if not isinstance(script, Text):
            return Scope({})
        settings = self.defaults | {
            key: filled(step[key], scope) for key in step.keys() & {"shell", "working-directory"}
        }
        folder, shell = settings.get("working-directory", ""), settings.get("shell", "").split()
        state.origin, state.cwd = script.place, "" if unknown_in(folder) else joined("", folder)
        text = filled(script, scope)
        if shell and shell[0].startswith(("python", "node")):
            argv = (shell[0].rstrip("3"), "-")
            trail = (*self.trail, script.place)
            self.shell.record(
                Call(argv, trail, state.cwd, state.env, state.doubts, stdin=text), state
            )
            return open_scope()
        if shell[:1] in (["pwsh"], ["powershell"], ["cmd"]):  # only the last command's code counts
            text = text.replace("\\", "/").replace("`\n", "\\\n")
            state.pipefail = True
        else:
            state.errexit, state.pipefail = len(shell) <= 1, shell == ["bash"]
            set_options(shell[1:], state)
        self.shell.play(text, state)
        causes = unknown_in(state.output) or Unknown()
        return open_scope(*causes.causes).plus(**_written(state, "GITHUB_OUTPUT"))

    def _uses(self, step: Table, state: State, scope: Scope) -> Scope:
        name, inputs = step.text("uses"), variables(step.table("with"), scope)
        if name.startswith("./") and (action := self._local(name, state.origin)):
            if action.text("name").lower().split()[:1] == [
                "floorline"
            ] and "suites" in action.table("inputs"):
                name = "local/floorline"
            elif action.table("runs").text("using") == "composite":
                return self._composite(action, inputs, state)
        if name.partition("@")[0].endswith("/retry") and "command" in inputs:
            state.origin = step.table("with").at("command")
            self.shell.play(inputs["command"], state)
            state.status = 0 if inputs.get("continue_on_error") == "true" else state.status
            return open_scope()
        trail = (*self.trail, state.origin)
        call = Call(("uses", name), trail, "", state.env | inputs, state.doubts, self.shell.step)
        self.shell.record(call, state)
        if call.action.endswith("/alls-green") and _some_failed(scope["needs"], inputs):
            state.status = 1
        return open_scope(*[PATHS] * call.action.endswith(_PATH_FILTERS))

    def _local(self, name: str, place: Place) -> Table | None:
        reader = self.shell.reader
        files = [joined(name, file) for file in ("action.yml", "action.yaml")]
        file = next(filter(reader.repo.has, files), None)
        if file is None or len(self.trail) >= MOST_DEPTH:
            reader.unfollowed[place] = f"the action {name} is not in the checkout, or uses itself"
            return None
        return reader.document(file)

    def _composite(self, action: Table, given: dict[str, str], state: State) -> Scope:
        declared = action.table("inputs")
        inputs = {
            name: filled(declared.table(name).get("default"), self.now()) for name in declared
        }
        folder = f"{WORKSPACE}/{action.place.file.rpartition('/')[0]}"
        github = self.scope["github"].plus(action_path=folder)
        inner = Steps(
            replace(self.shell),
            self.scope.plus(inputs=Scope(inputs | given), github=github),
            state.env | {"GITHUB_ACTION_PATH": folder},
            defaults={},
            doubts=state.doubts,
            trail=(*self.trail, state.origin),
        )
        inner.play(action.table("runs").tables("steps"))
        state.status, state.tripped, state.losses = int(inner.failed), inner.tripped, inner.losses
        state.env.update({f"GITHUB_ENV {name}": value for name, value in inner.exported.items()})
        outputs = action.table("outputs")
        return Scope(
            {name: filled(outputs.table(name).get("value"), inner.now()) for name in outputs}
        )


def _written(state: State, file: str) -> dict[str, str]:
    prefix = f"{file} "
    return {key.removeprefix(prefix): v for key, v in state.env.items() if key.startswith(prefix)}


def _some_failed(needs: Scope, inputs: dict[str, str]) -> bool:
    """The verdict of the `alls-green` action."""
    excused = inputs.get("allowed-failures", "").lower()
    return any(need["result"] == "failure" and name not in excused for name, need in needs.items())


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


MOST_LEGS = 256
_LONGEST_NAME = 100


def legs(job: Table, scope: Scope) -> list[Scope]:
    """One scope for a job with no matrix, and one in which all is unknown if it is computed."""
    strategy = job.table("strategy")
    if "matrix" not in strategy:
        return [Scope({})]
    matrix = _worked_out(strategy["matrix"], scope)
    if not isinstance(matrix, dict) or not all(isinstance(v, list) for v in matrix.values()):
        causes = unknown_in(*matrix.values() if isinstance(matrix, dict) else [matrix]) or Unknown()
        return [open_scope(*causes.causes, computed=causes)]
    added, removed = (
        [row for row in matrix.pop(key, []) if isinstance(row, dict)][:MOST_LEGS]
        for key in ("include", "exclude")
    )
    combinations = itertools.islice(itertools.product(*matrix.values()), MOST_LEGS * bool(matrix))
    rows = [dict(zip(matrix, values, strict=True)) for values in combinations]
    rows = [row for row in rows if not any(gone.items() <= row.items() for gone in removed)]
    extra = []
    for addition in added:
        fitting = [r for r in rows if all(r[key] == addition.get(key, r[key]) for key in matrix)]
        for row in fitting:
            row.update(addition)
        extra += [] if fitting else [addition]
    return [Scope(row) for row in rows + extra] or [Scope({})]


def _worked_out(value: object, scope: Scope) -> Any:
    if isinstance(value, dict):
        return {key: _worked_out(inner, scope) for key, inner in value.items()}
    if isinstance(value, list):
        return [_worked_out(inner, scope) for inner in value]
    return typed(value, scope)


def check_name(id: str, job: Table, scope: Scope) -> str:
    """`name (a, b)`, unless the name already has an expression in it."""
    name = filled(job.get("name"), scope) or id
    if scope["matrix"] and "${{" not in job.text("name"):
        name += f" ({', '.join(_texts(scope['matrix']))})"
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item)]
    return [as_text(value)]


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
    """`untouched` is how each job ended in the first simulation, which had no failure.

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
