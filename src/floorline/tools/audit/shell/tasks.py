"""Following task runners into their recipes. All stop at the first line that fails."""

import ast
import fnmatch
import json
import posixpath
import re
import shlex
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from floorline.tools.audit.expressions import (
    Truth,
    Unknown,
    is_key_variable,
    negated,
    secret,
    unknown_in,
)
from floorline.tools.audit.repo import WORKSPACE, Place, Repo, Table, Text, joined, read_yaml
from floorline.tools.audit.shell.builtins import ASSIGNMENT, operands, option, set_options
from floorline.tools.audit.shell.state import State
from floorline.tools.audit.trace import MOST_DEPTH, Call, Caveat, Why, doubts_of

if TYPE_CHECKING:
    from floorline.tools.audit.shell.player import Shell

# Reading a Makefile: its variables, and each target's prerequisites and recipe.

_VARIABLE = re.compile(r"(?:(?:export|override) +)?([\w.-]+) *(::?|[?+!])?= *(.*)")
_RULE = re.compile(r"([^:=#]+)::?(?!=)([^;=]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$(?:\$|[@<^]|\([^()$]*\)|\{[^{}$]*\})")
_CONDITION = re.compile(r"(ifeq|ifneq|ifdef|ifndef)\b\s*(.*)")
_DOLLAR = "\ue002"
_LONGEST = 20_000


@dataclass(frozen=True)
class Line:
    text: str
    place: Place
    doubts: tuple[Caveat, ...]


@dataclass
class Target:
    prerequisites: list[str] = field(default_factory=list)
    recipe: list[Line] = field(default_factory=list)


class Makefile:
    """`overrides` are the variables given on the command line."""

    def __init__(
        self, repo: Repo, folder: str, env: Mapping[str, str], overrides: Mapping[str, str]
    ) -> None:
        self.repo, self.folder, self.overrides = repo, folder, overrides
        self.variables = {**env, "MAKE": "make", "CURDIR": f"{WORKSPACE}/{folder}", **overrides}
        self.targets: dict[str, Target] = {}
        self._read: set[str] = set()
        self._current: list[Target] = []
        self._conditions: list[tuple[Truth, Place, str]] = []

    def read(self, file: str) -> None:
        if file in self._read:
            return
        self._read.add(file)
        for text, number in logical_lines(self.repo.parsed(file, str) or ""):
            place = Place(file, number)
            doubts = tuple(doubt for entry in self._conditions for doubt in doubts_of(*entry))
            if text.startswith("\t") and self._current:
                for target in self._current:
                    target.recipe.append(Line(text[1:], place, doubts))
            elif text := text.replace("\\\n", " ").partition("#")[0].strip():
                self._statement(" ".join(text.split()), place, doubts)

    def _statement(self, text: str, place: Place, doubts: tuple[Caveat, ...]) -> None:
        first, _, rest = text.partition(" ")
        if condition := _CONDITION.match(text):
            self._conditions.append((self._truth(*condition.groups()), place, text))
        elif first in ("else", "endif") and self._conditions:
            truth, place, text = self._conditions.pop()
            other = Unknown() if rest and truth is not True else negated(truth)
            self._conditions += [(other, place, text)] * (first == "else")
        elif first in ("include", "-include", "sinclude"):
            for name in self.expand(rest).split():
                self.read(joined(self.folder, name))
        elif variable := _VARIABLE.fullmatch(text):
            if all(truth is not False for truth, _, _ in self._conditions):
                self._assign(*variable.groups())
        elif rule := _RULE.fullmatch(text):
            names = self.expand(rule[1]).split()
            self._current = [self.targets.setdefault(name, Target()) for name in names]
            for target in self._current:
                target.prerequisites += self.expand(rule[2]).split()
                target.recipe += [Line(rule[3], place, doubts)] if rule[3] else []

    def _assign(self, name: str, how: str | None, value: str) -> None:
        if name in self.overrides or (how == "?" and name in self.variables):
            return
        if how == "+":
            value = f"{self.variables.get(name, '')} {value}"
        elif how == "!":
            value = str(Unknown())
        self.variables[name] = self._expanded(value, {}) if how in (":", "::") else value

    def _truth(self, keyword: str, text: str) -> Truth:
        if keyword.endswith("def"):
            value = self.expand(f"$({text})")
            truth = unknown_in(value) or bool(value)
        else:
            left, comma, right = self.expand(text).strip("()").partition(",")
            truth = unknown_in(left, right) or (
                left.strip() == right.strip() if comma else Unknown()
            )
        return negated(truth) if keyword.startswith("ifn") else truth

    def expand(self, text: str, automatic: Mapping[str, str] | None = None) -> str:
        """`automatic` gives `$@`, `$<` and `$^`."""
        return self._expanded(text, automatic or {}).replace(_DOLLAR, "$")

    def _expanded(self, text: str, automatic: Mapping[str, str]) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[0][1:].strip("(){}")
            if name == "$":
                return _DOLLAR
            if " " in name or ":" in name:  # a function of make's own
                return str(unknown_in(name) or Unknown())
            unset = str(secret(name)) if is_key_variable(name) else ""
            return automatic.get(name, self.variables.get(name, unset))[:_LONGEST]

        for _ in range(MOST_DEPTH):
            text, count = _REFERENCE.subn(value, text[:_LONGEST], count=200)
            if not count:
                break
        return text


def logical_lines(text: str) -> Iterator[tuple[str, int]]:
    number, in_define = 1, False
    for line in re.split(r"(?<!\\)\n", text):
        in_define = in_define or line.startswith("define ")
        if not in_define:
            yield line, number
        in_define = in_define and not line.startswith("endef")
        number += line.count("\n") + 1


# The tasks that a pyproject.toml defines for Poe, taskipy, PDM, Hatch and tox.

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


RecipeLine = tuple[str, Place]
_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")
_RECIPE = re.compile(r"@?([\w-]+)[^:]*:(?!=)([^#]*)")


def follow(shell: "Shell", call: Call, state: State) -> bool:
    repo = shell.reader.repo
    read = {"just": _just, "tox": _tox, "task": _taskfile, "nox": _nox}.get(call.program)
    lines = list(read(repo, call) if read else ()) or list(tasks(repo, call))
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
            commands.setdefault(section, []).append((filled(text), Place(file, number)))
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


# Following `make` into the recipes that it would run.

_NAMES = ("GNUmakefile", "makefile", "Makefile")
_FAILED = 2


def follow_make(shell: "Shell", call: Call, state: State) -> bool:
    if call.program not in ("make", "gmake"):
        return False
    repo = shell.reader.repo
    folder = joined(call.cwd, "/".join(option(call.argv, "-C", "--directory")))
    names = option(call.argv, "-f", "--file") or _NAMES
    file = next((path for name in names if repo.has(path := joined(folder, name))), None)
    if file is None:
        return False
    if {"-n", "--dry-run", "--just-print"}.intersection(call.argv):
        return True
    words = operands(call.argv[1:], "-C --directory -f --file")
    overrides = {found[1]: found[3] for found in map(ASSIGNMENT.fullmatch, words) if found}
    makefile = Makefile(repo, folder, call.env, overrides)
    makefile.read(file)
    shell.reader.spend(call.place, len(makefile.targets) // 10)
    first = [name for name in makefile.targets if not name.startswith(".") and "%" not in name][:1]
    goals = [word for word in words if not ASSIGNMENT.fullmatch(word) and not word.isdigit()]
    goals = goals or makefile.expand("$(.DEFAULT_GOAL)").split() or first
    state.cwd = folder
    state.env.update(overrides)
    making = _Making(shell, call, makefile, state)
    for goal in goals:
        making.make(goal)
    return any(goal in makefile.targets for goal in goals)


@dataclass
class _Making:
    shell: "Shell"
    call: Call
    makefile: Makefile
    state: State
    made: set[str] = field(default_factory=set)

    def make(self, name: str) -> None:
        if name in self.made or name not in self.makefile.targets:
            return
        self.made.add(name)
        target = self.makefile.targets[name]
        for prerequisite in target.prerequisites:
            self.make(prerequisite)
        needed = target.prerequisites
        automatic = {"@": name, "<": "".join(needed[:1]), "^": " ".join(needed)}
        for line in self._scripts(target.recipe):
            if self.state.succeeded is not False:
                self._play(line, name, automatic)

    def _scripts(self, recipe: list[Line]) -> list[Line]:
        """Each line has a shell of its own, unless the file asks for one."""
        if ".ONESHELL" not in self.makefile.targets or not recipe:
            return recipe
        text = "\n".join([recipe[0].text, *(line.text.lstrip("@-+ \t") for line in recipe[1:])])
        return [Line(text, recipe[0].place, sum((line.doubts for line in recipe), ()))]

    def _play(self, line: Line, target: str, automatic: dict[str, str]) -> None:
        text = self.makefile.expand(line.text, automatic)
        script = text.lstrip("@-+ \t")
        child = self.state.child(self.call.place, line.place)
        child.doubts += line.doubts
        set_options(self.makefile.expand("$(SHELL) $(.SHELLFLAGS)").split(), child)
        self.shell.play(script, child)
        if any(doubt.why is Why.NEVER for doubt in line.doubts):
            return
        self.state.collect(child)
        ignoring = self._ignoring(text.removesuffix(script), target)
        if ignoring:
            self.state.lose(Why.SWALLOWED, line.place, ignoring)
        self.state.status = _FAILED if self.state.succeeded is False and not ignoring else 0

    def _ignoring(self, prefix: str, target: str) -> str | None:
        """What tells make to carry on after a failure, if anything does."""
        ignored = self.makefile.targets.get(".IGNORE")
        if "-" in prefix:
            return "a recipe line that starts with -"
        if ignored and target in (ignored.prerequisites or [target]):
            return ".IGNORE"
        flags = [*self.call.argv, *self.makefile.expand("$(MAKEFLAGS)").split()]
        is_told = any(re.fullmatch(r"-[ks]*i[ks]*|--ignore-errors", flag) for flag in flags)
        return "make -i" if is_told else None


# Following `npm run`, and its like in pnpm, Yarn and Bun, into package.json.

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


def follow_npm(shell: "Shell", call: Call, state: State) -> bool:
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
