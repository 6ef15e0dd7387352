"""Following just, Task, tox, nox, Poe, taskipy, PDM and Hatch into their recipes.

All stop at the first line that fails.
"""

import ast
import re
import shlex
import tomllib
import warnings
from collections.abc import Iterator
from typing import Any

from floorline.tools.audit.expressions import (
    Unknown,
)
from floorline.tools.audit.repo import Place, Repo, Table, Text, joined, read_yaml
from floorline.tools.audit.shell.builtins import operands, option
from floorline.tools.audit.shell.make import logical_lines
from floorline.tools.audit.shell.state import Player, State
from floorline.tools.audit.trace import Call, Why

_RUNNERS = {"poe": "poe", "task": "taskipy"}
RecipeLine = tuple[str, Place]
_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")
_RECIPE = re.compile(r"@?([\w-]+)[^:]*:(?!=)([^#]*)")


def follow(shell: Player, call: Call, state: State) -> bool:
    repo = shell.reader.repo
    read = {"just": _just, "tox": _tox, "task": _taskfile, "nox": _nox}.get(call.program)
    lines = list(read(repo, call) if read else ()) or list(_pyproject(repo, call))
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


def _excuse(is_ignored: bool) -> str:
    """What a line starts with when its failure is ignored."""
    return "-" if is_ignored else ""


def _just(repo: Repo, call: Call) -> Iterator[RecipeLine]:
    file = next(filter(repo.has, (repo.nearest(call.cwd, n) for n in ("justfile", "Justfile"))), "")
    recipes: dict[str, tuple[list[str], list[RecipeLine]]] = {}
    body: list[RecipeLine] = []
    for text, number in logical_lines(repo.parsed(file, str) or ""):
        if text[:1].isspace() and text.strip():
            body.append((_TEMPLATE.sub(str(Unknown()), text), Place(file, number)))
        elif recipe := _RECIPE.match(text):
            body = []
            recipes[recipe[1]] = recipe[2].split(), body

    def lines(name: str) -> Iterator[RecipeLine]:
        before, own = recipes.pop(name, ([], []))
        for other in before:
            yield from lines(other)
        is_script = own and own[0][0].lstrip().startswith("#!")
        yield from [("\n".join(text for text, _ in own), own[0][1])] if is_script else own

    for name in operands(call.argv[1:], "") or list(recipes)[:1]:
        yield from lines(name)


def _tox(repo: Repo, call: Call) -> Iterator[RecipeLine]:
    file = joined(call.cwd, "tox.ini")
    commands: dict[str, list[RecipeLine]] = {}
    section = key = ""
    for text, number in logical_lines(repo.parsed(file, str) or ""):
        if text.startswith("["):
            section, key = text.strip("[] "), ""
        elif text[:1].isalpha():
            key, _, text = (part.strip() for part in text.partition("="))
        if key == "commands" and text.strip():
            commands.setdefault(section, []).append((_with_defaults(text), Place(file, number)))
    for name in ",".join(option(call.argv, "-e")).split(","):
        yield from commands.get(f"testenv:{name}", commands.get("testenv", []))


def _taskfile(repo: Repo, call: Call) -> Iterator[RecipeLine]:
    """A task that Task may find up to date, or skip, is not followed."""
    files = (repo.nearest(call.cwd, f"Taskfile.{suffix}") for suffix in ("yml", "yaml"))
    file = next(filter(repo.has, files), "")
    tasks, seen = (repo.parsed(file, _yaml) or Table(Place(file))).table("tasks"), set()

    def lines(name: str) -> Iterator[RecipeLine]:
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
                excuse = _excuse("true" in (own.text("ignore_error"), task.text("ignore_error")))
                script = _TEMPLATE.sub(str(Unknown()), str(text))
                folder = f"cd {shlex.quote(task.text('dir'))} && " if "dir" in task else ""
                line = (text.place if isinstance(text, Text) else own.place).line
                yield excuse + folder + script, Place(file, line)

    words = call.argv[1 : call.argv.index("--") if "--" in call.argv else None]
    for name in operands(words, "") or ["default"]:
        yield from lines(name)


def _yaml(text: str) -> Table:
    return read_yaml(text, "")


def _nox(repo: Repo, call: Call) -> Iterator[RecipeLine]:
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
                    excuse = _excuse(any(keyword.arg == "success_codes" for keyword in keywords))
                    yield excuse + shlex.join(words), Place(file, statement.lineno)
                case ast.If() | ast.Return():  # what follows may not run
                    break


def _statements(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _with_defaults(command: str) -> str:
    """With the defaults of tox's and Hatch's placeholders."""
    return re.sub(r"\{(?:pos)?args:?([^{}]*)\}", r"\1", command).replace("{toxinidir}", ".")


def _pyproject(repo: Repo, call: Call) -> Iterator[RecipeLine]:
    """The commands of the task that the call names. One whose failure is ignored starts with -."""
    if call.program not in (*_RUNNERS, "tox") and call.wrapper not in ("pdm run", "hatch run"):
        return
    file = repo.nearest(call.cwd, "pyproject.toml")
    table, names = _wanted(call, repo.parsed(file, _tools))
    text = repo.parsed(file, str) or ""
    for name in names:
        for command in _commands(table.pop(name, None), table):
            at = next((at for at in map(text.find, (command, name)) if at >= 0), 0)
            yield _with_defaults(command), Place(file, text.count("\n", 0, at) + 1)


def _tools(text: str) -> dict[str, Any]:
    try:
        return _table(tomllib.loads(text), "tool")
    except (ValueError, RecursionError):
        return {}


def _table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return dict(value) if isinstance(value, dict) else {}


def _wanted(call: Call, tools: object) -> tuple[dict[str, Any], list[str]]:
    """The runner's tasks, and the names of those asked for."""
    if call.program in _RUNNERS:
        return _table(tools, _RUNNERS[call.program], "tasks"), operands(call.argv[1:], "")[:1]
    if call.program == "tox":
        return _table(tools, "tox", "env"), ",".join(option(call.argv, "-e")).split(",")
    if call.wrapper == "pdm run":
        return _table(tools, "pdm", "scripts"), [call.program]
    environment, _, name = call.program.rpartition(":")
    return _table(tools, "hatch", "envs", environment or "default", "scripts"), [name]


def _commands(task: object, others: dict[str, Any]) -> Iterator[str]:
    """A task is a command, the name of another task, a list of these, or a table that holds one."""
    match task:
        case str() if task in others:
            yield from _commands(others.pop(task), others)
        case str():
            yield task
        case list():
            for item in task:
                is_words = isinstance(item, list)
                yield from _commands(shlex.join(map(str, item)) if is_words else item, others)
        case dict():
            excuse = _excuse(
                any(task.get(key) is True for key in ("ignore_fail", "ignore_outcome"))
            )
            for key in ("cmd", "shell", "ref", "sequence", "composite", "commands"):
                value = task.get(key)
                value = [value] if key == "cmd" else value
                yield from (excuse + command for command in _commands(value, others))
