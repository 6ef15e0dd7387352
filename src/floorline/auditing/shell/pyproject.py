"""The tasks that a pyproject.toml defines for Poe, taskipy, PDM, Hatch and tox."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from typing import Any

from floorline.auditing.documents import Place
from floorline.auditing.repo import Repo
from floorline.auditing.shell.wrappers import operands, option
from floorline.auditing.trace import Call

_RUNNERS = {"poe": "poe", "task": "taskipy"}


def filled(command: str) -> str:
    """With the defaults of tox's and Hatch's placeholders."""
    return re.sub(r"\{(?:pos)?args:?([^{}]*)\}", r"\1", command).replace("{toxinidir}", ".")


def tasks(repo: Repo, call: Call) -> Iterator[tuple[str, Place]]:
    """The commands of the task that the call names. One whose failure is ignored starts with -."""
    if call.program not in (*_RUNNERS, "tox") and call.wrapper not in ("pdm run", "hatch run"):
        return
    file = repo.nearest(call.cwd, "pyproject.toml")
    table, names = _wanted(call, repo.parsed(file, _tools))
    text = repo.parsed(file, str) or ""
    for name in names:
        for command in _commands(table.pop(name, None), table):
            at = next((at for at in map(text.find, (command, name)) if at >= 0), 0)
            yield filled(command), Place(file, text.count("\n", 0, at) + 1)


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
            excuse = "-" * any(task.get(key) is True for key in ("ignore_fail", "ignore_outcome"))
            for key in ("cmd", "shell", "ref", "sequence", "composite", "commands"):
                value = task.get(key)
                value = [value] if key == "cmd" else value
                yield from (excuse + command for command in _commands(value, others))
