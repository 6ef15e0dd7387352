"""Following `just` and `tox` into their recipes. Both stop at the first line that fails."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from floorline.auditing.documents import Place
from floorline.auditing.repo import Repo, joined
from floorline.auditing.shell.makefile import logical_lines
from floorline.auditing.shell.state import State
from floorline.auditing.shell.wrappers import operands, option
from floorline.auditing.trace import Call, Why
from floorline.auditing.unknowns import Unknown

if TYPE_CHECKING:
    from floorline.auditing.shell.playing import Shell

Line = tuple[str, Place]
_RECIPE = re.compile(r"@?([\w-]+)[^:]*:(?!=)([^#]*)")


def follow(shell: "Shell", call: Call, state: State) -> bool:
    read = {"just": _just, "tox": _tox}.get(call.program)
    lines = list(read(shell.reader.repo, call)) if read else []
    for text, place in lines:
        if state.succeeded is False:
            break
        script, child = text.lstrip("@- \t"), state.child(call.place, place)
        shell.play(script, child)
        state.collect(child)
        if "-" in text.removesuffix(script):
            state.lose(Why.SWALLOWED, place, "a recipe line that starts with -")
            state.status = 0
    return bool(lines)


def _just(repo: Repo, call: Call) -> Iterator[Line]:
    file = next(filter(repo.has, (repo.nearest(call.cwd, n) for n in ("justfile", "Justfile"))), "")
    recipes: dict[str, tuple[list[str], list[Line]]] = {}
    body: list[Line] = []
    for text, number in logical_lines(repo.parsed(file, str) or ""):
        if text[:1].isspace() and text.strip():
            body.append((re.sub(r"\{\{[^{}]*\}\}", str(Unknown()), text), Place(file, number)))
        elif recipe := _RECIPE.match(text):
            body = []
            recipes[recipe[1]] = recipe[2].split(), body

    def lines(name: str) -> Iterator[Line]:
        before, own = recipes.pop(name, ([], []))
        for other in before:
            yield from lines(other)
        is_script = own and own[0][0].lstrip().startswith("#!")
        yield from [("\n".join(text for text, _ in own), own[0][1])] if is_script else own

    for name in operands(call.argv[1:], "") or list(recipes)[:1]:
        yield from lines(name)


def _tox(repo: Repo, call: Call) -> Iterator[Line]:
    file = joined(call.cwd, "tox.ini")
    commands: dict[str, list[Line]] = {}
    section = key = ""
    for text, number in logical_lines(repo.parsed(file, str) or ""):
        if text.startswith("["):
            section, key = text.strip("[] "), ""
        elif text[:1].isalpha():
            key, _, text = (part.strip() for part in text.partition("="))
        if key == "commands" and text.strip():
            plain = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", text).replace("{toxinidir}", ".")
            commands.setdefault(section, []).append((plain, Place(file, number)))
    for name in ",".join(option(call.argv, "-e")).split(","):
        yield from commands.get(f"testenv:{name}", commands.get("testenv", []))
