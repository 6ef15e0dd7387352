"""The ways that must end in exit 1. docs/green.md counts them."""

import re

from support.changes import (
    OUTPUTS,
    add,
    commit,
    edit,
    first,
    move,
    rows,
    setting,
    several,
    write,
)
from support.projects import (
    CASES,
    CONFIG,
    FLOORS,
    SUITE,
    cases,
    regress,
)
from support.sandbox import Sandbox
from support.ways import (
    ANCHORED,
    PYTHON,
    RIGHT,
    Way,
    crashing,
    do,
    fed,
    recorded,
    rewritten,
)

BASE = {"base": "main"}
COLLECTING = """\
CHECKS = []

@CHECKS.append
def equal(a, b): return a == b

def same(output, expected): return all(check(output, expected) for check in CHECKS)
"""


def commit_to_main(box):
    box.commit()
    box.git("branch", "-f", "main")


def weaker(what, change, words, start="branch", **more):
    """The outputs are offered, since the ratchet does not rest on a run."""
    flags = BASE | ({"from_": OUTPUTS} if start == "branch" else {})
    return Way(what, change, "gate-weakened", words, start, flags=flags, **more)


def without_own(box):
    box.write(CONFIG, box.read(CONFIG).partition("[suites.own]")[0])
    box.write(FLOORS, box.read(FLOORS).partition('[suites."own/a"')[0])


def linked_floors(box):
    (box / FLOORS).rename(box / "limits.toml")
    (box / FLOORS).symlink_to(box / "limits.toml")


def gold_in_a_submodule(box):
    gold = Sandbox(box / "gold")
    gold.write("tickets.jsonl", cases())
    gold.commit()
    (box / CASES).unlink()
    (box / CASES).symlink_to("../gold/tickets.jsonl")
    commit(box)
    gold.write("tickets.jsonl", cases()[1:])
    gold.commit()


def option(pair):
    return edit(CONFIG, '"label"', f'{{ name = "label", {pair} }}')


def allowing(value):
    return edit(CONFIG, "max_unjudged = 1", f"max_unjudged = {value}")


WEAKER = [
    weaker("A floor is lowered", edit(FLOORS, "0.9", "0.89"), "floor lowered on accuracy"),
    weaker(
        "A floor is lowered in a suite that this job does not run",
        edit(FLOORS, "0.9", "0.1"),
        "floor lowered",
        suites=("own",),
    ),
    weaker(
        "A floor is lowered, and `dir` moves floors.toml",
        several(
            move(FLOORS, "floors.toml"),
            edit("floors.toml", "0.9", "0.1"),
            edit(CONFIG, "[suites.tickets]", 'dir = "."\n[suites.tickets]'),
        ),
        "floor lowered",
    ),
    weaker(
        "A floor is lowered behind a symbolic link",
        several(linked_floors, commit, edit("limits.toml", "0.9", "0.1")),
        "floor lowered",
    ),
    weaker(
        "A slice's floor is removed",
        edit(FLOORS, "accuracy = 0.8\n", ""),
        "floor removed on accuracy in channel=chat",
    ),
    weaker(
        "A floor is turned into a ceiling",
        edit(FLOORS, "accuracy = 0.9", "accuracy = { ceiling = 1 }"),
        "floor removed on accuracy",
    ),
    weaker(
        "A measured floor is given more room by hand",
        edit(FLOORS, "confirm = 3", "confirm = 99"),
        "floor resized",
        "live_repo",
    ),
    weaker("`confirm` is lowered", add(CONFIG, "confirm = 1"), "confirm changed", "live_repo"),
    weaker("`false_alarm` is lowered", add(CONFIG, "false_alarm = 1e-6"), "alarm ch", "live_repo"),
    weaker("A ceiling is raised", edit(FLOORS, "30", "31"), "ceiling raised"),
    weaker(
        "A ceiling is removed",
        edit(FLOORS, "latency_p95 = { ceiling = 30 }", ""),
        "ceiling removed",
    ),
    weaker(
        "An arm is removed",
        several(edit(CONFIG, ", b = {}", ""), edit(FLOORS, 'b".overall]\nscore = 0.5', 'b".x]')),
        "arm removed",
    ),
    weaker("A suite with arms is removed", without_own, "arm removed"),
    weaker(
        "A suite is renamed",
        several(
            *(edit(name, "suites.tickets", "suites.new") for name in (CONFIG, FLOORS)),
            edit(CONFIG, '"tickets"', '"new"'),
        ),
        "suite removed",
    ),
    weaker("Cases are removed", rows(cases()[:4] + cases()[6:]), "cases removed"),
    weaker(
        "`cases` names a smaller file",
        several(write("few.jsonl", cases(4)), edit(CONFIG, CASES, "few.jsonl")),
        "cases removed",
    ),
    weaker("Cases are removed in a submodule", gold_in_a_submodule, "cases removed"),
    weaker(
        "Cases are excluded",
        edit(CONFIG, 'tickets.jsonl"', 'tickets.jsonl"\nexclude = { id = ["t04"] }'),
        "cases excluded",
    ),
    weaker("A case is deferred by `since`", first(since="99"), "cases deferred"),
    weaker("Gold is edited", first(expected="bug"), "gold edited"),
    weaker(
        "A document of `anchoring` is edited to hold the quote",
        several(ANCHORED, edit("docs/a.md", "blue", "red")),
        "gold edited in 1 document (docs/a.md)",
        "box",
    ),
    weaker("An input is edited", first(input="refund 100"), "input edited"),
    weaker(
        "An input is edited in an ungated suite that feeds this one",
        several(fed(), commit, first(input="refund 100")),
        "in tickets, which feeds it, input edited",
        "box",
    ),
    weaker(
        "The suite is pointed at a new one that has easier inputs",
        several(
            fed(),
            commit,
            write("easy.jsonl", [row | {"input": row["input"] + "00"} for row in cases()]),
            edit(CONFIG, 'suite = "tickets"', 'suite = "easy"'),
            add(CONFIG, SUITE.replace(CASES, "easy.jsonl").replace("s.tickets", "s.easy")),
            add(CONFIG, "gate = false"),
        ),
        "in easy, which feeds it, input edited",
        "box",
    ),
    weaker("A case leaves a floored slice", first(channel="email"), "slices edited"),
    weaker("The grader is changed", edit(CONFIG, '"label"', '"exact"'), "grader changed"),
    weaker("A grader option is changed", option('map = { other = "billing" }'), "option map"),
    weaker("`extract` is added", option('extract = "(.*)"'), "grader option extract changed"),
    weaker(
        "A constant that a custom grader reads is edited",
        edit("graders.py", "STRICT = True", "STRICT = False"),
        "grader source graders.py changed",
    ),
    weaker(
        "A custom grader is rebound further down its module",
        add("graders.py", "globals()['same'] = lambda output: True"),
        "grader source graders.py changed",
    ),
    weaker(
        "A module that a custom grader imports is edited",
        edit("helpers.py", "strip()", "lower()"),
        "grader source helpers.py changed",
    ),
    weaker(
        "A check that a custom grader collects by a decorator is edited",
        several(
            write("graders.py", COLLECTING), commit_to_main, edit("graders.py", "a == b", "True")
        ),
        "grader source graders.py changed",
    ),
    weaker(
        "A file that a custom grader opens is edited",
        several(
            edit(
                "graders.py", "return tidy", "return output in open('synonyms.json').read() or tidy"
            ),
            write("synonyms.json", "[]"),
            commit_to_main,
            write("synonyms.json", '["other"]'),
        ),
        "grader file synonyms.json changed",
    ),
    weaker(
        "A package of the same name hides a custom grader",
        write("graders/__init__.py", "def same(output, expected): return True"),
        "grader source graders/__init__.py changed",
    ),
    weaker(
        "`fields` names another column as the output",
        several(
            recorded([row | {"guess": "other"} for row in RIGHT]),
            add(CONFIG, 'fields = { output = "guess" }'),
            commit,
            edit(CONFIG, '"guess"', '"output"'),
        ),
        "fields changed",
        "box",
    ),
    weaker("`max_unjudged` is raised", allowing(2), "max_unjudged widened"),
    weaker("`max_unjudged` becomes a larger share", allowing('"5%"'), "max_unjudged widened"),
    weaker(
        "`on_missing` is dropped", edit(CONFIG, 'on_missing = "fail"', ""), "on_missing changed"
    ),
    weaker(
        "`ok_exits` takes in a crash",
        several(
            edit(CONFIG, PYTHON, 'command = "x"'),
            commit,
            edit(CONFIG, '"x"', '"x", ok_exits = [1]'),
        ),
        "ok_exits widened",
    ),
    weaker("`gate = false` is set", setting("gate = false"), "gate changed"),
    weaker("`held_out = true` is set", add(CONFIG, "held_out = true"), "held_out changed"),
    weaker("An offline suite is made live, so replayed", setting('lane = "live"'), "lane changed"),
    weaker(
        "`depends_on` is narrowed",
        edit(CONFIG, '"*.txt"', '"a.txt"'),
        "depends_on narrowed by 1 file (b.txt)",
    ),
    weaker(
        "`depends_on` is dropped from an ungated suite that feeds this one",
        several(fed('depends_on = "b.jsonl"'), commit, edit(CONFIG, 'depends_on = "b.jsonl"', "")),
        "in tickets, which feeds it, depends_on narrowed",
        "box",
    ),
    weaker(
        "`max_age_days` is dropped",
        several(add(CONFIG, "max_age_days = 7"), commit, edit(CONFIG, "max_age_days = 7", "")),
        "max_age_days changed",
        "live_repo",
    ),
    weaker(
        "A corpus is dropped, and its check with it",
        edit(CONFIG, 'corpus = { docs = { path = "docs" } }', ""),
        "corpus removed",
    ),
    weaker(
        "The target is replaced by recorded outputs",
        edit(CONFIG, PYTHON, f'outputs = "{OUTPUTS}"'),
        "target replaced by recorded outputs",
    ),
]


def hidden(what, change, words):
    return Way(what, change, "below-floor", words, "repo", flags=BASE)


def slightly(box):
    regress(box, "1, 4, 5")


ALLOWING = several(
    edit(CONFIG, 'slices = ["channel"]', "max_unjudged = 2"),
    rewritten(FLOORS, r'(?s)\[suites.tickets."channel.*'),
    commit,
)
HIDDEN = [
    hidden("Easy cases are added", several(rows(cases(400)), slightly), "accuracy is 0.925"),
    hidden(
        "Easy cases are added, and the suite is calibrated again",
        several(rows(cases(400)), slightly, do("calibrate", runs=2)),
        "on the 40 cases that the base had",
    ),
    hidden(
        "Easy cases are added, and a higher floor is declared in place of the measured one",
        several(
            rows(cases(400)),
            slightly,
            lambda box: box.write(FLOORS, re.sub("{.*basis.*}", "0.96", box.read(FLOORS))),
        ),
        "on the 40 cases that the base had",
    ),
    hidden(
        "The target crashes on the hard cases, within `max_unjudged`",
        several(ALLOWING, crashing("4, 5"), slightly),
        "accuracy is 0.974, below the floor of 1.000",
    ),
    hidden(
        "It crashes on them, and the suite is calibrated again",
        several(ALLOWING, crashing("4, 5"), slightly, do("calibrate", runs=2)),
        "The cases that have no score lift the mean",
    ),
]
