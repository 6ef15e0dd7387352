"""The integration tier: does what the agent built pass the case's tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from floorline.errors import counted, listed
from floorline.formats.transcripts.steps import items, mapping
from floorline.graders.base import Effects, Grader, Observed, Ran
from floorline.graders.support.gold import refuse_bad_gold
from floorline.graders.support.values import as_list, is_blank, member, shown, structured
from floorline.model.cases import Case, Record
from floorline.model.extra import CommandRun, Extra, extra_of, with_extra
from floorline.model.grades import Grade, Tier
from floorline.model.targets import Command, Text

OUTPUT_SHOWN = 2000


@dataclass(frozen=True, kw_only=True)
class Integration(Grader):
    """Right when each of the gold's `test_commands` was run after the agent, and exited with 0.

    They are run in the agent's workspace, once the files that `protect` matches are restored.
    """

    name: ClassVar[str] = "integration"
    observes: ClassVar[Observed | None] = "workspace"
    tier: ClassVar[Tier] = "integration"
    default_metrics: ClassVar[tuple[str, ...]] = ("pass_rate",)
    gold_columns: ClassVar[tuple[str, ...]] = ("test_commands",)

    protect: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        for glob in self.protect:
            if ".." in glob.split("/"):
                raise ValueError(f'protect: "{glob}" reaches outside the golden repo')

    def commands(self, case: Case) -> list[Command]:
        """Raises ValueError for gold that names none, or names something else."""
        gold = structured(case.expected)
        commands = as_list(member(gold, "test_commands") if isinstance(gold, dict) else gold)
        if case.expected is not None and not commands:
            raise ValueError("it has no test_commands, so any work would pass")
        for command in commands:
            words = command if isinstance(command, list) else [command]
            if not words or is_blank(words[0]) or not all(isinstance(w, str) for w in words):
                raise ValueError(f"{shown(command)} is not a command")
        return commands

    def prepare(self, cases: Sequence[Case]) -> "Integration":
        refuse_bad_gold(cases, self.commands, self.gold_columns)
        return self

    def protected(self) -> Sequence[str]:
        return self.protect

    def observe(self, case: Case, record: Record, effects: Effects) -> Iterator[Extra]:
        restored = effects.restore(self.protect)
        tests = [_recorded(command, effects.run(command)) for command in self.commands(case)]
        yield {"protect": list(self.protect), "restored": restored, "tests": tests}

    def grade(self, case: Case, record: Record) -> Grade:
        commands, tests = self.commands(case), _tests(record)
        if not self._has_same_protect(record):
            return Grade.unscorable("the tests were run under another `protect`")
        failures = []
        for command in commands:
            runs = [test for test in tests if test.get("command") == command and _ended(test)]
            if not runs:
                return Grade.unscorable(f"no exit code is recorded for {shown(command)}")
            failures += [test for test in runs if test.get("exit_code") != 0][:1]
        restored = extra_of(record).get("restored")
        note = f"restored what the agent had changed: {listed(restored)}" if restored else ""
        if not failures:
            return Grade.passed(note)
        first = failures[0]
        how = first.get("stopped") or f"exited with code {first['exit_code']}"
        count = f"{len(failures)} of {counted(len(commands), 'test command')} failed"
        reason = f"{count}: {shown(first['command'])} {how}"
        return Grade.failed(f"{reason}; {note}" if note else reason)

    def is_current(self, case: Case, record: Record) -> bool:
        """A command can depend on those before it, so any change to the list needs a new run."""
        if record.error is not None or "transcript" not in extra_of(record):
            return True
        ran = [test.get("command") for test in _tests(record)]
        return ran == self.commands(case) and self._has_same_protect(record)

    def _has_same_protect(self, record: Record) -> bool:
        extra = extra_of(record)
        return "tests" not in extra or set(extra.get("protect", ())) == set(self.protect)

    def ideal(self, case: Case) -> Record:
        return self._record(case, None)

    def corrupt(self, case: Case) -> list[object]:
        return [self._record(case, place) for place in range(len(self.commands(case)))]

    def _record(self, case: Case, failing: int | None) -> Record:
        tests: list[CommandRun] = [
            {"command": command, "exit_code": int(place == failing)}
            for place, command in enumerate(self.commands(case))
        ]
        claim = Record(output="All tests pass.")
        return with_extra(claim, {"tests": tests, "protect": [*self.protect]})


def _recorded(command: Command, ran: Ran) -> CommandRun:
    test: CommandRun = {"command": command, "exit_code": ran.exit_code}
    if ran.stopped:
        test["stopped"] = ran.stopped
    if ran.exit_code != 0:
        said = ran.printed.strip()
        is_long = len(said) > OUTPUT_SHOWN
        test["output"] = said[-OUTPUT_SHOWN:].partition("\n")[2] if is_long else said
    return test


def _tests(record: Record) -> list[dict[str, Any]]:
    """Another harness may give `tests` as its output. What an agent prints is never trusted."""
    extra = extra_of(record)
    holder = extra if "tests" in extra or "transcript" in extra else structured(record.output)
    return [mapping(test) for test in items(mapping(holder).get("tests"))]


def _ended(test: dict[str, Any]) -> bool:
    code = test.get("exit_code")
    return type(code) is int or (code is None and bool(test.get("stopped")))
