"""Finding the real command behind `uv run`, `npx`, `timeout` and the like."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from floorline.auditing.shell.builtins import ASSIGNMENT
from floorline.auditing.unknowns import unknown_in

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
        inner = _peel(found)
        if not inner:
            break
        found.argv = inner
    return found


def _peel(found: Unwrapped) -> list[str]:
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
