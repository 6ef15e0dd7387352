"""A suite that gains arms keeps its floors and baseline for the arm that is the old target."""

import shutil

import pytest

from floorline.errors import UsageError
from floorline.project.config import load_project
from floorline.project.floors_file import load_floors
from support.changes import commit
from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    SIDECAR,
    append,
    call,
    cases,
    codes,
    expect,
    regress,
    router,
)

OTHER = "def route(text):\n    return 'billing' if 'refund' in text else 'bug'\n"
NEW = 'arms.new = { target.python = "other:route", gate = false }\n'
PLAIN = NEW + "arms.old = {}\n"
NAMED = 'arms.new = { gate = false }\narms.old.target.python = "app:route"\n'


def follower(name, source):
    return f'[suites.{name}]\ncases = "{CASES}"\ntarget.suite = "{source}"\ngrader = "exact"\n'


def gain(box, arms=PLAIN):
    box.write("other.py", OTHER)
    if arms == NAMED:
        box.edit(CONFIG, "app:route", "other:route")
    box.edit(CONFIG, "[suites.tickets]\n", f"[suites.tickets]\n{arms}")
    return box


def gate(box, code, *words, suites=("tickets/old",)):
    return expect(call(box, "gate", *suites, base="main", strict=True), code, *words)


@pytest.mark.parametrize("arms", [PLAIN, NAMED])
def test_the_old_target_keeps_both_with_no_waiver_and_no_call(live_repo, calls, arms):
    gain(live_repo, arms)
    for _ in ("the pull request", "the next one"):
        report = gate(live_repo, 0)
        assert report.suites["tickets/old"].metrics["overall"]["accuracy"].floor > 0.8
        assert "kept-for-arm" in codes(report, "note")
        live_repo.commit()
    assert calls() == 0
    regress(live_repo)
    assert codes(gate(live_repo, 3, BASELINE)) == ["stale-baseline"]
    expect(call(live_repo, "record", "tickets/old", live=True), 0)
    assert "below-floor" in codes(gate(live_repo, 1))


def test_a_new_arm_needs_floors_of_its_own(repo):
    gain(repo, PLAIN.replace(", gate = false", ""))
    report = gate(repo, 3, suites=())
    assert [(f.code, f.suite) for f in report.findings if f.level == "error"] == [
        ("no-floors", "tickets/new")
    ]
    expect(call(repo, "calibrate", "tickets/new", runs=2), 0)
    gate(repo, 0, suites=())


@pytest.mark.parametrize("command", ["record", "calibrate"])
@pytest.mark.parametrize("merged", [False, True])
def test_the_files_take_the_arms_name_when_next_written(repo, command, merged):
    repo.edit(FLOORS, "[suites.tickets.overall]\n", "[suites.tickets.overall]\n# agreed\n")
    gain(repo, NAMED)
    if merged:
        commit(repo)
    expect(call(repo, command, "tickets/old"), 0)
    assert not (repo / BASELINE).exists() and not (repo / SIDECAR).exists()
    assert '[suites."tickets/old".overall]\n# agreed\n' in repo.read(FLOORS)
    assert "suites.tickets" not in repo.read(FLOORS)
    assert "kept-for-arm" not in codes(gate(repo, 0), "note")


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda box: box.edit(CONFIG, "old = {}", "old = { gate = false }"), "gate"),
        (lambda box: box.write(CASES, cases()[2:]), "cases removed"),
        (lambda box: box.edit(FLOORS, "0.9", "0.5"), "lowered"),
        (
            lambda box: append(box, FLOORS, '[suites."tickets/old".overall]\naccuracy = 0.5'),
            "lowered",
        ),
    ],
)
def test_gaining_arms_hides_no_weakening(box, change, words):
    router(box, floors="accuracy = 0.9").commit()
    change(gain(box))
    assert "gate-weakened" in codes(gate(box, 1, words))


def test_declared_floors_with_no_plain_arm_are_moved_by_hand(box):
    router(box, floors="accuracy = 0.9").commit()
    gain(box, NEW + 'arms.old.target.python = "app:route"\n')
    assert "unmatched-floor" in codes(gate(box, 1, "It has arms now"))
    box.edit(FLOORS, "suites.tickets", 'suites."tickets/old"')
    gate(box, 0)


@pytest.mark.parametrize(
    "floors",
    [
        "suites = { tickets = { overall = { accuracy = 0.9 } } }\n",
        "suites.tickets.overall.accuracy = 0.9\n",
        '[suites.tickets.overall]\naccuracy = 0.9\n[suites."tickets/new".overall]\naccuracy = 0.1\n'
        '[suites.tickets."channel=chat"]\naccuracy = 0.8\n',
        '[suites.tickets.overall]\naccuracy = 0.9\n[suites."tickets/old".overall]\nscore = 0.8\n',
    ],
)
def test_floors_are_moved_however_they_are_written(box, floors):
    router(box).write(FLOORS, floors)
    before = load_floors(load_project(gain(box).root))
    assert before.suites["tickets/old"]["overall", "accuracy"].floor == 0.9
    expect(call(box, "record", "tickets/old"), 0)
    assert load_project(box.root).heirs == {}
    assert load_floors(load_project(box.root)) == before


def test_files_that_are_left_behind_fall_to_no_other_system(repo):
    expect(call(gain(repo, NAMED), "record", "tickets/old", save=repo / "saved"), 0)
    shutil.copytree(repo / "saved", repo / "evals", dirs_exist_ok=True)
    assert (repo / SIDECAR).exists() and load_project(repo.root).heirs == {}
    gate(repo, 0)


def test_suites_that_grade_its_outputs_follow_its_arms(live_repo, calls):
    append(live_repo, CONFIG, follower("a", "tickets") + follower("b", "a") + 'lane = "live"')
    expect(call(live_repo, "calibrate", runs=2, live=True), 0)
    commit(live_repo)
    calls()
    suites = load_project(gain(live_repo, NAMED).root).suites
    assert {name: (suite.target.suite, suite.gate) for name, suite in list(suites.items())[2:]} == {
        "a/new": ("tickets/new", False),
        "a/old": ("tickets/old", True),
        "b/new": ("a/new", False),
        "b/old": ("a/old", True),
    }
    gate(live_repo, 0, suites=("tickets/old", "a/old", "b/old"))
    assert calls() == 0
    regress(live_repo)
    gate(live_repo, 3, "app.py of tickets/old changed", suites=("b/old",))


def test_a_loop_of_suites_is_still_refused(box):
    box.write(CONFIG, follower("a", "b") + follower("b", "a"))
    with pytest.raises(UsageError, match="each other"):
        load_project(box.root)


def test_the_base_runs_as_the_heir(repo):
    append(repo, CONFIG, "against_base = true")
    commit(repo)
    regress(gain(repo, NAMED))
    assert "worse-than-base" in codes(gate(repo, 1))


def test_the_other_commands_find_the_heirs_files(live_repo, calls):
    expect(call(gain(live_repo, NAMED), "record", "tickets/new", live=True), 0)
    assert (live_repo / SIDECAR).exists()
    expect(call(live_repo, "check"), 0)
    expect(call(live_repo, "publish"), 0)
    assert "tickets/old" in live_repo.read("evals/metrics.json")
    expect(call(live_repo, "prove", "tickets/old"), 0)
    expect(call(live_repo, "compare", "main", "tickets/new", suite="tickets/old"), 0)
    assert calls() == 0
