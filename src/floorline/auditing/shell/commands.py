"""Playing one simple command, and following it into the scripts that it runs."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from floorline.auditing.documents import Place
from floorline.auditing.repo import WORKSPACE, joined
from floorline.auditing.shell import make, npm, tasks
from floorline.auditing.shell.builtins import ASSIGNMENT, EXPORTS, builtin, set_options
from floorline.auditing.shell.expanding import fields, whole
from floorline.auditing.shell.state import State
from floorline.auditing.shell.syntax import Simple
from floorline.auditing.shell.wrappers import unwrap
from floorline.auditing.trace import MOST_DEPTH, Call, Why
from floorline.auditing.unknowns import PATHS, Unknown, unknown_in

if TYPE_CHECKING:
    from floorline.auditing.shell.playing import Shell

_SHELLS = ("bash", "sh", "zsh", "dash", "ksh")
_QUESTIONS = ("grep", "egrep", "rg", "diff", "cmp", "which", "command", "jq", "read")
_SHEBANG = re.compile(r"#![^\n]*?\b(?:ba|z|da|k)?sh\b([^\n]*)")


def simple(shell: "Shell", node: Simple, state: State) -> None:
    place, substitute = state.origin.down(node.line), shell.substitution(state, node.line)
    words, assigned, tripped = list(node.words), {}, state.tripped
    while words and (found := ASSIGNMENT.fullmatch(words[0])):
        words.pop(0)
        before = state.env.get(found[1], "") + " " * found[3].startswith("(") if found[2] else ""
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


def _arguments(words: list[str], state: State, shell: "Shell", line: int) -> list[str]:
    """Nothing is split inside `[[ ]]`, nor in the assignments that `export` takes."""
    substitute = shell.substitution(state, line)
    if words[:1] in (["[["], ["export"], ["local"]):
        return [whole(word, state, substitute) for word in words]
    return fields(words, state, substitute)


def _export(targets: dict[str, str], state: State) -> None:
    name, equals, value = state.output.partition("=")
    for target in set(targets).intersection(EXPORTS) if equals else ():
        state.env[f"{target} {name}"] = value


def _function(shell: "Shell", argv: list[str], state: State) -> None:
    if state.depth > MOST_DEPTH:
        return
    outer = state.origin, state.arguments, state.depth, state.doubts
    body, state.origin = state.functions[argv[0]]
    state.arguments, state.depth = (state.arguments[0], *argv[1:]), state.depth + 1
    shell.command(body, state)
    state.origin, state.arguments, state.depth = outer[:3]
    if state.ended == "return":
        state.ended, state.doubts = None, outer[3]


def _program(shell: "Shell", call: Call, state: State) -> None:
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


def _source(shell: "Shell", call: Call, state: State) -> None:
    file = joined(call.cwd, call.argv[1])
    outer = state.origin, state.trail, state.depth
    state.origin, state.trail, state.depth = Place(file), call.trail, state.depth + 1
    state.status = 0
    shell.play(shell.reader.repo.parsed(file, str) or "", state)
    state.origin, state.trail, state.depth = outer
    state.ended = None if state.ended == "return" else state.ended


def _script(shell: "Shell", call: Call, state: State) -> bool:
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
