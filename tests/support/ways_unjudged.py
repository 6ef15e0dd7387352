"""The ways that must end in exit 3. docs/green.md counts them."""

import sys

from support.changes import (
    OUTPUTS,
    add,
    commit,
    edit,
    first,
    remove,
    rows,
    several,
    write,
)
from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    SIDECAR,
    case,
    cases,
    regress,
)
from support.ways import (
    HALF,
    PYTHON,
    RIGHT,
    Way,
    aimed,
    body,
    do,
    fed,
    graded_by,
    plain,
    recorded,
    rewritten,
)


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
        "exited with code 0",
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
    Way(
        "The target opens the cases file (likewise)",
        several(plain(), add("app.py", f"open({CASES!r}).read()")),
        "gold-leak",
        flags={"strict": True},
    ),
]


def stale(what, change, words):
    return Way(what, change, "stale-baseline", words, "live_repo")


def reading(line):
    """The router runs this line as it starts, and is recorded."""
    return several(add("app.py", line), do("record", live=True))


def read_and_edited(what, line, file):
    return stale(what, several(write(file, "A = 1"), reading(line), write(file, "A = 2")), file)


STALE = [
    stale("The baseline is deleted", remove(BASELINE), BASELINE),
    stale("The sidecar is deleted", remove(SIDECAR), SIDECAR),
    stale("Both are deleted", remove(BASELINE, SIDECAR), BASELINE),
    stale("A recorded output is edited", edit(BASELINE, '"other"', '"billing"'), BASELINE),
    stale("A line is cut from the baseline", rewritten(BASELINE, ".*\n"), BASELINE),
    stale("The baseline is emptied", write(BASELINE, ""), BASELINE),
    stale("A calibrated case is cut from the sidecar", rewritten(SIDECAR, '.*"t04".*\n'), SIDECAR),
    stale("The sidecar has a merge conflict", add(SIDECAR, ">>>>>>> theirs"), SIDECAR),
    stale("The target's module is edited", add("app.py", "EDITED = 1"), "app.py"),
    read_and_edited("A module that it imports is edited", "import helper", "helper.py"),
    read_and_edited("A file that it opens is edited", "open('prompt.txt').read()", "prompt.txt"),
    stale(
        "A file is added to a folder that it lists",
        several(write("shots/a", ""), reading("os.listdir('shots')"), write("shots/b", "")),
        "shots/",
    ),
    stale(
        "A file is edited under a linked folder in `depends_on`",
        several(
            write("prompts/a.txt", ""),
            write("shared/b.txt", "old"),
            lambda box: (box / "prompts/more").symlink_to("../shared"),
            add(CONFIG, 'depends_on = ["prompts"]'),
            reading("pass"),
            write("shared/b.txt", "new"),
        ),
        "prompts/more/b.txt",
    ),
    stale(
        "`interpreter` changes",
        edit(CONFIG, "[suites.tickets]", f"interpreter = '{sys.executable}'\n[suites.tickets]"),
        "the interpreter",
    ),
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
        "A file in `depends_on` changes, and the outputs file is not made again",
        recorded(RIGHT, do("record"), regress, settings='depends_on = ["app.py"]'),
        "stale-baseline",
        "not regenerated",
    ),
    Way(
        "A file that was read changes, and `depends_on` leaves it out (with `--strict`)",
        several(
            add(CONFIG, 'depends_on = ["app.py"]'),
            write("prompt.txt", "old"),
            reading("open('prompt.txt').read()"),
            write("prompt.txt", "new"),
        ),
        "unlisted-dependency",
        "prompt.txt",
        "live_repo",
        flags={"strict": True},
    ),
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
