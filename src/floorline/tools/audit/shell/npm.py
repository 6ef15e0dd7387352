"""Following `npm run`, and its like in pnpm, Yarn and Bun, into package.json."""

import fnmatch
import json
import posixpath
import re
import shlex
from dataclasses import dataclass

from floorline.tools.audit.repo import Place, Repo, joined
from floorline.tools.audit.shell.builtins import operands, option
from floorline.tools.audit.shell.state import Player, State
from floorline.tools.audit.trace import Call

MANAGERS = ("npm", "pnpm", "yarn", "bun")
_SEQUENCERS = ("npm-run-all", "run-s", "run-p")
_FOLDER = ("--prefix", "-C", "--dir", "--cwd")
_WORKSPACE = ("-w", "--workspace", "--filter", "-F")


@dataclass(frozen=True)
class Package:
    """`scripts` gives each script's text and line."""

    name: str
    scripts: dict[str, tuple[str, int]]


def _package(text: str) -> Package | None:
    try:
        document = json.loads(text)
        name, scripts = str(document.get("name")), dict(document.get("scripts", {}))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
    lines: dict[str, int] = {}
    start = text.count("\n", 0, max(0, text.find('"scripts"')))
    for number, line in enumerate(text.split("\n")[start:], start + 1):
        for key in re.findall(r'"([^"]{1,200})"\s*:', line):
            lines.setdefault(key, number)
    return Package(name, {key: (str(text), lines.get(key, 1)) for key, text in scripts.items()})


def follow(shell: Player, call: Call, state: State) -> bool:
    if call.program not in MANAGERS + _SEQUENCERS:
        return False
    words = operands(call.argv[1:], " ".join(_FOLDER + _WORKSPACE))
    selectors = option(call.argv, *_WORKSPACE)
    if words[:1] == ["workspace"]:
        selectors, words = words[1:2], words[2:]
    words = words[1:] if words[:1] in (["run"], ["run-script"]) else words
    file = _package_file(shell.reader.repo, call, selectors)
    package = shell.reader.repo.parsed(file, _package)
    if not words or package is None:
        return False
    if call.program in _SEQUENCERS:
        names = [name for word in words for name in fnmatch.filter(package.scripts, word)]
        extra = []
    else:
        names = [words[0]] * (words[0] in package.scripts)
        extra = [word for word in call.argv[call.argv.index(words[0]) + 1 :] if word != "--"]
    for name, stage in ((name, stage) for name in names for stage in ("pre", "", "post")):
        if stage + name in package.scripts and state.succeeded is not False:
            text, line = package.scripts[stage + name]
            child = state.child(call.place, Place(file, line))
            child.cwd = posixpath.dirname(file)
            shell.play(text if stage else f"{text} {shlex.join(extra)}", child)
            state.collect(child)
    return bool(names)


def _package_file(repo: Repo, call: Call, selectors: list[str]) -> str:
    folder = joined(call.cwd, "".join(option(call.argv, *_FOLDER)[:1]))
    for file in repo.files if selectors else ():
        home, name = posixpath.split(file)
        found = repo.parsed(file, _package) if name == "package.json" else None
        if found and (selectors[0] == found.name or joined(folder, selectors[0]) == home):
            return file
    return repo.nearest(folder, "package.json")
