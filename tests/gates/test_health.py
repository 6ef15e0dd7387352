import pytest

import floorline
from floorline.model.report import Health
from floorline.project.releases import is_later
from support.projects import (
    CASES,
    CONFIG,
    FLOORS,
    append,
    call,
    case,
    cases,
    codes,
    crash,
    expect,
    router,
)


@pytest.fixture
def score(box, monkeypatch):
    monkeypatch.chdir(box.root)

    def scored(gold, outputs, **options):
        return floorline.score(box.write("g.jsonl", gold), box.write("o.jsonl", outputs), **options)

    return scored


def gold(count):
    return [{"id": n, "expected": "a"} for n in range(count)]


def right(ids):
    return [{"id": n, "output": "a"} for n in ids]


def test_every_case_ends_in_one_state_and_crashes_never_lift_the_mean(box):
    router(box, floors="accuracy = 0.9")
    crash(box, "4, 5")
    box.write(CASES, [*cases(), case(40, expected=None), case(41, since="2.0")])
    report = expect(call(box, "gate", release="1.9"), 3, "2 errored: RuntimeError: boom")
    assert report.suites["tickets"].health == Health(42, 38, 2, 0, 1, 1)
    assert codes(report) == ["unhealthy-run"]
    assert report.suites["tickets"].metrics["overall"]["accuracy"].holds is None


@pytest.mark.parametrize(
    ("allowed", "missing", "code"),
    [
        (0, 1, 3),
        (2, 2, 0),
        (2, 3, 3),
        ("2%", 2, 0),
        ("2%", 3, 3),
        ("2.9%", 3, 3),
        ("100%", 100, 3),
        ("9" * 400 + "%", 99, 0),
    ],
    ids=lambda value: str(value)[:9],
)
def test_the_allowance_is_a_count_or_a_share(score, allowed, missing, code):
    outputs = [*right(range(missing, 100)), {"id": "stray", "output": "a"}]
    report = expect(score(gold(100), outputs, max_unjudged=allowed, floors={"accuracy": 1}), code)
    assert ("cases-unjudged" in codes(report, "note")) == (code == 0)


def test_an_unhealthy_run_gets_no_quality_verdict(score):
    report = score(gold(4), [{"id": 0, "output": "b"}], floors={"accuracy": 0.9})
    assert codes(expect(report, 3)) == ["unhealthy-run"]


def test_an_empty_answer_is_scored_and_a_null_is_not(score):
    outputs = [{"id": 0, "output": ""}, {"id": 1, "output": []}, {"id": 2, "output": None}]
    assert score(gold(4), outputs).suites["default"].health == Health(4, 2, 0, 2, 0, 0)
    failed = expect(score(gold(4), outputs, on_missing="fail"), 0).suites["default"]
    assert (failed.health.scored, failed.metrics["overall"]["accuracy"].value) == (4, 0)


def test_dropping_one_trial_of_a_case_leaves_it_unscored(score):
    rows = [{"id": n, "trial": t, "output": "ab"[n == t == 2]} for n in range(3) for t in range(3)]
    whole = expect(score(gold(3), rows, metrics=["pass^3", "pass@3", "accuracy"]), 0)
    values = [m.value for m in whole.suites["default"].metrics["overall"].values()]
    assert values == pytest.approx([2 / 3, 1, 8 / 9])
    expect(score(gold(3), rows[:-1]), 3, "trial 3 of 3: no output")


def test_a_floored_slice_with_no_scored_case_is_unhealthy(box):
    router(box, "max_unjudged = 1\n", floors="accuracy = 0.99")
    append(box, FLOORS, '[suites.tickets."channel=phone"]\naccuracy = 0.5')
    expect(call(box, "gate"), 3, "channel=phone has a limit and no case")
    box.write(CASES, [*cases(), case(40, channel="phone")])
    crash(box, "40")
    assert codes(expect(call(box, "gate"), 3, "no scored case")) == ["unhealthy-run"]


def test_crashing_on_the_hard_cases_gains_nothing(repo):
    append(repo, CONFIG, "max_unjudged = 2")
    crash(repo, "4, 5")
    moved = expect(call(repo, "gate"), 0).suites["tickets"].metrics["overall"]["accuracy"]
    assert (moved.floor, moved.written_floor) == (pytest.approx(1), 0.95)


def test_nor_does_recording_a_run_that_crashes_on_them(live_repo):
    append(live_repo, CONFIG, "max_unjudged = 2")
    crash(live_repo, "4, 5")
    expect(call(live_repo, "record", live=True), 0)
    moved = call(live_repo, "gate").suites["tickets"].metrics["overall"]["accuracy"]
    assert moved.floor > moved.written_floor


def test_excluded_rows_are_counted_and_not_run(box):
    suite = expect(call(router(box, 'exclude = { channel = ["chat"] }\n'), "run"), 0).suites[
        "tickets"
    ]
    assert (suite.excluded, suite.health.cases) == (20, 20)


@pytest.mark.parametrize(
    ("later", "earlier"),
    [("1.10", "1.9"), ("v2", "1.9.9"), ("2.0", "2.0rc1"), ("2025-10", "2025-9"), ("r10x", "r9x")],
)
def test_releases_are_in_natural_order(later, earlier):
    assert is_later(later, earlier)
    assert not is_later(earlier, later)
    assert not is_later("1.0.0", "v1")
