"""Simulating a script: every command succeeds, except the one chosen to fail."""

import fnmatch
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from floorline.tools.audit.expressions import PATHS, Unknown, negated, unknown_in
from floorline.tools.audit.repo import WORKSPACE, Place, joined
from floorline.tools.audit.shell import make, npm, syntax, tasks
from floorline.tools.audit.shell.builtins import ASSIGNMENT, EXPORTS, builtin, set_options, unwrap
from floorline.tools.audit.shell.state import State, Status, branch, fields, whole
from floorline.tools.audit.shell.syntax import ShellError, Simple
from floorline.tools.audit.trace import MOST_DEPTH, Call, Fault, Job, Reader, Why, doubts_of

_SHELLS = ("bash", "sh", "zsh", "dash", "ksh")
_QUESTIONS = ("grep", "egrep", "rg", "diff", "cmp", "which", "command", "jq", "read")
_SHEBANG = re.compile(r"#![^\n]*?\b(?:ba|z|da|k)?sh\b([^\n]*)")
_MOST_TURNS = 30


@dataclass
class Shell:
    """Simulates the scripts of one job, and adds their calls to it."""

    reader: Reader
    job: Job
    fault: Fault | None
    step: str = ""

    def play(self, script: str, state: State) -> None:
        if state.depth > MOST_DEPTH:
            self.reader.unfollowed[state.origin] = f"scripts nest more than {MOST_DEPTH} deep here"
            return
        try:
            self.block(syntax.parse(script), state)
        except ShellError as error:
            self._by_line(script, state, str(error))
        if state.trap:
            state.lose(Why.SWALLOWED, state.origin, state.trap)
            state.status = 0

    def _by_line(self, script: str, state: State, cause: str) -> None:
        """Find the commands of a script that does not parse, and mark them all as uncertain."""
        self.reader.unfollowed.setdefault(state.origin, f"the script does not parse: {cause}")
        doubts = state.doubts + doubts_of(Unknown(), state.origin, "a script that does not parse")
        lines = script.split("\n")
        for number, line in enumerate(lines if len(lines) > 1 else []):
            try:
                origin = state.origin.down(number)
                self.block(syntax.parse(line), replace(state.copy(), origin=origin, doubts=doubts))
            except ShellError:
                continue

    def record(self, call: Call, state: State) -> bool:
        """Add a call to the job. True if it is the one that is supposed to fail, and has."""
        (self.job.tasks if call.inner else self.job.calls).append(call)
        if self.fault and self.fault.strikes(self.job, call):
            state.status, state.tripped = self.fault.code, True
            return True
        return False

    def block(self, chains: syntax.Block, state: State) -> None:
        for before, chain in zip([None, *chains], chains, strict=False):
            if before and state.ended:
                place = state.origin.down(before.line)
                state = replace(state.copy(), ended=None, tripped=False)
                state.doubts += doubts_of(False, place, before.text)
            elif before and not state.is_tested:
                self._overwritten(before, state)
            self.chain(chain, state)

    def _overwritten(self, chain: syntax.Chain, state: State) -> None:
        why = "a failure left of && stops nothing" if state.errexit else "set -e is off"
        state.lose(Why.SWALLOWED, state.origin.down(chain.line), f"{chain.text[:100]} ({why})")

    def chain(self, chain: syntax.Chain, state: State) -> None:
        place = state.origin.down(chain.line)
        self.reader.spend(place, 1 + len(state.env) // 200)
        if chain.background:
            apart = replace(state.copy(), is_tested=True)
            self.chain(replace(chain, background=False), apart)
            apart.lose(Why.SWALLOWED, place, f"{chain.text} &")
            state.collect(apart)
            state.background, state.status = apart.status or state.background, 0
            return
        calls = len(self.job.calls)
        self.pipeline(chain.first, state, tested=bool(chain.rest))
        if "exit" in chain.text.partition("||")[2]:
            self._may_fail(calls, state)
        for number, (joiner, pipeline) in enumerate(chain.rest, 1):
            if state.ended:
                return
            truth = state.succeeded if joiner == "&&" else negated(state.succeeded)
            if joiner == "||":
                state.lose(Why.SWALLOWED, place, chain.text)
            go_on = partial(self.pipeline, pipeline, tested=number < len(chain.rest))
            branch(state, truth, place, chain.text, go_on, partial(_stop, int(joiner == "&&")))

    def pipeline(self, pipeline: syntax.Pipeline, state: State, *, tested: bool) -> None:
        was_tested = state.is_tested
        state.is_tested = was_tested or tested or pipeline.negated
        if len(pipeline.commands) == 1:
            self.command(pipeline.commands[0], state)
        else:
            self._pipe(pipeline, state)
        if pipeline.negated and not state.ended:
            state.lose(Why.SWALLOWED, state.origin.down(pipeline.line), "!")
            state.status = int(not state.status) if isinstance(state.status, int) else state.status
        is_plain = len(pipeline.commands) > 1 or _sets_off_errexit(pipeline.commands[0])
        if state.errexit and is_plain and not state.is_tested and state.succeeded is False:
            state.ended = state.ended or "exit"
        state.is_tested = was_tested

    def _pipe(self, pipeline: syntax.Pipeline, state: State) -> None:
        statuses: list[Status] = []
        printed = []
        for command in pipeline.commands:
            part = state.copy()
            self.command(command, part)
            if not state.pipefail and command is not pipeline.commands[-1]:
                part.lose(Why.PIPE, state.origin.down(pipeline.line), "|")
            state.collect(part)
            statuses.append(state.status)
            printed.append(part.output)
        failures = [status for status in statuses if isinstance(status, int) and status]
        if state.pipefail and failures:
            state.status = failures[-1]
        elif isinstance(state.status, Unknown):
            state.status = unknown_in(state.status, *printed) or state.status
        state.output = str(unknown_in(*printed) or Unknown())
        state.env["PIPESTATUS"] = " ".join(map(str, statuses))

    def command(self, node: syntax.Node, state: State) -> None:
        match node:
            case syntax.Simple():
                _simple(self, node, state)
            case syntax.Group(body, subshell):
                inner = state.copy() if subshell else state
                self.block(body, inner)
                if subshell:
                    state.collect(inner)
            case syntax.If():
                self._conditional(node, state)
            case syntax.For():
                self._loop(node, state)
            case syntax.Case():
                subject = whole(node.word, state, self.substitution(state, node.line))
                self._arms(node, subject, 0, state)
            case syntax.Function(name, body):
                state.functions[name], state.status = (body, state.origin), 0

    def substitution(self, state: State, line: int) -> Callable[[str], str]:
        def substitute(script: str) -> str:
            inner = replace(state.copy(), origin=state.origin.down(line), errexit=False, trap="")
            self.play(script, inner)
            state.collect(inner)
            return inner.output

        return substitute

    def _conditional(self, node: syntax.If, state: State) -> None:
        was_tested, state.is_tested = state.is_tested, True
        calls = len(self.job.calls)
        self.block(node.test, state)
        state.is_tested = was_tested
        if state.ended or not node.test:
            return
        self._may_fail(calls, state)
        place, text = state.origin.down(node.test[-1].line), f"if {node.test[-1].text}"
        state.lose(Why.SWALLOWED, place, text)
        sides = (partial(self._side, body) for body in (node.then, node.otherwise))
        branch(state, state.succeeded, place, text, *sides)

    def _may_fail(self, calls: int, state: State) -> None:
        """A script that tests the command it has just called does not take success for granted."""
        if len(self.job.calls) > calls and not state.tripped:
            state.status = unknown_in(state.status, *self.job.calls[-1].argv) or Unknown()

    def _side(self, body: syntax.Block | syntax.If, state: State) -> None:
        if isinstance(body, syntax.If):
            self._conditional(body, state)
        elif body:
            self.block(body, state)
        else:
            state.status = 0

    def _loop(self, node: syntax.For, state: State) -> None:
        items = fields(node.items, state, self.substitution(state, node.line))
        doubts, unknown = state.doubts, unknown_in(*items)
        if unknown and PATHS in unknown.causes:
            state.doubts += doubts_of(unknown, state.origin.down(node.line), f"for {node.name}")
        state.status = 0
        for item in items[:_MOST_TURNS]:
            state.env[node.name] = item
            self.block(node.body, state)
            ended = state.ended
            if ended in ("break", "continue"):
                state.ended = None
            if ended and ended != "continue":
                break
        state.doubts = doubts

    def _arms(self, node: syntax.Case, subject: str, number: int, state: State) -> None:
        if number == len(node.arms):
            state.status = 0
            return
        written, body = node.arms[number]
        patterns = fields(written, state, self.substitution(state, node.line))
        matches = any(fnmatch.fnmatchcase(subject, pattern) for pattern in patterns)
        branch(
            state,
            "*" in patterns or unknown_in(subject, *patterns) or matches,
            state.origin.down(node.line),
            f"case {node.word}",
            partial(self._side, body),
            partial(self._arms, node, subject, number + 1),
        )


def _simple(shell: Shell, node: Simple, state: State) -> None:
    place, substitute = state.origin.down(node.line), shell.substitution(state, node.line)
    words, assigned, tripped = list(node.words), {}, state.tripped
    while words and (found := ASSIGNMENT.fullmatch(words[0])):
        words.pop(0)
        gap = " " if found[3].startswith("(") else ""
        before = state.env.get(found[1], "") + gap if found[2] else ""
        value = found[3][1:-1] if found[3].startswith("(") else found[3]
        assigned[found[1]] = before + whole(value, state, substitute)
    argv = _arguments(words, state, shell, node.line)
    if not argv:
        state.env.update(assigned)
        if not re.search(r"\$\((?!\()|`", "".join(node.words)):
            state.status = 0
        return
    if state.tripped != tripped:
        state.lose(Why.SWALLOWED, place, f"{argv[0]} $(...)")
    targets = {whole(to, state, substitute): how for how, to in node.redirects if ">" in how}
    state.output = ""
    if argv[0] in state.functions:
        _function(shell, argv, state)
    elif argv[0] == "eval":
        child = state.child(place, place)
        shell.play(" ".join(argv[1:]), child)
        state.collect(child)
    elif builtin(argv, state, shell.reader.repo):
        _export(targets, state)
    else:
        inner = unwrap(argv)
        call = Call(
            argv=tuple(inner.argv),
            trail=(*state.trail, place),
            cwd=joined(state.cwd, inner.folder),
            env=state.env | assigned | inner.env,
            doubts=state.doubts,
            step=shell.step,
            stdin=node.stdin,
            writes=tuple(joined(state.cwd, to) for to, how in targets.items() if how == ">"),
            wrapper=inner.wrapper,
        )
        _program(shell, call, state)
        if argv[0] == "exec" and len(argv) > 1:
            state.ended = "exit"


def _arguments(words: list[str], state: State, shell: Shell, line: int) -> list[str]:
    """Nothing is split inside `[[ ]]`, nor in the assignments that `export` takes."""
    substitute = shell.substitution(state, line)
    if words[:1] in (["[["], ["export"], ["local"]):
        return [whole(word, state, substitute) for word in words]
    return fields(words, state, substitute)


def _export(targets: dict[str, str], state: State) -> None:
    name, equals, value = state.output.partition("=")
    for target in set(targets).intersection(EXPORTS) if equals else ():
        state.env[f"{target} {name}"] = value


def _function(shell: Shell, argv: list[str], state: State) -> None:
    if state.depth > MOST_DEPTH:
        return
    outer = state.origin, state.arguments, state.depth, state.doubts
    body, state.origin = state.functions[argv[0]]
    state.arguments, state.depth = (state.arguments[0], *argv[1:]), state.depth + 1
    shell.command(body, state)
    state.origin, state.arguments, state.depth = outer[:3]
    if state.ended == "return":
        state.ended, state.doubts = None, outer[3]


def _program(shell: Shell, call: Call, state: State) -> None:
    if call.program in ("source", ".") and len(call.argv) > 1:
        _source(shell, call, state)
        return
    child = replace(state.copy(), env=dict(call.env), cwd=call.cwd, status=0)
    calls = len(shell.job.calls)
    if any(
        follow(shell, call, child) for follow in (_script, make.follow, npm.follow, tasks.follow)
    ):
        state.collect(child)
        if inner := tuple(shell.job.calls[calls:]):
            shell.record(replace(call, inner=inner), state)
    elif not shell.record(call, state):
        causes = unknown_in(*call.argv) or Unknown()
        is_diff = call.program == "git" and "diff" in call.argv
        causes = Unknown(causes.causes | {PATHS}) if is_diff else causes
        is_question = call.program in _QUESTIONS or is_diff or call.argv[0].startswith("((")
        state.status = causes if is_question else 0
        state.output = WORKSPACE if "--show-toplevel" in call.argv else str(causes)


def _source(shell: Shell, call: Call, state: State) -> None:
    file = joined(call.cwd, call.argv[1])
    outer = state.origin, state.trail, state.depth
    state.origin, state.trail, state.depth = Place(file), call.trail, state.depth + 1
    state.status = 0
    shell.play(shell.reader.repo.parsed(file, str) or "", state)
    state.origin, state.trail, state.depth = outer
    state.ended = None if state.ended == "return" else state.ended


def _script(shell: Shell, call: Call, state: State) -> bool:
    """`bash x.sh`, `./x.sh` and `sh -c "..."`."""
    flags: list[str] = []
    words = list(call.argv)
    if is_named := call.program in _SHELLS:
        words.pop(0)
        while words and (words[0].startswith(("-", "+")) or words[0] == "pipefail"):
            flags.append(words.pop(0))
    if is_named and (not words or any(re.fullmatch(r"-\w*c\w*", flag) for flag in flags)):
        text: str | None = words.pop(0) if words else call.stdin
        origin = call.place.down(bool(call.stdin))
    else:
        origin = Place(joined(call.cwd, words[0]))
        text = shell.reader.repo.parsed(origin.file, str) if is_named or "/" in words[0] else None
    if text is None or "-n" in flags:
        return False
    if not is_named:
        shebang = _SHEBANG.match(text)
        if not shebang and (text.startswith("#!") or not words[0].endswith(".sh")):
            return False
        flags = shebang[1].split() if shebang else []
    child = state.child(call.place, origin)
    child.arguments = tuple(words) or ("",)
    set_options(flags, child)
    shell.play(text, child)
    state.collect(child)
    return True


def _stop(status: int, state: State) -> None:
    """The rest of a chain is skipped, which settles a status that was unknown."""
    if isinstance(state.status, Unknown):
        state.status = status


def _sets_off_errexit(node: syntax.Node) -> bool:
    """A compound command's own status does not: whatever failed inside it has had its turn."""
    return isinstance(node, syntax.Simple) or (isinstance(node, syntax.Group) and node.subshell)
