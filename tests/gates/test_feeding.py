"""Suites that grade another suite's outputs, and honest changes that must stay green."""

import json
import sys

import pytest

from support.projects import (
    BASELINE,
    CASES,
    CONFIG,
    FLOORS,
    append,
    call,
    case,
    cases,
    codes,
    expect,
    regress,
    router,
)
from support.provider import Provider, verdicts
from support.ways import FED, PYTHON, fed

LIVE = 'lane = "live"'


def test_the_runs_paid_for_a_feeder_are_kept_as_its_baseline(box, calls):
    fed(LIVE)(box)
    (box / FLOORS).unlink()
    assert BASELINE in expect(call(box, "calibrate", live=True, runs=2), 0).wrote
    assert calls() == 80
    assert expect(call(box, "gate"), 0).suites["b"].runs == 2
    assert BASELINE not in expect(call(box, "calibrate"), 0).wrote
    assert calls() == 0


def test_a_stale_feeder_takes_the_verdict_of_the_suite_that_it_feeds(live_repo):
    append(live_repo, CONFIG, FED.replace("b.jsonl", CASES) + 'on_missing = "fail"')
    append(live_repo, FLOORS, "[suites.b.overall]\naccuracy = 0.95")
    expect(call(live_repo, "gate", "b"), 0)
    live_repo.write(CASES, cases(41))
    report = expect(
        call(live_repo, "gate", "b"), 3, "never recorded (t40)", "record tickets --live"
    )
    assert report.suites["b"].verdict == "cannot_judge"


def test_shards_of_suites_with_different_cases_merge_whole(box):
    fed()(box)
    box.write("b.jsonl", cases()[1:])
    for shard in ("1/2", "2/2"):
        expect(call(box, "run", shard=shard, save=box / f"shards/{shard[0]}.json"), 0)
    report = expect(call(box, "gate", from_=box / "shards"), 0)
    assert [suite.health.scored for suite in report.suites.values()] == [40, 39]


def test_an_offline_feeder_is_never_replayed(box, calls):
    fed(settings=LIVE)(box)
    for _ in range(2):
        expect(call(box, "run", "b", live=True), 0)
        assert calls() == 40


def test_a_feeder_s_replayed_run_is_no_sample(box):
    fed(LIVE)(box)
    for name in "ab":
        expect(call(box, "run", "tickets", live=True, save=box / f"runs/{name}.json"), 0)
    expect(call(box, "calibrate", "b", from_=box / "runs"), 3, "replayed from the cache")


def test_an_offline_judge_is_asked_about_a_live_suite_s_recording(live_repo, calls):
    with Provider(lambda call: verdicts(call.fenced("answer") != "other")) as server:
        judge = f'name = "judge", model = "openai:m", criteria = ["x"], base_url = "{server.url}"'
        grader = f'{{ {judge}, api_key_env = false }}\nlane = "offline"'
        append(live_repo, CONFIG, FED.replace('"exact"', grader))
        append(live_repo, FLOORS, "[suites.b.overall]\nscore = 0.75")
        live_repo.write("b.jsonl", cases()[2:6])
        expect(call(live_repo, "gate", "b"), 1, "score is 0.500")
    assert calls() == 0


def test_moving_the_target_into_a_feeder_weakens_nothing(box):
    router(box, floors="accuracy = 0.5").commit()
    box.edit(CONFIG, PYTHON, 'suite = "made"')
    made = f'[suites.made]\ncases = "{CASES}"\ngrader = "exact"\ntarget = {{ {PYTHON} }}'
    append(box, CONFIG, f"{made}\ngate = false")
    expect(call(box, "gate", base="main"), 0)


def test_a_declared_floor_holds_only_the_added_cases_that_a_recording_has(live_repo):
    append(live_repo, CONFIG, 'on_missing = "fail"')
    append(live_repo, FLOORS, '[suites.tickets."tag=critical"]\naccuracy = 1.0')
    old = [case(0, tag="critical"), *cases()[1:]]
    live_repo.write(CASES, [*old, case(40, tag="critical", expected="bug")])
    assert codes(expect(call(live_repo, "gate"), 0), "warning") == ["uncalibrated-cases"]
    expect(call(live_repo, "record", live=True), 0)
    expect(call(live_repo, "gate"), 1, "tag=critical is 0.500")
    live_repo.write(CASES, [*old, case(40, tag="critical", expected="bug", input="crash 40")])
    critical = expect(call(live_repo, "gate"), 0).suites["tickets"].metrics["tag=critical"]
    assert critical["accuracy"].n == 1


HARNESS = """\
import json, app
rows = [json.loads(line) for line in open("evals/tickets.jsonl")]
for row in rows:
    print(json.dumps({"id": row["id"], "output": app.route(row["input"])}))
"""


@pytest.mark.parametrize("is_harness", [False, True])
def test_trials_are_calibrated_topped_up_and_recorded(box, is_harness):
    router(box, f'{LIVE}\ntrials = 2\ndepends_on = "*.py"').write("harness.py", HARNESS)
    box.edit(CONFIG, '["accuracy"]', '["accuracy", "pass^2"]')
    if is_harness:
        command = json.dumps(f'"{sys.executable}" -S harness.py > out.jsonl')
        box.edit(CONFIG, PYTHON, f'command = {command}, writes = "out.jsonl"')
    expect(call(box, "calibrate", live=True, runs=2), 0)
    box.write(CASES, cases(44))
    expect(call(box, "calibrate", live=True), 0)
    gated = expect(call(box, "gate", strict=True), 0).suites["tickets"]
    assert gated.metrics["overall"]["pass^2"].value == pytest.approx(42 / 44)
    regress(box, "*range(20)")
    expect(call(box, "record", live=True), 0)
    expect(call(box, "gate"), 1, "pass^2 is 0.545")
