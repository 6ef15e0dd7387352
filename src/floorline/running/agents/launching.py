"""Starting commands in a copy: their words, their environment, and paths in what they print."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from floorline.model.agents import AgentSpec
from floorline.model.targets import Command
from floorline.project import git
from floorline.running.agents.golden import gold_paths
from floorline.running.commands import environment, fill
from floorline.running.job import Job
from floorline.running.python.launch import interpreter

_INTERPRETER = re.compile(
    r"(?:python[\d.]*|pypy[\d.]*|node|bun|ruby|perl|(?:ba|z|da)?sh)(?:\.exe)?"
)
_WORD = re.compile(r"""\s*("[^"$`\\]*"|'[^']*'|[^\s"'$`\\;&|<>(){}]+)(?=\s|$)""")
_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "CDPATH")
_LEFT_OUT = (
    "_",
    "OLDPWD",
    "PYTEST_CURRENT_TEST",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STEP_SUMMARY",
)


class Launcher:
    def __init__(self, job: Job, spec: AgentSpec) -> None:
        self._root = job.project.root.resolve()
        self._checkout = (git.top_level(self._root) or self._root).resolve()
        self._gold = gold_paths(job.project)
        self._wrap = spec.wrap
        self._args = {"root": str(self._root), "python": interpreter(job.project), **job.suite.args}
        self._env = self._unlinked(environment(job)) | dict(job.env)

    def agent(self, command: Command, copy: Path, session: str | None) -> Command:
        args = {"workspace": str(copy), "session": session or "", **self._args}
        return self._wrapped(self._located(fill(command, args), copy), copy)

    def test(self, command: Command, copy: Path) -> Command:
        """Tests run what the agent wrote, so they go in the sandbox too."""
        return self._wrapped(fill(command, {"python": self._args["python"]}), copy)

    def environment(self, copy: Path) -> dict[str, str]:
        """git stops looking for a repo at the copy, also if the agent deletes its `.git`."""
        return self._env | {"PWD": str(copy), "GIT_CEILING_DIRECTORIES": str(copy.parent)}

    def relative(self, printed: bytes, copy: Path) -> str:
        """What was printed, with paths that are the same in every run and on every machine."""
        text = printed.decode("utf-8-sig", errors="replace")
        places = ((f"{copy}{os.sep}", ""), (str(copy), "."), (f"{self._root}{os.sep}", "{root}/"))
        for path, short in places:
            for spelling in dict.fromkeys((path, json.dumps(path)[1:-1])):
                text = text.replace(spelling, short)
        return text

    def _wrapped(self, command: Command, copy: Path) -> Command:
        if self._wrap is None:
            return command
        args = {"workspace": str(copy), **self._args}
        wrap = self._located(fill(self._wrap, args), copy)
        shell = ["cmd", "/c"] if sys.platform == "win32" else ["sh", "-c"]
        words = [*shell, command] if isinstance(command, str) else command
        if isinstance(wrap, list):
            return [*wrap, *words]
        return " ".join([wrap, *map(_quoted, words)])

    def _located(self, command: Command, copy: Path) -> Command:
        """The program, or an interpreter's script, may be named relative to floorline.toml."""
        words, ends = (command, []) if isinstance(command, list) else _leading_words(command)
        homes = {place: self._home(words[place], copy, place) for place in _program_places(words)}
        if isinstance(command, list):
            return [homes.get(place) or word for place, word in enumerate(words)]
        for place, home in sorted(homes.items(), reverse=True):
            if home:
                start, end = ends[place]
                command = command[:start] + _quoted(home) + command[end:]
        return command

    def _home(self, word: str, copy: Path, place: int) -> str | None:
        on_path = place == 0 and "/" not in word and os.sep not in word
        here = os.path.isfile(self._root / word) and not os.path.exists(copy / word)  # noqa: PTH110, PTH113
        return str(self._root / word) if here and not on_path else None

    def _unlinked(self, env: Mapping[str, str]) -> dict[str, str]:
        """The environment less what says where the checkout is, or imports code from it."""
        inherited = git.clean_environment()
        kept = {
            name: value
            for name, value in env.items()
            if name not in _LEFT_OUT
            and (name in inherited or not name.startswith("GIT_"))
            and not self._leads_back(name, value)
        }
        for name in kept.keys() & _SEARCH_PATHS:
            entries = kept[name].split(os.pathsep)
            kept[name] = os.pathsep.join(entry for entry in entries if not self._inside(entry))
        return kept

    def _leads_back(self, name: str, value: str) -> bool:
        if name == "HOME" or name in _SEARCH_PATHS or not self._inside(value):
            return False
        path = Path(os.path.realpath(value))
        is_place = name in ("VIRTUAL_ENV", "TMPDIR")
        return is_place or path in (self._root, self._checkout, *self._gold)

    def _inside(self, value: str) -> bool:
        return Path(value).is_absolute() and Path(os.path.realpath(value)).is_relative_to(
            self._checkout
        )


def _quoted(word: str) -> str:
    return str(fill("{word}", {"word": word}))


def _leading_words(command: str) -> tuple[list[str], list[tuple[int, int]]]:
    """The plain words that a shell command starts with, and where each stands."""
    found = []
    word = _WORD.match(command)
    while word:
        found.append(word)
        word = _WORD.match(command, word.end())
    return [shlex.split(word[1])[0] for word in found], [word.span(1) for word in found]


def _program_places(words: list[str]) -> list[int]:
    if not words or not _INTERPRETER.fullmatch(Path(words[0]).name):
        return [0][: len(words)]
    script = next((n for n, word in enumerate(words) if n and not word.startswith("-")), None)
    is_code = any(word in ("-c", "-m", "-e") for word in words[:script])
    return [0] if script is None or is_code else [0, script]
