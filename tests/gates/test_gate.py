import json

import pytest

import floorline
from support.projects import (
    CASES,
    CONFIG,
    SUITE,
    append,
    call,
    case,
    cases,
    codes,
    expect,
    regress,
    router,
)

SECOND = """\
[suites.b]
cases = "evals/tickets.jsonl"
grader = "exact"
target = { suite = "tickets" }
"""
OTHER = SUITE.replace("suites.tickets", "suites.other")


@pytest.mark.parametrize(
    ("limit", "code", "finding"),
    [
        ("accuracy = 0.95", 0, None),
        ("accuracy = 0.9500000005", 0, None),
        ("accuracy = 0.950001", 1, "below-floor"),
        ("accuracy = { ceiling = 0.95 }", 0, None),
        ("accuracy = { ceiling = 0.9 }", 1, "above-ceiling"),
        ("latency_p95 = { ceiling = 60 }", 0, None),
        ("kappa = 0.99", 1, "below-floor"),
    ],
)
def test_a_declared_limit(box, limit, code, finding):
    assert codes(expect(call(router(box, floors=limit), "gate"), code)) == [finding] * bool(code)


def test_a_near_miss_is_printed_so_that_it_shows(box):
    report = call(router(box, floors="accuracy = 0.95004"), "gate")
    expect(report, 1, "accuracy is 0.95000, below the floor of 0.95004", "the floor needs 39")


def test_a_list_puts_a_case_in_several_slices_and_a_floor_needs_no_slices_key(box):
    router(box, floors='accuracy = 0.5\n[suites.tickets."tags=critical"]\naccuracy = 1.0')
    box.write(CASES, [case(n, tags=["critical", "x"] if n < 5 else []) for n in range(40)])
    report = expect(call(box, "gate"), 1, "accuracy in tags=critical is 0.800")
    assert report.findings[0].cases == ["t04"]
    assert report.suites["tickets"].metrics["tags=x"]["accuracy"].n == 5


def test_a_slice_column_that_no_case_has_is_refused(box):
    router(box).edit(CONFIG, '["channel"]', '["chanel"]')
    expect(call(box, "run"), 3, 'Did you mean "channel"?')


def test_a_regression_outranks_a_suite_that_cannot_be_judged(box):
    router(box, OTHER.replace("tickets.jsonl", "gone.jsonl"), floors="accuracy = 0.99")
    report = expect(call(box, "gate"), 1)
    assert {(f.suite, f.verdict) for f in report.findings if f.level == "error"} == {
        ("tickets", "regression"),
        ("other", "cannot_judge"),
    }


def test_an_ungated_suite_is_reported_and_never_judged(box):
    router(
        box, OTHER + "gate = false\n", floors="accuracy = 0.9\n[suites.other.overall]\nscore = 1"
    )
    report = expect(call(box, "gate", strict=True), 0)
    assert [(s.verdict, s.gated) for s in report.suites.values()] == [
        ("pass", True),
        ("measured", False),
    ]
    expect(call(box, "gate", "other"), 3, "no suite was checked")


def test_an_unknown_suite_or_case_is_a_usage_error(box):
    router(box)
    assert 'Did you mean "tickets"?' in box.cli("gate", "tikets").expect(2).err
    with pytest.raises(floorline.UsageError, match='no case "t99"'):
        call(box, "run", cases=["t99"])


def test_a_red_report_says_what_broke_and_how_to_run_it_again(repo):
    regress(repo, "4, 5, 1, 3")
    out = repo.cli("gate").expect(1).out
    assert out.count("error[below-floor] tickets: accuracy is 0.") == out.count("error[") == 1
    assert "accuracy in channel=email is 0.850, below the floor of 0.950" in out
    assert "channel=chat is" not in out
    assert (
        "t01  [channel=email]\n    input  refund 1\n    gold   billing\n    before billing\n" in out
    )
    again = out.partition("Run one again: floorline ")[2].splitlines()[0].split()
    one = repo.cli(*again).expect(0).out
    assert "1 case: 1 scored" in one
    assert 'wanted "billing"' in one


def test_the_library_and_the_command_give_the_same_bytes_every_time(repo, tmp_path):
    regress(repo)
    printed = repo.json("gate").expect(1).out
    repo.write(CASES, cases()[::-1])
    assert printed == call(repo, "gate").to_json() == repo.read(".floorline/report.json")
    assert str(tmp_path) not in printed
    assert repo.json("report").expect(1).out == printed


def test_raise_for_verdict_has_the_gate_s_messages(repo):
    call(repo, "gate").raise_for_verdict()
    regress(repo)
    with pytest.raises(floorline.VerdictError, match="below the floor"):
        call(repo, "gate").raise_for_verdict()


def test_one_run_feeds_several_graders(box, calls):
    report = expect(call(router(box, SECOND), "run"), 0)
    assert report.suites["b"].metrics["overall"]["accuracy"].value == 0.95
    assert calls() == 40


def test_a_second_grader_of_a_live_suite_costs_nothing_and_goes_stale_with_it(live_repo, calls):
    append(live_repo, CONFIG, SECOND)
    expect(call(live_repo, "calibrate", "b"), 0)
    assert expect(call(live_repo, "gate", "b"), 0).suites["b"].source == "baseline"
    assert calls() == 0
    regress(live_repo, ", ".join(map(str, range(20))))
    expect(call(live_repo, "gate", "b"), 3, "app.py changed")
    expect(call(live_repo, "record", "tickets", live=True), 0)
    expect(call(live_repo, "gate", "b"), 1)


def test_setup_may_write_the_outputs(box):
    rows = [{"id": row["id"], "output": row["expected"]} for row in cases()]
    router(box, 'setup = "cp made.jsonl out.jsonl"\n', floors="accuracy = 1").write(
        "made.jsonl", rows
    )
    box.edit(CONFIG, 'python = "app:route"', 'outputs = "out.jsonl"')
    assert expect(call(box, "gate"), 0).suites["tickets"].source == "file"


def test_a_dry_run_counts_and_is_never_a_green_gate(live_repo, calls):
    assert expect(call(live_repo, "run", dry_run=True), 0).calls == {"tickets": 40}
    assert expect(call(live_repo, "calibrate", runs=5, dry_run=True), 0).calls == {"tickets": 120}
    assert expect(call(live_repo, "gate", live=True, dry_run=True), 3).calls == {"tickets": 40}
    assert calls() == 0
    assert live_repo.git("status", "--porcelain") == ""


def test_nothing_live_runs_without_the_flag(live_repo, calls):
    assert expect(call(live_repo, "run"), 3).skipped == {"tickets": "live; add --live"}
    expect(call(live_repo, "run", "tickets"), 3, "--live")
    expect(call(live_repo, "record"), 3, "--live")
    assert calls() == 0


def test_a_warning_fails_only_under_strict(repo):
    repo.write(CASES, cases(41))
    assert codes(expect(call(repo, "gate"), 0), "warning") == ["uncalibrated-cases"]
    assert expect(call(repo, "gate", strict=True), 3).suites["tickets"].verdict == "cannot_judge"


def test_score_takes_its_settings_from_flags(box):
    box.write("gold.csv", "key,label,kind\n1,A,x\n2,B,x\n3,na,y\n4,B,y\n")
    box.write("out.csv", "key,pred\n1,a\n2,c\n4,b\n")
    flags = "--grader label --field id=key --field expected=label --field output=pred"
    flags += " --exclude label=na"
    flags += " --slice kind --metric accuracy --option labels=A,B,C --floor kind=y:accuracy=1"
    passed = box.json("score", "gold.csv", "out.csv", *flags.split()).expect(0)
    assert passed.metric("default", "accuracy")["value"] == pytest.approx(2 / 3)
    assert passed.metric("default", "accuracy", "kind=y")["holds"]
    box.cli("score", "gold.csv", "out.csv", *flags.split(), "--floor", "accuracy=nan").expect(2)
    box.cli("score", "gold.csv", "out.csv", "--floor", "accuracy").expect(2)
    assert json.loads(box.json("score", "nope.csv").expect(3).out)["verdict"] == "cannot_judge"


def test_gate_and_run_leave_the_checkout_alone(repo):
    regress(repo)
    repo.commit()
    for command in ("gate", "run", "check"):
        call(repo, command)
    assert repo.git("status", "--porcelain") == ""


def test_a_case_that_is_there_to_fail_says_so(box):
    router(box, "arms = { off = {}, on = {} }\n")
    box.write(CASES, [case(4, expect_fail=["off"]), case(5)])
    suites = call(box, "run").suites
    marked = [
        (name, c.id) for name in suites for c in suites[name].cases if "expected to" in c.reason
    ]
    assert marked == [("tickets/off", "t04")]
