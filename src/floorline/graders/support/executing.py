"""What the graders that run an output share: the limits, the process, and its recorded result."""

import ast
import contextlib
import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from floorline.digests import digest
from floorline.graders.base import Effects, Grader, Observed, Ran
from floorline.graders.support.values import as_text, unfenced
from floorline.model.cases import Case, Record
from floorline.model.extra import Execution, Extra, extra_of, with_extra
from floorline.model.grades import Grade
from floorline.model.targets import Command, Text

_START = "import json,sys; j=json.load(sys.stdin); g=dict(); exec(j['child'],g); g['main'](j)"


@dataclass(frozen=True, kw_only=True)
class Executing(Grader):
    """Runs the output in a Python process of its own, for `seconds` and in `megabytes`.

    `wrap` goes before the command, to put it in a container, where Python is called `python`.
    """

    observes: ClassVar[Observed | None] = "output"

    seconds: Annotated[float, Meta(gt=0, le=100_000)] = 10.0
    megabytes: Annotated[int, Meta(ge=128, le=10_000_000)] = 2048
    wrap: Command | None = None
    python: Text = "{python}"

    def job(self, case: Case) -> dict[str, Any]:
        """What the process gets besides the output. Raises ValueError for unusable gold."""
        raise NotImplementedError

    def depends_on(self, case: Case) -> object:
        """All that shapes the result, besides the output and the limits."""
        return self.job(case)

    def verdict(self, case: Case, done: Execution) -> Grade:
        """The grade of an output that ran to its end."""
        raise NotImplementedError

    def observe(self, case: Case, record: Record, effects: Effects) -> Iterator[Extra]:
        if not self.is_due(case, record):
            return
        done = self.execute(case, self._source(self.answer(case, record)), effects)
        yield {"executed": {**self._others(record), self.name: done}}

    def execute(self, case: Case, source: str, effects: Effects) -> Execution:
        asked = self._asked(case, source)
        job = self.job(case) | {"output": source, "mark": asked, "child": _child()}
        job |= {"seconds": self.seconds, "bytes": self.megabytes << 20}
        ran = effects.run(self._command(), stdin=json.dumps(job).encode(), capture=True)
        return self._result(ran, asked)

    def fenced(self, text: str) -> str:
        """What to run of a text that may have Markdown fences."""
        return unfenced(text)

    def _source(self, output: object) -> str:
        """A program that is Python as it stands keeps any fence that a string in it holds."""
        text = as_text(output)
        inner = self.fenced(text)
        try:
            if inner != text:
                ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return inner
        return text

    def _others(self, record: Record) -> dict[str, Execution]:
        return {name: done for name, done in _all(record).items() if name != self.name}

    def _command(self) -> Command:
        words = [self.python, "-I", "-c", _START]
        if isinstance(self.wrap, str):
            return f"{self.wrap} {self.python} {shlex.join(words[1:])}"
        return [*(self.wrap or ()), *words]

    def _result(self, ran: Ran, asked: str) -> Execution:
        stages: dict[str, Any] = {}
        for line in ran.stdout.splitlines():
            with contextlib.suppress(ValueError, TypeError):
                mark, stage, result = json.loads(line)
                stages |= {stage: result} if mark == asked else {}
        done: Execution = {"asked": asked}
        if "started" not in stages:
            last = ran.stopped or ran.printed.strip().rpartition("\n")[2]
            done["fault"] = last[:300] or f"exit code {ran.exit_code}"
            return done
        stopped = (
            ran.stopped or f"it ended with exit code {ran.exit_code} before the tests finished"
        )
        if "Timeout (" in ran.printed:
            stopped = f"it was stopped after {self.seconds:g} seconds"
        if "gold" in stages:
            done["gold"] = stages["gold"]
        done["output"] = stages.get("output", {"error": stopped})
        return done

    def _asked(self, case: Case, source: str) -> str:
        limits = self.seconds, self.megabytes, self.wrap, self.python
        return digest([self.version, source, self.depends_on(case), limits])

    def is_current(self, case: Case, record: Record) -> bool:
        if record.error is not None or record.output is None or case.expected is None:
            return True
        try:
            answer = self.answer(case, record)
            asked = self._asked(case, self._source(answer))
        except (ValueError, TimeoutError):
            return True
        return answer is None or _all(record).get(self.name, {}).get("asked") == asked

    def is_due(self, case: Case, record: Record) -> bool:
        return not self.is_current(case, record) or "fault" in _all(record).get(self.name, {})

    def grade(self, case: Case, record: Record) -> Grade:
        try:
            asked = self._asked(case, self._source(record.output))
        except ValueError as error:
            return Grade.unscorable(f"the gold cannot be used: {error}")
        done = _all(record).get(self.name, {})
        if done.get("asked") != asked:
            return Grade.unscorable("this output has not been run against this gold")
        if "fault" in done:
            return Grade.unscorable(f"it could not be run: {done['fault']}")
        return self.verdict(case, done)

    def made_up(self, case: Case, source: str, done: Execution) -> Record:
        """A record as if this had been run, for `ideal` and `corrupt`."""
        with contextlib.suppress(ValueError):
            done = {**done, "asked": self._asked(case, self._source(source))}
        return with_extra(Record(source), {"executed": {self.name: done}})


def _all(record: Record) -> dict[str, Execution]:
    found = extra_of(record).get("executed")
    return found if isinstance(found, dict) else {}


@cache
def _child() -> str:
    return Path(__file__).with_name("child.py").read_text(encoding="utf-8")
