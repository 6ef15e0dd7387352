import json
import random

import pytest

from floorline.project.config import load_project
from floorline.project.floors_file import load_floors
from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    SIDECAR,
    append,
    call,
    case,
    cases,
    codes,
    crash,
    expect,
    regress,
    router,
)

NOISY = """\
import pathlib, random

COUNT = pathlib.Path(".floorline/seed")
COUNT.parent.mkdir(exist_ok=True)
SEED = int(COUNT.read_text()) + 1 if COUNT.exists() else 0
COUNT.write_text(str(SEED))
BAD_RUNS = ()


def route(text):
    kind, number = text.split()
    flaky = int(number) < 8 and random.Random(f"{SEED} {number}").random() < 0.5
    broken = SEED in BAD_RUNS and 8 <= int(number) < 18
    return "other" if flaky or broken else {"refund": "billing", "crash": "bug"}[kind]
"""


def limit(box, key=("overall", "accuracy")):
    return load_floors(load_project(box.root)).suites["tickets"][key]


def outputs(box, name, seed):
    wrong = random.Random(seed).sample(range(10), 3 + seed % 2)
    rows = [
        {"id": c["id"], "output": "x" if n in wrong else c["expected"]}
        for n, c in enumerate(cases())
    ]
    return box.write(name, rows)


@pytest.fixture
def noisy(box):
    router(box).edit(CONFIG, 'slices = ["channel"]\n', "")
    box.write("app.py", NOISY)
    expect(call(box, "calibrate"), 0)
    return box


def test_the_basis_says_how_the_floor_was_measured(offline_template, live_repo, noisy):
    assert (limit(offline_template).basis, limit(offline_template).floor) == ("deterministic", 0.95)
    assert limit(live_repo).basis == limit(noisy).basis == "noise"
    assert limit(noisy).floor < limit(noisy).measured - 0.02
    assert (limit(noisy).runs, limit(noisy).confirm) == (5, 3)


def test_one_bad_run_is_outvoted_and_three_are_red(noisy):
    assert expect(call(noisy, "gate"), 0).suites["tickets"].runs == 1
    noisy.edit("app.py", "BAD_RUNS = ()", "BAD_RUNS = (6, 9, 10, 11)")
    noisy.edit("app.py", "< 18", "< 14")
    assert expect(call(noisy, "gate"), 0).suites["tickets"].runs == 3
    red = expect(
        call(noisy, "gate"), 1, "The mean of 3 runs", "cases that passed in every", "Flaky"
    )
    suite = red.suites["tickets"]
    assert len(suite.metrics["overall"]["accuracy"].runs) == 3
    assert {c.id for c in suite.cases if c.change == "broken" and c.id > "t07"} == {
        f"t{n:02}" for n in range(8, 14)
    }
    assert {c.id for c in suite.cases if c.change == "flaky"} <= {f"t{n:02}" for n in range(8)}


def test_a_deterministic_suite_whose_repeats_differ_is_warned_of(repo):
    repo.write("app.py", NOISY)
    assert "not-deterministic" in codes(call(repo, "gate"), "warning")


def test_a_confirming_run_that_crashes_gives_no_verdict(repo):
    repo.write(
        "app.py", NOISY.replace("    kind, number", "    assert SEED == 0\n    kind, number")
    )
    assert codes(expect(call(repo, "gate"), 3)) == ["unhealthy-run"]


def test_one_recording_gives_no_floor_however_often_it_is_offered(box):
    router(box)
    first, copy = outputs(box, "a.jsonl", 1), box.write("b.jsonl", b"")
    copy.write_bytes(first.read_bytes().replace(b"\n", b"\r\n"))
    expect(call(box, "run", save=box / "saved.json"), 0)
    expect(call(box, "calibrate", runs=1), 3, "does not count as two runs")
    for offered in ([first], [first, first], [first, copy], [box / "saved.json"] * 3):
        expect(call(box, "calibrate", from_=offered), 3, "how much runs differ")
    box.edit(CONFIG, 'python = "app:route"', 'outputs = "a.jsonl"')
    expect(call(box, "calibrate"), 3, "how much runs differ")
    assert not (box / FLOORS).exists()


def test_distinct_runs_that_agree_do_calibrate(box, monkeypatch):
    router(box)
    monkeypatch.setenv("CI", "true")
    saved = [box / "runs" / f"{n}.json" for n in range(2)]
    for path in saved:
        expect(call(box, "run", save=path), 0)
    monkeypatch.delenv("CI")
    expect(call(box, "calibrate", from_=box / "runs"), 0)
    assert limit(box).basis == "deterministic"
    monkeypatch.setenv("CI", "true")
    assert "calibrated-elsewhere" not in codes(expect(call(box, "gate"), 0), "note")


def test_a_replayed_run_is_no_sample(live_repo):
    saved = [live_repo / f"{n}.json" for n in range(2)]
    for path in saved:
        expect(call(live_repo, "run", live=True, save=path), 0)
    expect(call(live_repo, "calibrate", from_=saved), 3, "replayed from the cache")


def test_a_saved_run_must_be_of_this_target_and_these_inputs(repo):
    saved = repo / "saved.json"
    expect(call(repo, "run", save=saved), 0)
    assert expect(call(repo, "gate", from_=saved), 0).suites["tickets"].source == "file"
    repo.write(CASES, [case(0, input="refund 100"), *cases()[1:]])
    expect(call(repo, "gate", from_=saved), 3, "the input of 1 case (t00)")
    repo.edit(CONFIG, "suites.tickets", "suites.renamed")
    expect(call(repo, "gate", from_=saved), 3, "does not have")


def test_a_target_that_cannot_run_again_gets_floors_sized_for_one_run(box):
    router(box).edit(CONFIG, 'python = "app:route"', 'outputs = "0.jsonl"')
    expect(call(box, "calibrate", from_=[outputs(box, f"{n}.jsonl", n) for n in range(4)]), 0)
    assert (limit(box).basis, limit(box).confirm) == ("noise", 1)
    outputs(box, "0.jsonl", 9)
    assert expect(call(box, "gate"), 0).suites["tickets"].runs == 1


def test_an_unhealthy_run_calibrates_and_records_nothing(repo, calls):
    crash(repo, "7")
    repo.commit()
    for command in ("calibrate", "record"):
        expect(call(repo, command), 3, "1 errored")
    assert calls() == 80
    assert repo.git("status", "--porcelain") == ""


def test_a_floor_rises_freely_falls_only_when_told_and_a_declared_one_stays(repo):
    repo.edit(
        FLOORS,
        '[suites.tickets."channel=chat"]\naccuracy = {',
        '[suites.tickets."channel=chat"]\naccuracy = 0.5 # mine {',
    )
    regress(repo, "4")
    expect(call(repo, "calibrate", runs=2), 0)
    assert limit(repo).floor == 0.975
    repo.edit("app.py", "WRONG = {4}", "WRONG = {1, 2, 3, 4}")
    call(repo, "calibrate", runs=2)
    assert limit(repo).floor == 0.975
    expect(call(repo, "calibrate", runs=2, lower=True), 0)
    assert limit(repo).floor == 0.9
    assert "accuracy = 0.5 # mine" in repo.read(FLOORS)


def test_calibrating_again_changes_no_byte(repo):
    repo.write(CASES, cases()[::-1])
    repo.commit()
    expect(call(repo, "calibrate", runs=2), 0)
    assert repo.git("status", "--porcelain") == ""
    assert sorted(json.loads(line)["id"] for line in repo.read(BASELINE).splitlines()) == [
        c["id"] for c in cases()
    ]


def test_fixing_gold_is_free_and_ten_new_cases_cost_ten_a_run(live_repo, calls):
    live_repo.write(CASES, [*cases()[:4], case(4, expected="other"), *cases()[5:]])
    expect(call(live_repo, "gate"), 3, "1 case was calibrated with other gold (t04)")
    report = expect(call(live_repo, "calibrate"), 0)
    assert (calls(), report.suites["tickets"].metrics["overall"]["accuracy"].value) == (0, 0.975)
    live_repo.write(CASES, cases(50))
    expect(call(live_repo, "calibrate"), 3, "--live")
    expect(call(live_repo, "calibrate", live=True), 0)
    assert calls() == 20
    assert expect(call(live_repo, "gate"), 0).suites["tickets"].health.scored == 50


def test_added_cases_fake_no_regression(repo):
    repo.write(CASES, [*cases(), *(case(n, expected="never") for n in range(40, 60)), case(60)])
    crash(repo, "60")
    suite = expect(call(repo, "gate"), 0, "21 cases added").suites["tickets"]
    assert (suite.added, suite.health.cases, suite.metrics["overall"]["accuracy"].n) == (21, 40, 40)
    assert sum(case.change == "added" for case in suite.cases) == 21


def test_a_declared_floor_holds_for_an_added_case_too(repo):
    append(repo, FLOORS, '[suites.tickets."tag=critical"]\naccuracy = 1.0')
    repo.write(CASES, [*cases(), case(40, tag="critical"), case(41, tag="critical")])
    expect(call(repo, "gate"), 0)
    regress(repo, "4, 5, 41")
    expect(call(repo, "gate"), 1, "tag=critical is 0.500")
    crash(repo, "41")
    expect(call(repo, "gate"), 3, "1 errored")


def test_in_ci_only_a_folder_of_their_own_is_written(repo, monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert "calibrated-elsewhere" in codes(call(repo, "gate"), "note")
    regress(repo, "4")
    repo.commit()
    for command in ("calibrate", "record"):
        for save in (None, repo / "evals"):
            assert codes(expect(call(repo, command, save=save), 3)) == ["writes-in-ci"]
    expect(call(repo, "waive", reason="x"), 3, "does not run in CI")
    report = expect(call(repo, "calibrate", runs=2, save=repo / "out"), 0)
    assert repo.git("status", "--porcelain") == "?? out/"
    assert sorted(report.wrote) == [
        name.replace("evals", "out") for name in (BASELINE, SIDECAR, FLOORS)
    ]


def test_a_file_of_the_user_s_is_never_overwritten(box):
    router(box).write(BASELINE, [{"id": "t00", "output": "mine"}])
    assert codes(expect(call(box, "calibrate", runs=2), 3)) == ["would-overwrite"]
    box.write("out/floors.toml", "mine = 1")
    assert codes(expect(call(box, "calibrate", runs=2, save=box / "out"), 3)) == ["would-overwrite"]
    assert "mine" in box.read(BASELINE)


def test_a_kill_in_the_middle_leaves_the_old_files_whole(repo):
    append(repo, "app.py", "\nimport pathlib, signal\nSEEN = pathlib.Path('.floorline/seen')")
    append(repo, "app.py", "if SEEN.exists(): os.kill(os.getppid(), signal.SIGKILL)\nSEEN.touch()")
    repo.commit()
    assert repo.cli("calibrate").code == -9
    assert repo.git("status", "--porcelain") == ""
