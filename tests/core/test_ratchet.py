import re

import pytest

from support.projects import (
    CASES,
    CONFIG,
    FLOORS,
    SUITE,
    append,
    call,
    case,
    cases,
    codes,
    copy_of,
    expect,
    regress,
    router,
)
from support.sandbox import Sandbox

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


@pytest.fixture(scope="session")
def template(tmp_path_factory, plain_environment):
    box = router(Sandbox(tmp_path_factory.mktemp("ratchet") / "project"), MORE, floors=LIMITS)
    box.write("graders.py", GRADERS)
    box.write("helpers.py", "def tidy(text):\n    return text.strip()\n")
    for name in ("a.txt", "b.txt", "docs/one.md"):
        box.write(name, "text")
    box.write(
        "out.jsonl", [{"id": row["id"], "output": row["expected"], "latency": 1} for row in cases()]
    )
    box.commit("Add the gate")
    box.git("switch", "-q", "-c", "change")
    return box


@pytest.fixture
def branch(template, tmp_path):
    return copy_of(template, tmp_path / "project")


def edit(name, old, new):
    return lambda box: box.edit(name, old, new)


def setting(line):
    return edit(CONFIG, "max_unjudged = 1\n", f"max_unjudged = 1\n{line}\n")


def rows(new):
    return lambda box: box.write(CASES, new)


def several(*steps):
    return lambda box: [step(box) for step in steps]


def first(**changes):
    return rows([case(0, **changes), *cases()[1:]])


def move(old, new):
    return lambda box: box.git("mv", old, new)


def without_own(box):
    box.write(CONFIG, box.read(CONFIG).partition("[suites.own]")[0])
    box.write(FLOORS, box.read(FLOORS).partition('[suites."own/a"')[0])


WEAKENINGS = [
    ("floor lowered on accuracy", edit(FLOORS, "0.9", "0.89")),
    ("floor removed on accuracy in channel=chat", edit(FLOORS, "accuracy = 0.8\n", "")),
    ("floor removed on accuracy", edit(FLOORS, "accuracy = 0.9", "accuracy = { ceiling = 1 }")),
    ("ceiling raised", edit(FLOORS, "30", "31")),
    ("ceiling removed", edit(FLOORS, "latency_p95 = { ceiling = 30 }", "")),
    (
        "arm removed",
        several(
            edit(CONFIG, ", b = {}", ""), edit(FLOORS, 'b".overall]\nscore = 0.5', 'b".overall]')
        ),
    ),
    ("arm removed", without_own),
    ("cases removed", rows(cases()[:4] + cases()[6:])),
    (
        "cases removed",
        several(lambda b: b.write("few.jsonl", cases(4)), edit(CONFIG, CASES, "few.jsonl")),
    ),
    (
        "cases excluded",
        edit(CONFIG, 'tickets.jsonl"', 'tickets.jsonl"\nexclude = { id = ["t04"] }'),
    ),
    ("cases deferred", first(since="99")),
    ("gold edited", first(expected="bug")),
    ("input edited", first(input="refund 100")),
    ("slices edited", first(channel="email")),
    ("grader changed", edit(CONFIG, '"label"', '"exact"')),
    (
        "grader option map changed",
        edit(CONFIG, '"label"', '{ name = "label", map = { other = "billing" } }'),
    ),
    (
        "grader option extract changed",
        edit(CONFIG, '"label"', '{ name = "label", extract = "(.*)" }'),
    ),
    ("grader source graders.py changed", edit("graders.py", "STRICT = True", "STRICT = False")),
    (
        "grader source graders.py changed",
        lambda b: append(b, "graders.py", "globals()['same'] = lambda output: True"),
    ),
    ("grader source helpers.py changed", edit("helpers.py", "strip()", "lower()")),
    ("fields changed", setting('fields = { expected = "expected" }')),
    ("max_unjudged widened", edit(CONFIG, "max_unjudged = 1", "max_unjudged = 2")),
    ("max_unjudged widened", edit(CONFIG, "max_unjudged = 1", 'max_unjudged = "5%"')),
    ("on_missing changed", edit(CONFIG, 'on_missing = "fail"', "")),
    ("gate changed", setting("gate = false")),
    ("held_out changed", lambda box: append(box, CONFIG, "held_out = true")),
    (
        "lane changed",
        several(setting('lane = "live"'), lambda b: call(b, "record", "tickets", live=True)),
    ),
    ("depends_on narrowed by 1 file (b.txt)", edit(CONFIG, '"*.txt"', '"a.txt"')),
    ("corpus removed", edit(CONFIG, 'corpus = { docs = { path = "docs" } }', "")),
    (
        "target replaced by recorded outputs",
        edit(CONFIG, 'python = "app:route"', 'outputs = "out.jsonl"'),
    ),
    (
        "floor lowered",
        several(
            move(FLOORS, "floors.toml"),
            edit("floors.toml", "0.9", "0.1"),
            edit(CONFIG, "[suites.tickets]", 'dir = "."\n[suites.tickets]'),
        ),
    ),
]


@pytest.mark.parametrize(("what", "weaken"), WEAKENINGS, ids=[what for what, _ in WEAKENINGS])
def test_a_weakening_is_red_until_it_is_waived(branch, what, weaken):
    weaken(branch)
    assert set(codes(expect(call(branch, "gate", base="main"), 1, what))) == {"gate-weakened"}
    expect(call(branch, "waive", reason="we mean it"), 0)
    report = expect(call(branch, "gate", base="main"), 0)
    assert any(what in waiver.what and waiver.reason == "we mean it" for waiver in report.waivers)


def as_csv(box):
    lines = [";".join(row.values()) for row in cases()]
    box.write("evals/tickets.csv", "\n".join(["id;input;expected;channel", *lines]))
    box.git("rm", "-q", CASES)
    box.edit(CONFIG, ".jsonl", ".csv")


HONEST = {
    "nothing": lambda box: None,
    "a floor raised": edit(FLOORS, "0.9", "0.95"),
    "a ceiling lowered": edit(FLOORS, "30", "29"),
    "a floor added": edit(FLOORS, "accuracy = 0.9", "accuracy = 0.9\nkappa = 0.5"),
    "a floor spelt out": edit(FLOORS, "0.9", '{ floor = 0.90, reason = "promised" } # why'),
    "cases added": rows(cases(50)),
    "cases reordered and annotated": rows([row | {"note": "x"} for row in reversed(cases())]),
    "cases moved to another format": as_csv,
    "a suite added": several(
        lambda b: append(b, CONFIG, SUITE.replace("suites.tickets", "suites.new")),
        lambda b: append(b, FLOORS, "[suites.new.overall]\naccuracy = 0.1"),
    ),
    "the system changed": edit("app.py", "{4, 5}", "{4}"),
    "code beside the grader changed": edit("graders.py", "return 1", "return 2  # tidied"),
    "a default spelt out": edit(CONFIG, '"label"', '{ name = "label" }'),
    "max_unjudged narrowed": edit(CONFIG, "max_unjudged = 1", 'max_unjudged = "1%"'),
    "depends_on widened": edit(CONFIG, '"*.txt"', '"a.txt", "b.txt", "*.py"'),
    "a deleted file dropped from depends_on": several(
        lambda b: b.git("rm", "-q", "b.txt"), edit(CONFIG, '"*.txt"', '"a.txt"')
    ),
    "speed settings": setting("concurrency = 4\ntimeout = 9\nretries = 1"),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_change_passes(branch, name):
    HONEST[name](branch)
    assert expect(call(branch, "gate", base="main", strict=True), 0).waivers == []


def test_a_suite_that_this_job_does_not_run_is_watched_too(branch):
    branch.edit(FLOORS, "0.9", "0.1")
    expect(call(branch, "gate", "own", base="main"), 1, "floor lowered")


def test_a_waiver_is_bound_to_its_values(branch):
    branch.edit(FLOORS, "accuracy = 0.9", "accuracy = 0.85")
    branch.write(CASES, cases()[1:])
    expect(call(branch, "waive", reason="agreed"), 0)
    assert "Reason: agreed" in branch.cli("gate", "--base", "main").expect(0).out
    branch.write(CASES, cases()[2:])
    expect(call(branch, "gate", base="main"), 1, "2 cases (t00, t01)")
    branch.write(CASES, cases()[1:])
    branch.edit(FLOORS, "accuracy = 0.85", "accuracy = 0.84")
    expect(call(branch, "gate", base="main"), 1, "from 0.9 to 0.84")


def test_a_waiver_that_the_base_already_had_excuses_nothing(branch):
    branch.edit(FLOORS, "accuracy = 0.9", "accuracy = 0.85")
    expect(call(branch, "waive", reason="the first time"), 0)
    branch.edit(FLOORS, "accuracy = 0.85", "accuracy = 0.9")
    base = branch.commit("Raise it again")
    branch.edit(FLOORS, "accuracy = 0.9", "accuracy = 0.85")
    assert expect(call(branch, "gate", base=base), 1).waivers == []
    expect(call(branch, "waive", reason="the second time", base=base), 0)
    expect(call(branch, "gate", base=base), 0)
    assert "the first time" not in branch.read(FLOORS)


def test_waiving_nothing_writes_nothing(branch):
    assert "Nothing to waive" in expect(call(branch, "waive", reason="x"), 0).summary
    assert branch.git("status", "--porcelain") == ""
    branch.cli("waive", "--reason", " ").expect(2)


def test_a_stale_baseline_is_waived_for_that_very_edit(live_repo):
    append(live_repo, "app.py", "# a typo mended")
    expect(call(live_repo, "waive", reason="only a comment"), 0)
    live_repo.commit()
    assert [w.reason for w in expect(call(live_repo, "gate", base="HEAD"), 0).waivers] == [
        "only a comment"
    ]
    regress(live_repo)
    assert expect(call(live_repo, "gate", base="HEAD"), 3, "app.py changed").waivers == []


def test_no_waiver_changes_the_calibrated_cases(repo):
    repo.write(CASES, cases()[1:])
    expect(call(repo, "waive", reason="a duplicate"), 0, "No waiver excuses this")
    expect(call(repo, "gate", base="main"), 3, "floorline calibrate tickets")


def test_recalibrating_lower_or_on_fewer_cases_needs_a_waiver(repo):
    repo.write(CASES, [row | {"since": "2" if row["id"] == "t04" else "1"} for row in cases()])
    base = repo.commit()
    expect(call(repo, "calibrate", runs=2, release="1"), 0)
    expect(call(repo, "gate", base=base), 1, "cases left out of the calibration")
    regress(repo)
    expect(call(repo, "calibrate", runs=2, lower=True), 0)
    expect(call(repo, "gate", base=base), 1, "floor lowered")


def test_easy_cases_and_a_recalibration_hide_no_regression(repo):
    repo.write(CASES, cases(400))
    expect(call(repo, "calibrate", runs=2), 0)
    expect(call(repo, "gate", base="main"), 0)
    repo.git("restore", "evals/floors.toml")
    regress(repo)
    expect(call(repo, "calibrate", runs=2), 0)
    expect(call(repo, "gate", base="main"), 1, "on the 40 cases that the base had")


def test_a_measured_floor_cannot_be_given_more_room_by_hand(live_repo):
    live_repo.write(FLOORS, re.sub("confirm = 3", "confirm = 99", live_repo.read(FLOORS)))
    append(live_repo, CONFIG, "confirm = 1\nfalse_alarm = 1e-6")
    report = call(live_repo, "gate", base="main")
    expect(report, 1, "floor resized", "confirm changed", "false_alarm changed")


def test_no_code_of_the_base_is_run(branch, tmp_path):
    good = branch.read("graders.py")
    append(branch, "graders.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    base = branch.commit()
    branch.write("graders.py", good)
    expect(call(branch, "gate", base=base), 1, "grader source")
    assert not (tmp_path / "ran").exists()


def test_moving_the_project_is_no_first_adoption(branch):
    (branch / "sub").mkdir()
    branch.git("mv", *branch.git("ls-tree", "--name-only", "HEAD").split(), "sub")
    moved = Sandbox(branch / "sub")
    expect(call(moved, "gate", base="main"), 0)
    moved.edit(FLOORS, "0.9", "0.1")
    expect(call(moved, "gate", base="main"), 1, "floor lowered")


@pytest.mark.parametrize(("name", "text"), [(CONFIG, "[[["), (CASES, '{"id": "t00"')])
def test_a_base_that_cannot_be_read_is_not_taken_for_a_match(branch, name, text):
    append(branch, name, text)
    base = branch.commit()
    branch.git("revert", "--no-edit", "HEAD")
    expect(call(branch, "gate", base=base), 1, "cannot be read")
    expect(call(branch, "waive", base=base, reason="main was broken"), 0)
    expect(call(branch, "gate", base=base), 0)


def test_gold_behind_a_link_or_in_a_folder_is_compared_too(box):
    router(box, floors="accuracy = 0.5").edit(CONFIG, CASES, "gold")
    for row in cases(3):
        box.write(f"real/{row['id']}.json", [row])
    (box / "gold").symlink_to("real")
    box.commit()
    expect(call(box, "gate", base="HEAD"), 0)
    (box / "real/t01.json").unlink()
    expect(call(box, "gate", base="HEAD"), 1, "cases removed")
