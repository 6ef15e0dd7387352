"""The commands whose effect on a script the audit knows."""

import fnmatch
import operator
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from floorline.tools.audit.expressions import Truth, Unknown, both, either, negated, unknown_in
from floorline.tools.audit.repo import WORKSPACE, Repo, joined
from floorline.tools.audit.shell.state import Ending, State, Status

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
EXPORTS = ("GITHUB_ENV", "GITHUB_OUTPUT")
"""`echo name=value >> $GITHUB_ENV` is kept as the variable `GITHUB_ENV name`."""

_ENDINGS: dict[str, Ending] = {e: e for e in ("exit", "return", "break", "continue")}
_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def builtin(argv: Sequence[str], state: State, repo: Repo) -> bool:
    """Simulate the command if it is one of the shell's own. False if it is not."""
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


PYTHON = re.compile(r"(?:python|pypy)[\d.]*|py")
_UV = "--with -w --from --python -p --extra --group --only-group --package --env-file --index"
_FOLDER_FLAGS = ("--directory", "-C", "--dir", "--cwd")
_WRAPPERS = {
    "uv run": f"{_UV} --with-requirements --with-editable --no-group --project --directory",
    "uv tool run": _UV,
    "uvx": _UV,
    "pipx run": "--spec --python",
    "poetry run": "-C --directory",
    "pipenv run": "",
    "pdm run": "-p",
    "hatch run": "",
    "rye run": "",
    "pixi run": "-e --environment",
    "conda run": "-n --name -p --prefix --cwd",
    "micromamba run": "-n --name -p --prefix",
    "coverage run": "--source --rcfile --include --omit",
    "npx": "-p --package",
    "bunx": "-p --package",
    "npm exec": "-p --package",
    "pnpm exec": "",
    "pnpm dlx": "--package",
    "yarn dlx": "-p",
    "bundle exec": "",
    "nix develop": "",
    "nix shell": "",
    "env": "-u -C",
    "cross-env": "",
    "dotenv": "-e -f",
    "time": "",
    "timeout": "-k -s --signal --kill-after",
    "sudo": "-u",
    "nice": "-n",
    "nohup": "",
    "stdbuf": "",
    "xvfb-run": "-s -n",
    "exec": "",
    "docker run": "-e --env -v --volume -w --workdir --name -p --network -u --user --env-file",
    "docker compose run": "-e --env -v --volume -w --workdir --name -u --user",
    "docker compose exec": "-e --env -w --workdir -u --user",
}
_TAKE_AN_OPERAND = ("timeout", "docker run", "docker compose run", "docker compose exec")


@dataclass
class Unwrapped:
    """`env` and `folder` are what the wrappers set for the command. `wrapper` is the innermost."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    wrapper: str = ""


def unwrap(argv: list[str]) -> Unwrapped:
    """A Python module comes out as `python -m NAME ...`, with the interpreter's flags dropped."""
    found = Unwrapped(argv)
    for _ in range(10):
        inner = _unwrap_once(found)
        if not inner:
            break
        found.argv = inner
    return found


def _unwrap_once(found: Unwrapped) -> list[str]:
    first, *rest = found.argv
    program = posixpath.basename(first).removesuffix(".exe")
    if assignment := ASSIGNMENT.fullmatch(first):
        found.env[assignment[1]] = assignment[3]
        return rest
    if PYTHON.fullmatch(program) or (unknown_in(first) and rest[:1] == ["-m"]):
        while rest and re.fullmatch(r"-[uBOIsPEbq]+|-[WX].*", rest[0]):
            rest = rest[2:] if rest[0] in ("-W", "-X") else rest[1:]
        if rest[:1] == ["-m"] and rest[1:2] in (["coverage"], ["uv"], ["pipx"], ["poetry"]):
            return rest[1:]
        found.argv = ["python", *rest]
        return []
    for size in (2, 1, 0):
        if (wrapper := " ".join([program, *rest[:size]])) in _WRAPPERS:
            return _after_flags(rest[size:], wrapper, found)
    if tool := re.fullmatch(r"([\w-]+)(?:\[[\w,]*\])?(?:@|==).+", first):
        return [tool[1], *rest]
    return []


def _after_flags(words: list[str], wrapper: str, found: Unwrapped) -> list[str]:
    if wrapper.startswith("nix "):
        starts = (at + 1 for at, word in enumerate(words) if word in ("-c", "--command"))
        return words[next(starts, len(words)) :]
    valued, at, found.wrapper = _WRAPPERS[wrapper].split(), 0, wrapper
    while at < len(words) and words[at].startswith("-"):
        flag, equals, value = words[at].partition("=")
        if flag == "-m":
            return ["python", *words[at:]]
        if flag in valued and not equals:
            at += 1
            value = "".join(words[at : at + 1])
        found.folder = value if flag in _FOLDER_FLAGS else found.folder
        at += 1
    return words[at + (wrapper in _TAKE_AN_OPERAND) :]


def option(argv: Sequence[str], *flags: str) -> list[str]:
    """The values that a command line gives to a flag, as `--flag value` or `--flag=value`."""
    spaced = [value for flag, value in pairwise(argv) if flag in flags]
    return spaced + [
        word.partition("=")[2]
        for word in argv
        if word.startswith(tuple(f"{flag}=" for flag in flags))
    ]


def operands(argv: Sequence[str], valued: str) -> list[str]:
    """The words that are neither flags nor values of the flags that `valued` lists."""
    flags = valued.split()
    pairs = zip(("", *argv), argv, strict=False)
    return [word for before, word in pairs if not word.startswith("-") and before not in flags]
