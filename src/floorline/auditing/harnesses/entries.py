"""Which script, module or task a command line starts."""

import re

from floorline.auditing.harnesses.sources import (
    module_file,
)
from floorline.auditing.harnesses.vocabulary import names_an_eval
from floorline.auditing.repo import Repo, joined
from floorline.auditing.shell.npm import MANAGERS
from floorline.auditing.shell.wrappers import operands
from floorline.auditing.trace import Call

INTERPRETERS = (
    "python",
    "node",
    "tsx",
    "ts-node",
    "bun",
    "deno",
    "ruby",
    "Rscript",
    "go",
    "bash",
    "sh",
)
_TASK_RUNNERS = (
    *(*MANAGERS, "make", "just", "task", "tox", "nox", "poe", "invoke", "rake", "cargo"),
    *("gradle", "gradlew", "papermill"),
)
TOOLS = {
    *("pip", "ruff", "black", "mypy", "flake8", "pylint", "isort", "compileall", "py_compile"),
    *("json.tool", "yamllint", "eval", "promptfoo", "deepeval"),
}
_PLUMBING = {"install", "add", "ci", "eslint", "prettier", "tsc", "biome", "vet", "fmt", "-n"}


def entry_of(call: Call, repo: Repo) -> tuple[str | None, str | None]:
    """The name of what the call runs, and its file if the checkout has one."""
    words = [w for w in operands(call.argv[1:], "-c -r --import --loader") if w != "run"]
    installed = repo.parsed(repo.nearest(call.cwd, "pyproject.toml"), _commands) or {}
    if call.program == "python" and call.argv[1:2] == ("-m",) and words:
        is_tool = words[0] in TOOLS
        return (None, None) if is_tool else (words[0], module_file(repo, words[0], call.cwd))
    if call.program in INTERPRETERS + _TASK_RUNNERS:
        if _PLUMBING.intersection(call.argv[1:2]):
            return None, None
        name = words[0] if words else ""
        name = " ".join(words) if call.program in _TASK_RUNNERS and "." not in name else name
    elif module := installed.get(call.program):
        return call.program, module_file(repo, module, call.cwd)
    elif call.program not in TOOLS and ("/" in call.argv[0] or names_an_eval(call.program)):
        name = call.argv[0]
    else:
        return None, None
    file = joined(call.cwd, name)
    return name, file if repo.has(file) and not file.endswith(".sh") else None


def _commands(text: str) -> dict[str, str]:
    """The module behind each command that a pyproject.toml installs."""
    return dict(re.findall(r"""^"?([\w-]+)"? *= *["']([\w.]+):[\w.]+["']""", text, re.MULTILINE))
