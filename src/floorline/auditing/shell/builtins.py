"""The commands whose effect on a script the audit knows."""

import fnmatch
import operator
import posixpath
import re
from collections.abc import Callable, Sequence

from floorline.auditing.repo import WORKSPACE, Repo, joined
from floorline.auditing.shell.state import Ending, State, Status
from floorline.auditing.unknowns import Truth, Unknown, both, either, negated, unknown_in

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
EXPORTS = ("GITHUB_ENV", "GITHUB_OUTPUT")
"""`echo name=value >> $GITHUB_ENV` is kept as the variable `GITHUB_ENV name`."""

_ENDINGS: dict[str, Ending] = {e: e for e in ("exit", "return", "break", "continue")}
_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def builtin(argv: Sequence[str], state: State, repo: Repo) -> bool:
    """Play the command if it is one of the shell's own. False if it is not."""
    name, arguments = argv[0], list(argv[1:])
    status: Status = 0
    if name in _ENDINGS:
        state.ended = _ENDINGS[name]
        status = _exit_status(arguments, state) if name in ("exit", "return") else 0
    elif name in ("[", "[[", "test"):
        truth = _test(arguments if name == "test" else arguments[:-1], name == "[[", state, repo)
        status = truth if isinstance(truth, Unknown) else int(not truth)
    elif name in ("true", ":", "false"):
        status = int(name == "false")
    elif name == "wait":
        status = state.background if arguments else 0
    elif name in _EFFECTS:
        _EFFECTS[name](arguments, state)
    else:
        return False
    state.status = status
    return True


def _exit_status(arguments: list[str], state: State) -> Status:
    if not arguments:
        return state.status
    if re.fullmatch(r"-?\d{1,9}", arguments[0]):
        return int(arguments[0]) % 256
    return unknown_in(arguments[0]) or Unknown()


def set_options(arguments: Sequence[str], state: State) -> None:
    """The flags of `set`, which are also those of `bash`."""
    is_on = True
    for argument in arguments:
        if re.fullmatch(r"[-+][a-zA-Z]+", argument):
            is_on = argument[0] == "-"
            state.errexit = is_on if "e" in argument else state.errexit
        elif argument == "errexit":
            state.errexit = is_on
        elif argument == "pipefail":
            state.pipefail = is_on


def _export(arguments: list[str], state: State) -> None:
    for found in filter(None, map(ASSIGNMENT.fullmatch, arguments)):
        state.env[found[1]] = found[3]


def _unset(arguments: list[str], state: State) -> None:
    state.env.update(dict.fromkeys(arguments, ""))


def _change_folder(arguments: list[str], state: State) -> None:
    folder = arguments[-1] if arguments else ""
    state.env["OLDPWD"] = f"{WORKSPACE}/{state.cwd}"
    state.cwd = "" if unknown_in(folder) else joined(state.cwd, folder)


def _trap(arguments: list[str], state: State) -> None:
    if {"EXIT", "ERR", "0"}.intersection(arguments[1:]) and re.search(r"\bexit 0", arguments[0]):
        state.trap = f"trap {' '.join(arguments)}"


def _shift(_: list[str], state: State) -> None:
    state.arguments = state.arguments[:1] + state.arguments[2:]


def _printing(text: Callable[[list[str], State], str]) -> Callable[[list[str], State], None]:
    def play(arguments: list[str], state: State) -> None:
        state.output = text([a for a in arguments if a not in ("-e", "-n", "--")], state)

    return play


_EFFECTS: dict[str, Callable[[list[str], State], None]] = {
    "set": set_options,
    "unset": _unset,
    "shift": _shift,
    "trap": _trap,
    "cd": _change_folder,
    "pushd": _change_folder,
    "popd": lambda _, state: _change_folder([state.env.get("OLDPWD", "")], state),
    "echo": _printing(lambda words, _: " ".join(words)),
    "pwd": _printing(lambda _, state: f"{WORKSPACE}/{state.cwd}"),
    "dirname": _printing(lambda words, _: posixpath.dirname("".join(words[:1])) or "."),
    **dict.fromkeys(("export", "local", "declare", "readonly"), _export),
}


def _test(words: list[str], globs: bool, state: State, repo: Repo) -> Truth:
    for joiners, join in ((("||", "-o"), either), (("&&", "-a"), both)):
        if cut := next((n for n, word in enumerate(words) if word in joiners), 0):
            if "(" in words:
                break
            return join(
                *(_test(side, globs, state, repo) for side in (words[:cut], words[cut + 1 :]))
            )
    if words[:1] == ["!"]:
        return negated(_test(words[1:], globs, state, repo))
    return unknown_in(*words) or _settled(words, globs, state, repo)


def _settled(words: list[str], globs: bool, state: State, repo: Repo) -> Truth:
    match words:
        case [] | [_] | ["-n", _]:
            return any(words[-1:])
        case ["-z", text]:
            return not text
        case ["-f" | "-e" | "-s" | "-d" | "-x" | "-r", name]:
            path = joined(state.cwd, name)
            return repo.has(path) or repo.has_folder(path) or Unknown()
        case [left, "=" | "==" | "!=" as sign, right]:
            return (fnmatch.fnmatchcase(left, right) if globs else left == right) == (sign != "!=")
        case [left, sign, right] if re.fullmatch(r"-?\d{1,9} -?\d{1,9}", f"{left} {right}"):
            return _NUMERIC[sign](int(left), int(right)) if sign in _NUMERIC else Unknown()
    return Unknown()
