import pytest

import floorline
from support.changes import OUTPUTS, commit, edit, rows, setting, several
from support.projects import (
    CASES,
    CONFIG,
    FLOORS,
    SUITE,
    append,
    call,
    cases,
    crash,
    expect,
    regress,
    router,
)
from support.sandbox import Sandbox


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


def test_a_waiver_is_bound_to_its_values(branch):
    branch.edit(FLOORS, "accuracy = 0.9", "accuracy = 0.85")
    branch.write(CASES, cases()[1:])
    expect(call(branch, "waive", reason="agreed"), 0)
    assert "Reason: agreed" in branch.cli("gate", "--base", "main").expect(0).out
    branch.write(CASES, cases()[2:])
    expect(call(branch, "gate", base="main", from_=branch / OUTPUTS), 1, "2 cases (t00, t01)")
    branch.write(CASES, cases()[1:])
    branch.edit(FLOORS, "accuracy = 0.85", "accuracy = 0.84")
    expect(call(branch, "gate", base="main", from_=branch / OUTPUTS), 1, "from 0.9 to 0.84")


def test_a_waiver_that_the_base_already_had_excuses_nothing(branch):
    branch.edit(FLOORS, "accuracy = 0.9", "accuracy = 0.85")
    expect(call(branch, "waive", reason="the first time"), 0)
    branch.edit(FLOORS, "accuracy = 0.85", "accuracy = 0.9")
    base = branch.commit("Raise it again")
    branch.edit(FLOORS, "accuracy = 0.9", "accuracy = 0.85")
    assert expect(call(branch, "gate", base=base, from_=branch / OUTPUTS), 1).waivers == []
    expect(call(branch, "waive", reason="the second time", base=base), 0)
    expect(call(branch, "gate", base=base, from_=branch / OUTPUTS), 0)
    assert "the first time" not in branch.read(FLOORS)


def test_a_waiver_typed_with_no_reason_is_refused(branch):
    waiver = 'suite = "tickets"\nwhat = "floor lowered on accuracy"\nold = "0.9"\nnew = "0.1"'
    append(branch, FLOORS, f'[[waivers]]\n{waiver}\nreason = " "')
    with pytest.raises(floorline.UsageError, match="needs a reason"):
        call(branch, "gate")


def test_waiving_nothing_writes_nothing(branch):
    assert "Nothing to waive" in expect(call(branch, "waive", reason="x"), 0).summary
    assert branch.git("status", "--porcelain") == ""
    branch.cli("waive", "--reason", " ").expect(2)


def test_a_stale_baseline_is_waived_for_that_very_edit(live_repo):
    append(live_repo, "app.py", "TYPO = False")
    expect(call(live_repo, "waive", reason="only a comment"), 0)
    live_repo.commit()
    assert [w.reason for w in expect(call(live_repo, "gate", base="HEAD"), 0).waivers] == [
        "only a comment"
    ]
    regress(live_repo)
    assert expect(call(live_repo, "gate", base="HEAD"), 3, "app.py changed").waivers == []


def test_no_waiver_changes_the_calibrated_cases(repo):
    repo.write(CASES, cases()[1:])
    expect(call(repo, "waive", reason="a duplicate"), 0, "This cannot be waived")
    expect(call(repo, "gate", base="main"), 3, "floorline calibrate tickets")


def test_recalibrating_lower_or_on_fewer_cases_needs_a_waiver(repo):
    repo.write(CASES, [row | {"since": "2" if row["id"] == "t04" else "1"} for row in cases()])
    base = repo.commit()
    expect(call(repo, "calibrate", runs=2, release="1"), 0)
    expect(call(repo, "gate", base=base), 1, "cases left out of the calibration")
    regress(repo)
    expect(call(repo, "calibrate", runs=2, lower=True), 0)
    expect(call(repo, "gate", base=base), 1, "floor lowered")


def test_adding_cases_and_calibrating_again_is_free(repo):
    repo.write(CASES, cases(400))
    expect(call(repo, "calibrate", runs=2), 0)
    expect(call(repo, "gate", base="main"), 0)


def test_a_waived_drop_is_not_caught_again_as_a_hidden_one(repo):
    repo.edit(CONFIG, "[suites.tickets]", "[suites.tickets]\nmax_unjudged = 2")
    commit(repo)
    crash(repo, "4, 5")
    regress(repo)
    expect(call(repo, "calibrate", runs=2, lower=True), 0)
    expect(call(repo, "waive", reason="a cheaper model"), 0)
    expect(call(repo, "gate", base="main"), 0)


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


def test_a_running_target_in_place_of_recorded_outputs_is_free(box):
    router(box, floors="accuracy = 0.5").edit(CONFIG, 'python = "app:route"', 'outputs = "o.csv"')
    box.write(CASES, [{"id": row["id"], "expected": row["expected"]} for row in cases()])
    commit(box)
    expect(call(router(box), "gate", base="main"), 0)


def test_a_folder_of_gold_below_a_link_is_compared(box):
    router(box, floors="accuracy = 0.5").edit(CONFIG, CASES, "data/gold")
    for row in cases(3):
        box.write(f"real/gold/{row['id']}.json", [row])
    (box / "data").symlink_to("real")
    commit(box)
    expect(call(box, "gate", base="main"), 0)


def test_a_submodule_whose_old_commit_was_not_fetched_is_not_taken_for_a_match(box):
    gold = Sandbox(router(box, floors="accuracy = 0.5") / "gold")
    box.edit(CONFIG, CASES, "gold/tickets.jsonl")
    gold.write("tickets.jsonl", cases(3))
    gold.commit()
    commit(box)
    expect(call(box, "gate", base="main"), 0)
    (gold / ".git").rename(box.root.parent / "elsewhere")
    gold.commit("Another history")
    expect(call(box, "gate", base="main"), 3, "git -C gold fetch origin")


def test_a_project_left_out_of_a_sparse_checkout_was_not_moved(box):
    router(Sandbox(box / "old"), floors="accuracy = 0.9")
    commit(box)
    box.git("sparse-checkout", "set", "new")
    expect(call(router(Sandbox(box / "new"), floors="accuracy = 0.5"), "gate", base="main"), 0)
