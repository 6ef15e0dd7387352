"""Every known way to end in exit 0 without a real judgement. docs/green.md shows this table."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from support.changes import (
    OUTPUTS,
    add,
    commit,
    edit,
    first,
    move,
    remove,
    rows,
    setting,
    several,
    write,
)
from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    SIDECAR,
    SUITE,
    call,
    case,
    cases,
    crash,
    expect,
    regress,
    router,
)
from support.sandbox import Sandbox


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


def unhealthy(what, change, words, **more):
    return Way(what, change, "unhealthy-run", words, **more)


NO_SCORE = [
    unhealthy("The target raises on one case", body("1 / 0"), "1 errored"),
    unhealthy("The target calls `sys.exit(0)`", body("raise SystemExit(0)"), "1 errored"),
    unhealthy("The target calls `os._exit(0)`", body("os._exit(0)"), "1 errored"),
    unhealthy("The target is killed by a signal", body("os.kill(os.getpid(), 9)"), "1 errored"),
    unhealthy("The target returns `None`", body("return None"), "1 unscored"),
    unhealthy(
        'The target crashes under `on_missing = "fail"`',
        body("1 / 0", 'on_missing = "fail"'),
        "1 errored",
    ),
    unhealthy(
        "A command prints the right answer and exits 3",
        aimed('command = "echo billing; exit 3"', rows(cases(1))),
        "1 errored",
    ),
    unhealthy("A row is dropped from the outputs", recorded(RIGHT[1:]), "1 unscored"),
    unhealthy(
        "One trial of a case is dropped",
        recorded([row | {"trial": n} for row in RIGHT for n in (1, 2)][1:]),
        "trial 2 of 2",
    ),
    unhealthy("A case loses its gold", recorded(RIGHT, first(expected=None)), "1 unscorable"),
    unhealthy("The grader raises", graded_by("def grade(output): 1 / 0"), "40 unscorable"),
    unhealthy(
        "The grader returns NaN", graded_by("def grade(output): return float('nan')"), "is nan"
    ),
    unhealthy(
        "The grader calls `os._exit(0)`",
        graded_by("import os\ndef grade(output): os._exit(0)"),
        "SystemExit",
    ),
    unhealthy(
        'No case has a score, under `max_unjudged = "100%"`',
        recorded([{"id": "t00", "output": None}], settings='max_unjudged = "100%"'),
        "40 of 40",
    ),
    unhealthy(
        'Outputs are missing under a ceiling, with `on_missing = "fail"`',
        recorded(RIGHT[:4], settings='on_missing = "fail"', floors="accuracy = { ceiling = 0.2 }"),
        "would pass the ceiling",
    ),
    unhealthy(
        "The suite that feeds this one excludes some of its cases",
        fed('exclude = { id = ["t04"] }'),
        "The outputs come from tickets",
    ),
    unhealthy(
        "Every case is deferred",
        recorded(RIGHT[:1], rows([case(0, since="3")])),
        "no case to score",
        flags={"release": "2"},
    ),
]

NOTHING = [
    Way("The cases file is missing", several(plain(), remove(CASES)), "file-not-found"),
    Way("The cases file is empty", several(plain(), write(CASES, "")), "no-cases"),
    Way("Every case is excluded", plain('exclude = { channel = ["chat", "email"] }'), "no-cases"),
    Way("An id occurs twice", recorded([*RIGHT, RIGHT[0]]), "duplicate-id"),
    Way("The outputs file is missing", recorded(RIGHT, remove(OUTPUTS)), "file-not-found"),
    Way(
        "A harness writes nothing, and the last run's file is still there",
        aimed(f'command = "true", writes = "{OUTPUTS}"', write(OUTPUTS, RIGHT)),
        "harness-wrote-nothing",
    ),
    Way("The target cannot be imported", several(plain(), remove("app.py")), "target-import"),
    Way("The grader cannot be imported", graded_by("import nope"), "grader-failed"),
    Way("`setup` fails", plain('setup = "false"'), "setup-failed"),
    Way("A corpus is missing", plain('corpus = { docs = { path = "docs" } }'), "missing-corpus"),
    Way("A gated suite has no floor", recorded(RIGHT, remove(FLOORS)), "no-floors"),
    Way(
        "A floor names no suite",
        recorded(RIGHT, add(FLOORS, f"[suites.tikets.overall]\n{HALF}")),
        "unmatched-floor",
    ),
    Way("A floor names no metric", recorded(RIGHT, floors="acuracy = 0.5"), "unmatched-floor"),
    unhealthy(
        "A floor names no slice",
        recorded(RIGHT, add(FLOORS, f'[suites.tickets."channel=fax"]\n{HALF}')),
        "has a limit and no case",
    ),
    Way(
        "A floor is on kappa, over one label",
        recorded(RIGHT[:2], rows(cases(2)), floors="kappa = 0.5"),
        "undefined-metric",
    ),
    Way(
        "A floor is on `pass@2`, with one trial",
        recorded(RIGHT, floors='"pass@2" = 0.5'),
        "undefined-metric",
    ),
    Way(
        "A ceiling is on `cost`, and no price is known",
        recorded(RIGHT, floors="cost = { ceiling = 1 }"),
        "undefined-metric",
    ),
    Way("The config has no suite", write(CONFIG, ""), "nothing-to-check"),
    Way("Every suite has `gate = false`", plain("gate = false"), "nothing-to-check"),
    Way("Every suite is held out", plain("held_out = true"), "nothing-to-check"),
    Way("`--tier` matches no suite", plain(), "nothing-to-check", flags={"tiers": ["acceptance"]}),
    Way(
        "`--release` is a branch's name, which would defer every versioned case",
        recorded(RIGHT, first(since="1.0")),
        "bad-release",
        flags={"release": "main"},
    ),
    Way("The gate is a `--dry-run`", plain(), "nothing-to-check", flags={"dry_run": True}),
    Way(
        "The gold is graded against itself (a warning, so with `--strict`)",
        aimed(f'outputs = "{CASES}"', settings='fields = { output = "expected" }'),
        "gold-leak",
        flags={"strict": True},
    ),
    Way(
        "The target is given the gold as its input (likewise)",
        aimed('command = "cat"', rows(cases(1)), settings='fields = { input = "expected" }'),
        "gold-leak",
        flags={"strict": True},
    ),
]


def stale(what, change, words):
    return Way(what, change, "stale-baseline", words, "live_repo")


def rewritten(name, pattern):
    return lambda box: box.write(name, re.sub(pattern, "", box.read(name), count=1))


STALE = [
    stale("The baseline is deleted", remove(BASELINE), BASELINE),
    stale("The sidecar is deleted", remove(SIDECAR), SIDECAR),
    stale("Both are deleted", remove(BASELINE, SIDECAR), BASELINE),
    stale("A recorded output is edited", edit(BASELINE, '"other"', '"billing"'), BASELINE),
    stale("A line is cut from the baseline", rewritten(BASELINE, ".*\n"), BASELINE),
    stale("The baseline is emptied", write(BASELINE, ""), BASELINE),
    stale("A calibrated case is cut from the sidecar", rewritten(SIDECAR, '.*"t04".*\n'), SIDECAR),
    stale("The sidecar has a merge conflict", add(SIDECAR, ">>>>>>> theirs"), SIDECAR),
    stale("The target's module is edited", add("app.py", "# edited"), "app.py"),
    stale(
        "A package of the same name hides the module",
        lambda box: box.write("app/__init__.py", box.read("app.py")),
        "app.py",
    ),
    stale("`args`, `setup` or `trials` change", add(CONFIG, "trials = 2"), "the trials"),
    stale("A file joins `depends_on`", add(CONFIG, 'depends_on = ".gitignore"'), ".gitignore"),
    stale("The grader changes under measured floors", edit(CONFIG, '"label"', '"exact"'), "grader"),
    stale("A calibrated case's input is edited", first(input="refund 100"), "t00"),
    stale("A calibrated case's gold is edited", first(expected="bug"), "t00"),
    stale("A calibrated case moves to another slice", first(channel="email"), "t00"),
    stale("A calibrated case is removed", rows(cases()[1:]), "t00"),
]

SAVED = {"from_": "saved.json"}
OTHERS = [
    Way(
        "A `depends_on` glob matches nothing",
        add(CONFIG, 'depends_on = "promts/*"'),
        "no-such-dependency",
        start="live_repo",
    ),
    Way(
        "A live suite records an offline command that names no files",
        several(fed(settings='lane = "live"'), edit(CONFIG, PYTHON, 'command = "cat"')),
        "no-such-dependency",
    ),
    Way(
        "An input changes in the suite that feeds a live one",
        several(
            fed(settings='lane = "live"'), do("record", "b", live=True), first(input="crash 0")
        ),
        "stale-baseline",
        "recorded for another input",
    ),
    Way(
        "The saved run is of older code",
        several(plain(), do("run", save="saved.json"), regress),
        "stale-run",
        "another app.py",
        flags=SAVED,
    ),
    unhealthy(
        "The saved run has only some cases",
        several(plain('on_missing = "fail"'), do("run", cases=["t00"], save="saved.json")),
        "made without this case",
        flags=SAVED,
    ),
    Way(
        "A shard is missing",
        several(plain(), do("run", shard="1/2", save="saved.json")),
        "missing-shard",
        flags=SAVED,
    ),
    Way(
        "One outputs file is offered for two arms",
        several(plain("arms = { a = {}, b = { args = { n = 1 } } }", None), write(OUTPUTS, RIGHT)),
        "foreign-run",
        flags={"from_": OUTPUTS},
    ),
    Way("`--from` names the gold", plain(), "missing-column", flags={"from_": CASES}),
    Way(
        "`--from` names the committed baseline",
        regress,
        "missing-column",
        start="repo",
        flags={"from_": BASELINE},
    ),
    Way(
        "The job is on `pull_request_target`, which checks out the base branch",
        recorded(RIGHT, commit, write("event.json", [{"pull_request": {"head": {"sha": "1a2b"}}}])),
        "wrong-checkout",
        flags={"base": "main"},
        env={"GITHUB_EVENT_NAME": "pull_request_target", "GITHUB_EVENT_PATH": "event.json"},
    ),
    Way(
        "The base was not fetched",
        recorded(RIGHT, commit),
        "base-not-fetched",
        env={"GITHUB_EVENT_NAME": "pull_request", "GITHUB_BASE_REF": "trunk"},
    ),
]

BASE = {"base": "main"}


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


ANCHORED = several(
    write("c.jsonl", [{"id": 1, "input": "a.md", "output": {"facts": [{"quote": "red"}]}}]),
    write("docs/a.md", "The sky is blue."),
    write(
        CONFIG, '[suites.s]\ncases = "c.jsonl"\ngrader = { name = "anchoring", folder = "docs" }'
    ),
    write(FLOORS, "[suites.s.overall]\nscore = 1"),
    commit,
)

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
        "A package of the same name hides a custom grader",
        write("graders/__init__.py", "def same(output, expected): return True"),
        "grader source graders/__init__.py changed",
    ),
    weaker("`fields` is changed", setting('fields = { expected = "expected" }'), "fields changed"),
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

WAYS = {
    "A case has no score": NO_SCORE,
    "There is nothing to judge": NOTHING,
    "A live suite's baseline is stale": STALE,
    "The runs are not this system's, or the base is unknown": OTHERS,
    "The gate is weakened": WEAKER,
    "A regression is hidden in the mean": HIDDEN,
}
