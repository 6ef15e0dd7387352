"""Following task runners into their recipes. All stop at the first line that fails."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from floorline.auditing.documents import Place, Table, Text, read_yaml
from floorline.auditing.repo import Repo, joined
from floorline.auditing.shell import pyproject
from floorline.auditing.shell.makefile import logical_lines
from floorline.auditing.shell.state import State
from floorline.auditing.shell.wrappers import operands, option
from floorline.auditing.trace import Call, Why
from floorline.auditing.unknowns import Unknown

if TYPE_CHECKING:
    from floorline.auditing.shell.playing import Shell

Line = tuple[str, Place]
_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")
_RECIPE = re.compile(r"@?([\w-]+)[^:]*:(?!=)([^#]*)")


def follow(shell: "Shell", call: Call, state: State) -> bool:
    repo = shell.reader.repo
    read = {"just": _just, "tox": _tox, "task": _taskfile, "nox": _nox}.get(call.program)
    lines = list(read(repo, call) if read else ()) or list(pyproject.tasks(repo, call))
    for text, place in lines:
        if state.succeeded is False:
            break
        script, child = text.lstrip("@- \t"), state.child(call.place, place)
        shell.play(script, child)
        state.collect(child)
        if "-" in text.removesuffix(script):
            state.lose(Why.SWALLOWED, place, "a recipe line whose failure is ignored")
            state.status = 0
    return bool(lines)


def _just(repo: Repo, call: Call) -> Iterator[Line]:
    file = next(filter(repo.has, (repo.nearest(call.cwd, n) for n in ("justfile", "Justfile"))), "")
    recipes: dict[str, tuple[list[str], list[Line]]] = {}
    body: list[Line] = []
    for text, number in logical_lines(repo.parsed(file, str) or ""):
        if text[:1].isspace() and text.strip():
            body.append((_TEMPLATE.sub(str(Unknown()), text), Place(file, number)))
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
            commands.setdefault(section, []).append((pyproject.filled(text), Place(file, number)))
    for name in ",".join(option(call.argv, "-e")).split(","):
        yield from commands.get(f"testenv:{name}", commands.get("testenv", []))


def _taskfile(repo: Repo, call: Call) -> Iterator[Line]:
    """A task that Task may find up to date, or skip, is not followed."""
    files = (repo.nearest(call.cwd, f"Taskfile.{suffix}") for suffix in ("yml", "yaml"))
    file = next(filter(repo.has, files), "")
    tasks, seen = (repo.parsed(file, _yaml) or Table(Place(file))).table("tasks"), set()

    def lines(name: str) -> Iterator[Line]:
        task = tasks.table(name)
        if name in seen or task.keys() & {"status", "if", "platforms"}:
            return
        seen.add(name)
        for other in task.texts("deps"):
            yield from lines(other)
        for step in task.each("cmds") + task.each("cmd") if task else tasks.each(name):
            own = step if isinstance(step, Table) else Table(tasks.at(name))
            yield from lines(own.text("task"))
            if text := step if isinstance(step, Text) else own.get("cmd"):
                excuse = "-" * ("true" in (own.text("ignore_error"), task.text("ignore_error")))
                script = _TEMPLATE.sub(str(Unknown()), str(text))
                folder = f"cd {shlex.quote(task.text('dir'))} && " * ("dir" in task)
                line = (text.place if isinstance(text, Text) else own.place).line
                yield excuse + folder + script, Place(file, line)

    words = call.argv[1 : call.argv.index("--") if "--" in call.argv else None]
    for name in operands(words, "") or ["default"]:
        yield from lines(name)


def _yaml(text: str) -> Table:
    return read_yaml(text, "")


def _nox(repo: Repo, call: Call) -> Iterator[Line]:
    """The plain `session.run(...)` statements of the sessions that are named."""
    file, flags = joined(call.cwd, "noxfile.py"), ("-s", "-e", "--session", "--sessions")
    names = operands(call.argv[1:], "") if option(call.argv, *flags) else []
    for node in repo.parsed(file, _statements) or []:
        for statement in (
            node.body if isinstance(node, ast.FunctionDef) and node.name in names else ()
        ):
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(attr="run"), given, keywords)):
                    words = (
                        str(word.value if isinstance(word, ast.Constant) else Unknown())
                        for word in given
                        if not isinstance(word, ast.Starred)
                    )
                    excuse = "-" * any(keyword.arg == "success_codes" for keyword in keywords)
                    yield excuse + shlex.join(words), Place(file, statement.lineno)
                case ast.If() | ast.Return():  # what follows may not run
                    break


def _statements(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
