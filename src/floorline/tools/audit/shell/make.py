"""Reading a Makefile, and following `make` into the recipes that it would run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from floorline.tools.audit.expressions import (
    Truth,
    Unknown,
    is_key_variable,
    negated,
    secret,
    unknown_in,
)
from floorline.tools.audit.repo import WORKSPACE, Place, Repo, joined
from floorline.tools.audit.shell.builtins import ASSIGNMENT, operands, option, set_options
from floorline.tools.audit.shell.state import Player, State
from floorline.tools.audit.trace import MOST_DEPTH, Call, Caveat, Why, doubts_of

_VARIABLE = re.compile(r"(?:(?:export|override) +)?([\w.-]+) *(::?|[?+!])?= *(.*)")
_RULE = re.compile(r"([^:=#]+)::?(?!=)([^;=]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$(?:\$|[@<^]|\([^()$]*\)|\{[^{}$]*\})")
_CONDITION = re.compile(r"(ifeq|ifneq|ifdef|ifndef)\b\s*(.*)")
_DOLLAR = "\ue002"
_LONGEST = 20_000
_NAMES = ("GNUmakefile", "makefile", "Makefile")
_FAILED = 2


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


def follow(shell: Player, call: Call, state: State) -> bool:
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
    shell: Player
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
