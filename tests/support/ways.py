"""A way to end in exit 0 without a real judgement, and the projects that the ways start from."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from support.changes import (
    OUTPUTS,
    commit,
    edit,
    several,
    write,
)
from support.projects import (
    CONFIG,
    FLOORS,
    call,
    cases,
    crash,
    expect,
    router,
)


@dataclass
class Way:
    """`change` is made to the fixture `start`. The gate must then give `code`, and say `words`."""

    what: str
    change: Callable
    code: str
    words: str = ""
    start: str = "box"
    suites: tuple = ()
    flags: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)

    @property
    def exit(self):
        return 1 if self.code in ("gate-weakened", "below-floor") else 3


RIGHT = [{"id": row["id"], "output": row["expected"]} for row in cases()]
PYTHON = 'python = "app:route"'
HALF = "accuracy = 0.5"
FED = '[suites.b]\ncases = "b.jsonl"\ngrader = "exact"\ntarget = { suite = "tickets" }\n'


def plain(settings="", floors=HALF):
    return lambda box: router(box, settings, floors)


def aimed(target, *steps, settings="", floors=HALF):
    return several(plain(settings, floors), edit(CONFIG, PYTHON, target), *steps)


def recorded(outputs, *steps, **options):
    return aimed(f'outputs = "{OUTPUTS}"', write(OUTPUTS, outputs), *steps, **options)


def body(line, settings=""):
    """The router does this on its first case."""
    start = "    kind, number = text.split()\n"
    return several(plain(settings), edit("app.py", start, f"{start}    if number == '0': {line}\n"))


def graded_by(source):
    return recorded(
        RIGHT,
        write("mine.py", source),
        edit(CONFIG, 'grader = "label"\nmetrics = ["accuracy"]', 'grader = "mine:grade"'),
        floors="score = 0.5",
    )


def do(command, *suites, **options):
    def done(box):
        paths = {key: box / options[key] for key in options.keys() & {"save"}}
        expect(call(box, command, *suites, **options | paths), 0)

    return done


def fed(feeder="", settings=""):
    """`b` grades what `tickets` puts out. Only `b` is gated."""
    return several(
        plain(f"gate = false\n{feeder}\n{FED}{settings}", floors=None),
        write("b.jsonl", cases()),
        write(FLOORS, f"[suites.b.overall]\n{HALF}\n"),
    )


def crashing(numbers):
    return lambda box: crash(box, numbers)


def rewritten(name, pattern):
    return lambda box: box.write(name, re.sub(pattern, "", box.read(name), count=1))


ANCHORED = several(
    write("c.jsonl", [{"id": 1, "input": "a.md", "output": {"facts": [{"quote": "red"}]}}]),
    write("docs/a.md", "The sky is blue."),
    write(
        CONFIG, '[suites.s]\ncases = "c.jsonl"\ngrader = { name = "anchoring", folder = "docs" }'
    ),
    write(FLOORS, "[suites.s.overall]\nscore = 1"),
    commit,
)
