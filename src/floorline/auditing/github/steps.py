"""Playing the steps of a job, or of a local composite action."""

from dataclasses import dataclass, field, replace

from floorline.auditing.documents import Place, Table, Text
from floorline.auditing.github.expressions import Scope, filled, holds, open_scope, typed
from floorline.auditing.logic import truth_of
from floorline.auditing.repo import WORKSPACE, joined
from floorline.auditing.shell.builtins import set_options
from floorline.auditing.shell.playing import Shell
from floorline.auditing.shell.state import State
from floorline.auditing.trace import MOST_DEPTH, Call, Caveat, Why, doubts_of
from floorline.auditing.unknowns import PATHS, Unknown, unknown_in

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
        """The step's outcome. One that may not run counts only if it holds the supposed fault."""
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
