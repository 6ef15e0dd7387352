"""Following `make` into the recipes that it would run."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from floorline.auditing.repo import joined
from floorline.auditing.shell.builtins import ASSIGNMENT, set_options
from floorline.auditing.shell.makefile import Line, Makefile
from floorline.auditing.shell.state import State
from floorline.auditing.shell.wrappers import operands, option
from floorline.auditing.trace import Call, Why

if TYPE_CHECKING:
    from floorline.auditing.shell.playing import Shell

_NAMES = ("GNUmakefile", "makefile", "Makefile")
_FAILED = 2


def follow(shell: "Shell", call: Call, state: State) -> bool:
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
