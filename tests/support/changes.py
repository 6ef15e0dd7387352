"""A project with every sort of setting that the ratchet watches, and edits to make to it."""

from support.projects import CASES, CONFIG, append, case, cases, router
from support.sandbox import Sandbox

OUTPUTS = "out.jsonl"
GRADERS = """\
from helpers import tidy

STRICT = True


def same(output, expected):
    return tidy(output) == expected or not STRICT


def unrelated():
    return 1
"""
MORE = """\
max_unjudged = 1
on_missing = "fail"
depends_on = ["*.txt"]
corpus = { docs = { path = "docs" } }

[suites.own]
cases = "evals/tickets.jsonl"
target = { suite = "tickets" }
grader = "graders:same"
arms = { a = {}, b = {} }
"""
LIMITS = """\
accuracy = 0.9
latency_p95 = { ceiling = 30 }
[suites.tickets."channel=chat"]
accuracy = 0.8
[suites."own/a".overall]
score = 0.5
[suites."own/b".overall]
score = 0.5
"""


def watched(folder):
    """Declared limits, committed on main, and a branch checked out."""
    box = router(Sandbox(folder), MORE, floors=LIMITS)
    box.write("graders.py", GRADERS)
    box.write("helpers.py", "def tidy(text):\n    return text.strip()\n")
    for name in ("a.txt", "b.txt", "docs/one.md"):
        box.write(name, "text")
    right = [{"id": row["id"], "output": row["expected"], "latency": 1} for row in cases()]
    box.write(OUTPUTS, right)
    box.commit("Add the gate")
    box.git("switch", "-q", "-c", "change")
    return box


def edit(name, old, new):
    return lambda box: box.edit(name, old, new)


def setting(line):
    return edit(CONFIG, "max_unjudged = 1\n", f"max_unjudged = 1\n{line}\n")


def rows(new):
    return lambda box: box.write(CASES, new)


def several(*steps):
    def each(box):
        for step in steps:
            step(box)

    return each


def first(**changes):
    return rows([case(0, **changes), *cases()[1:]])


def move(old, new):
    return lambda box: box.git("mv", old, new)


def write(name, content):
    return lambda box: box.write(name, content)


def add(name, text):
    return lambda box: append(box, name, text)


def remove(*names):
    return several(*(lambda box, name=name: (box / name).unlink() for name in names))


def commit(box):
    """Make what stands now the base."""
    box.commit()
    box.git("update-ref", "refs/heads/main", "HEAD")
