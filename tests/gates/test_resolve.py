"""Branches are merged and rebased in real repos, while `calls` counts what the target is asked."""

import datetime
import json
import subprocess

import pytest

from floorline.project.config import load_project
from floorline.project.floors_file import load_floors
from support.projects import (
    BASELINE,
    CASES,
    FLOORS,
    append,
    call,
    case,
    cases,
    codes,
    copy_of,
    expect,
    regress,
)

SOON = datetime.date.today() + datetime.timedelta(days=9)


def adds(first, **changes):
    def step(box):
        rows = [json.loads(line) for line in box.read(CASES).splitlines()]
        rows[first % 40 : first % 40] = [case(n, **changes) for n in range(first, first + 3)]
        box.write(CASES, rows)

    return step


def fixes_gold(box):
    box.edit(CASES, '"refund 4", "expected": "billing"', '"refund 4", "expected": "other"')


def new_prompt(box):
    regress(box, "4")


def raises_a_floor(box):
    append(box, FLOORS, '[suites.tickets."id=t00"]\naccuracy = 1')


STEPS = {
    "easy": adds(50),
    "hard": adds(60, expected="never"),
    "hard too": adds(72, expected="never"),
    "gold": fixes_gold,
    "prompt": new_prompt,
    "floor": raises_a_floor,
}


def branch(box, name):
    box.git("switch", "-q", "-c", name.replace(" ", "-"), "main")
    STEPS[name](box)
    expect(call(box, "calibrate", live=True), 0)
    return box.commit(name)


def floors(box):
    limits = load_floors(load_project(box.root)).suites["tickets"]
    return {key: limit.floor for key, limit in limits.items()}


def join(box, how, commit):
    """Gives the report of `resolve`, once git has gone as far as it can."""
    if how == "merge":
        subprocess.run(
            ["git", "merge", "-q", "--no-edit", commit], cwd=box.root, capture_output=True
        )
    else:
        subprocess.run(["git", "rebase", "HEAD", commit], cwd=box.root, capture_output=True)
    report = expect(call(box, "resolve"), 0)
    assert box.git("diff", "--name-only", "--diff-filter=U") == ""
    box.commit("Join")
    subprocess.run(["git", "rebase", "--continue"], cwd=box.root, capture_output=True)
    return report


@pytest.mark.parametrize(
    ("how", "names"),
    [
        ("merge", ("easy", "hard")),
        ("rebase", ("hard", "easy")),
        ("merge", ("hard", "hard too")),
        ("rebase", ("hard", "hard too")),
        ("merge", ("gold", "hard", "floor")),
        ("rebase", ("floor", "hard", "gold")),
        ("merge", ("prompt", "easy")),
        ("rebase", ("hard", "prompt")),
        ("merge", ("easy", "gold", "prompt")),
    ],
    ids=str,
)
def test_the_result_is_what_a_fresh_calibration_gives(live_repo, calls, tmp_path, how, names):
    fresh = copy_of(live_repo, tmp_path / "fresh")
    for name in names:
        STEPS[name](fresh)
    expect(call(fresh, "calibrate", live=True), 0)
    first, *others = [branch(live_repo, name) for name in names]
    live_repo.git("switch", "-q", "--detach", first)
    calls()
    for commit in others:
        report = join(live_repo, how, commit)
        assert calls() == 0
        for note in (f for f in report.findings if f.code == "needs-recording"):
            assert (len(note.cases), note.remedy.rpartition("makes ")[2]) == (3, "15 calls.")
            expect(call(live_repo, "gate"), 3, "3 cases were never recorded")
            expect(call(live_repo, "calibrate", live=True), 0)
            assert calls() == 15
    assert floors(live_repo) == pytest.approx(floors(fresh), abs=2e-6)
    assert live_repo.read(BASELINE) == fresh.read(BASELINE)
    gated = expect(call(live_repo, "gate", strict=True, base="main"), 1 if "gold" in names else 0)
    assert codes(gated) == (["gate-weakened"] if "gold" in names else [])


def test_it_never_gives_a_weaker_gate_than_either_side_had(live_repo):
    for name, floor in (("up", "0.95"), ("down", "0.5")):
        live_repo.git("switch", "-q", "-c", name, "main")
        live_repo.write(FLOORS, f"# {name}\n[suites.tickets.overall]\naccuracy = {floor}\n")
        expect(
            call(live_repo, "quarantine", "tickets", f"t0{len(name)}", reason=name, until=SOON), 0
        )
        expect(call(live_repo, "waive", reason=name, base="main"), 0)
        live_repo.commit()
    join(live_repo, "merge", "up")
    joined = load_floors(load_project(live_repo.root))
    assert floors(live_repo) == {("overall", "accuracy"): 0.95}
    assert (
        {each.reason for each in joined.waivers}
        == {q.reason for q in joined.quarantines}
        == {"up", "down"}
    )


def test_a_quarantine_that_one_side_lifted_stays_lifted(live_repo):
    expect(call(live_repo, "quarantine", "tickets", "t01", reason="flaky", until=SOON), 0)
    live_repo.commit()
    branch(live_repo, "easy")
    expect(call(live_repo, "quarantine", "tickets", "t01", lift=True), 0)
    assert "quarantine" not in live_repo.read(FLOORS)
    lifted = live_repo.commit()
    branch(live_repo, "hard")
    join(live_repo, "merge", lifted)
    assert load_floors(load_project(live_repo.root)).quarantines == []


def test_with_nothing_to_do_it_succeeds_and_writes_nothing(live_repo):
    assert expect(call(live_repo, "resolve"), 0).wrote == []
    first, _ = branch(live_repo, "easy"), branch(live_repo, "hard")
    assert join(live_repo, "merge", first).wrote
    assert (expect(call(live_repo, "resolve"), 0).wrote, live_repo.git("status", "-s")) == ([], "")


def test_the_users_own_conflict_comes_first(live_repo):
    for name in "ab":
        live_repo.git("switch", "-q", "-c", name, "main")
        live_repo.write(CASES, [*cases(), case(ord(name))])
        expect(call(live_repo, "calibrate", live=True), 0)
        live_repo.commit()
    subprocess.run(["git", "merge", "a"], cwd=live_repo.root, capture_output=True)
    assert codes(expect(call(live_repo, "resolve"), 3, "tickets.jsonl")) == ["merge-conflict"]
