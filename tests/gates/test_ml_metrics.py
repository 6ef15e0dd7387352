"""Ceilings, metrics of the whole set and totals, through every command."""

import functools
import itertools
import json
import random

import pytest

import floorline
from floorline.errors import UsageError
from floorline.project.config import load_project
from floorline.project.floors_file import load_floors
from floorline.reports import html, outline
from support.projects import call, codes, expect

GOLD = [float(10 * n) for n in range(60)]


def outputs(box, name, error, seed, changes=None, gold=GOLD):
    rng = random.Random(seed)
    said = {n: y + error * (1 + n % 3 + rng.gauss(0, 0.2)) for n, y in enumerate(gold)}
    box.write(name, [{"id": n, "output": y} for n, y in (said | (changes or {})).items()])
    return box / name


def runs(box, error, first=0, gold=GOLD):
    return [outputs(box, f"runs/{n}.jsonl", error, n, gold=gold) for n in range(first, first + 4)]


def suite(box, settings='grader = "regression"', gold=GOLD):
    head = '[suites.s]\ncases = "cases.jsonl"\ntarget = { outputs = "out.jsonl" }\n'
    box.write("floorline.toml", f"{head}{settings}\n")
    box.write("cases.jsonl", [{"id": n, "expected": y} for n, y in enumerate(gold)])
    outputs(box, "out.jsonl", 5, 9, gold=gold)
    return box


def calibrate(box, files, **options):
    return call(box, "calibrate", from_=files, **options)


def limits(box):
    found = load_floors(load_project(box.root)).suites["s"]
    return {metric: limit for (_, metric), limit in found.items()}


def missed(report):
    return {f.metric: f.code for f in report.findings if f.level == "error"}


@pytest.fixture
def model(box):
    expect(calibrate(suite(box), runs(box, 5)), 0)
    return box


def test_an_error_gets_a_ceiling_that_a_rise_misses(model):
    mae, r2 = limits(model)["mae"], limits(model)["r2"]
    assert mae.floor is r2.ceiling is None
    assert 9.5 < mae.measured < mae.ceiling < 12 and r2.floor < r2.measured
    expect(call(model, "gate"), 0)
    outputs(model, "out.jsonl", 0.5, 9)
    expect(call(model, "gate"), 0)
    outputs(model, "out.jsonl", 250, 9)
    report = expect(call(model, "gate"), 1)
    assert missed(report) == {"mae": "above-ceiling", "rmse": "above-ceiling", "r2": "below-floor"}
    shown = report.suites["s"].metrics["overall"]["mae"]
    assert shown.lower_is_better and shown.low < shown.value < shown.high and not shown.holds


@pytest.mark.parametrize("unusable", [None, "NaN", [1, 2]])
def test_dropping_the_worst_answer_is_red(box, unusable):
    suite(box, 'grader = "regression"\non_missing = "fail"')
    expect(calibrate(box, runs(box, 5)), 0)
    worse = outputs(box, "out.jsonl", 5, 9, {2: unusable})
    report = expect(call(box, "gate"), 1)
    assert missed(report).keys() == {"mae", "rmse", "r2"}
    assert [f.cases for f in report.findings if f.metric == "mae"] == [["2"]]
    assert "NaN" not in html.render(report).split("<script")[0]
    expect(floorline.compare(box / "runs/0.jsonl", worse, config=box.root), 1)


def test_a_ceiling_falls_by_itself_and_rises_only_when_told(model):
    first = limits(model)["mae"]
    assert "ceiling-not-raised" in codes(calibrate(model, runs(model, 9, 10)), "warning")
    assert limits(model)["mae"] == first
    assert "ceiling-lowered" in codes(calibrate(model, runs(model, 2, 20)), "note")
    assert limits(model)["mae"].ceiling < first.measured
    assert "ceiling-raised" in codes(calibrate(model, runs(model, 9, 30), lower=True), "note")
    assert limits(model)["mae"].ceiling > 18


def test_the_ratchet_holds_a_ceiling(model):
    base = model.commit()
    calibrate(model, runs(model, 2, 10))
    outputs(model, "out.jsonl", 2, 9)
    expect(call(model, "gate", base=base), 0)
    calibrate(model, runs(model, 9, 20), lower=True)
    outputs(model, "out.jsonl", 9, 9)
    expect(call(model, "gate", base=base), 1, "ceiling raised on mae")
    call(model, "waive", reason="A smaller model", base=base)
    expect(call(model, "gate", base=base), 0)


def grown(box, old_error, new_error):
    """Calibrated again with 200 more cases."""
    gold = [*GOLD, *(float(n) for n in range(200))]
    suite(box, 'grader = "regression"\nmetrics = ["mae"]', gold)
    added = {n: gold[n] + new_error for n in range(len(GOLD), len(gold))}
    names = [*(f"runs/{n}.jsonl" for n in range(4)), "out.jsonl"]
    files = [outputs(box, name, old_error, n, added, gold) for n, name in enumerate(names)]
    return calibrate(box, files[:4])


def test_hard_cases_move_a_ceiling_and_easy_ones_hide_nothing(box):
    expect(calibrate(suite(box, 'grader = "regression"\nmetrics = ["mae"]'), runs(box, 5)), 0)
    base = box.commit()
    assert "floors-moved" in codes(grown(box, 5, 100), "note")
    assert limits(box)["mae"].ceiling > 79
    expect(call(box, "gate", base=base), 0)
    box.git("checkout", base, "--", "evals")
    grown(box, 10, 0)
    assert missed(expect(call(box, "gate", base=base), 1))["mae"] == "above-ceiling"


def test_a_floor_on_an_error_is_refused(box):
    suite(box).write("evals/floors.toml", "format = 1\n[suites.s.overall]\nmae = 12\n")
    assert codes(expect(call(box, "gate"), 3)) == ["limit-wrong-way"]


def test_compare_reads_each_metric_the_right_way_round(box):
    low, high = (outputs(suite(box), f"{error}.jsonl", error, error) for error in (5, 8))
    worse = expect(floorline.compare(low, high, config=box.root), 1, "up from")
    better = expect(floorline.compare(high, low, config=box.root), 0)
    assert {delta.outcome for delta in worse.deltas["overall"].values()} == {"worse"}
    assert {delta.outcome for delta in better.deltas["overall"].values()} == {"better"}
    assert all(delta.lost > 50 > delta.gained for delta in worse.deltas["overall"].values())


def test_prove_counts_the_cases_that_a_ceiling_allows(model):
    proof = expect(call(model, "prove"), 0).proofs["s"]
    assert [(b.side, b.trips, b.can_break) for b in proof.limits if b.metric == "mae"] == [
        ("ceiling", True, 0)
    ]


def chances(box, name, seed, blur=0.1):
    rng = random.Random(seed)
    said = (0.3 + 0.3 * (n % 2) + rng.gauss(0, blur) for n in range(120))
    box.write(name, [{"id": n, "output": min(max(p, 0.01), 0.99)} for n, p in enumerate(said)])
    return box / name


def test_probabilities_are_gated_proven_and_drawn(box):
    metrics = '["roc_auc", "log_loss", "ece", "recall@precision=0.8"]'
    suite(box, f'grader = "probability"\nmetrics = {metrics}', [n % 2 for n in range(120)])
    expect(calibrate(box, [chances(box, f"{n}.jsonl", n) for n in range(5)]), 0)
    chances(box, "out.jsonl", 9)
    report = expect(call(box, "gate"), 0)
    roc, reliability = report.suites["s"].plots
    points = roc.series[0].points
    area = sum((x - a) * (y + b) / 2 for (a, b), (x, y) in itertools.pairwise(points))
    assert area == pytest.approx(report.suites["s"].metrics["overall"]["roc_auc"].value, abs=1e-3)
    assert sum(reliability.series[0].cases) == 120
    assert html.render(report).count('<figure class="plot') == 2
    assert all(each.trips for each in expect(call(box, "prove"), 0).proofs["s"].limits)
    chances(box, "out.jsonl", 9, blur=0.5)
    found = missed(expect(call(box, "gate"), 1))
    assert (found["roc_auc"], found["log_loss"]) == ("below-floor", "above-ceiling")


OWN = """\
grader = "regression"
metrics = ["r2"]
custom_metrics = { median = "own:median" }
lower_is_better = ["median"]
on_missing = "fail"
"""
MEDIAN = """\
import statistics


def median(expected, outputs):
    return statistics.median(abs(y - said) for y, said in zip(expected, outputs))
"""


@pytest.mark.parametrize(("surest", "is_told"), [(1.0, True), (0.99, False)])
def test_calibrate_tells_of_certain_probabilities(box, surest, is_told):
    suite(box, 'grader = "probability"', [1, 0] * 10)
    for run in range(3):
        chances = [surest, *(0.3 + 0.4 * (n % 2) + run / 100 for n in range(19))]
        box.write(f"runs/{run}.jsonl", [{"id": n, "output": p} for n, p in enumerate(chances)])
    report = expect(calibrate(box, sorted((box / "runs").iterdir())), 0)
    assert ("certain-probabilities" in codes(report, "note")) == is_told


@pytest.mark.parametrize(
    ("gold", "options", "is_told"),
    [([1, 2], {}, True), ([1, 2], {"positive": 1}, False), ([1, 0], {}, False)],
)
def test_a_positive_class_that_is_not_the_second_is_doubted(gold, options, is_told):
    report = floorline.score(gold, [0.1, 0.9], grader="probability", options=options)
    assert ("positive-assumed" in codes(report, "note")) == is_told


def test_a_function_as_a_metric(box):
    suite(box, OWN).write("own.py", MEDIAN)
    expect(calibrate(box, runs(box, 5)), 0)
    assert 9 < limits(box)["median"].measured < limits(box)["median"].ceiling < 14
    base = box.commit()
    expect(call(box, "prove"), 0)
    for error, changes in ((9, None), (1, {0: None})):
        outputs(box, "out.jsonl", error, 9, changes)
        assert missed(expect(call(box, "gate"), 1))["median"] == "above-ceiling"
    outputs(box, "out.jsonl", 5, 9)
    box.edit("own.py", "abs(y - said)", "0")
    assert expect(call(box, "gate", base=base), 1, "own.py")
    box.edit("own.py", "(0 for", "(1 / 0 for")
    assert codes(expect(call(box, "gate"), 3, "ZeroDivisionError")) == ["grader-failed"]


@pytest.mark.parametrize(
    "settings",
    [
        'lower_is_better = ["r2"]',
        'lower_is_better = ["typo"]',
        'custom_metrics = { mae = "own:median" }',
    ],
)
def test_a_key_that_cannot_apply_is_refused(box, settings):
    with pytest.raises(UsageError):
        call(suite(box, f'grader = "regression"\n{settings}'), "run", "s")


def test_an_error_as_a_score(box):
    zeros = [0.0] * 60
    suite(box, 'grader = "value"\nlower_is_better = ["score"]\non_missing = "fail"', zeros)
    expect(calibrate(box, runs(box, 5, gold=zeros)), 0)
    assert limits(box).keys() == {"score"}
    expect(call(box, "prove"), 0)
    for error, changes, code in ((0.1, None, 0), (250, None, 1), (5, {2: None}, 1)):
        outputs(box, "out.jsonl", error, 9, changes, zeros)
        expect(call(box, "gate"), code)


TOTALS = """\
[suites.s]
grader = "scores"
target = { outputs = "metrics.json" }
lower_is_better = ["test.loss"]
"""


def totals(box, name, accuracy, loss=0.2):
    box.write(name, json.dumps({"accuracy": accuracy, "test": {"loss": loss}, "step": 9}))


@pytest.fixture
def trained(box):
    box.write("floorline.toml", TOTALS)
    for n, accuracy in enumerate([0.843, 0.843, 0.845, 0.841, 0.843]):
        totals(box, f"runs/{n}/metrics.json", accuracy, round(1.043 - accuracy, 3))
    expect(calibrate(box, box / "runs"), 0)
    return box


def test_totals_get_limits_from_the_spread_between_runs(trained):
    found = limits(trained)
    assert found.keys() == {"accuracy", "test.loss"} and found["accuracy"].runs == 5
    assert 0.83 < found["accuracy"].floor < 0.841 and 0.202 < found["test.loss"].ceiling < 0.21
    for accuracy, loss, code in ((0.84, 0.1, 0), (0.8, 0.2, 1), (0.9, 0.3, 1), (0.9, None, 3)):
        totals(trained, "metrics.json", accuracy, loss)
        expect(call(trained, "gate"), code)
    assert all(each.trips for each in expect(call(trained, "prove"), 0).proofs["s"].limits)


def test_totals_are_scored_with_no_config(box):
    totals(box, "metrics.json", 0.9)
    score = functools.partial(floorline.score, box / "metrics.json", grader="scores")
    for ceilings, code in (({"test.loss": 0.3}, 0), ({"test.loss": 0.1}, 1), ({"absent": 1}, 3)):
        expect(score(ceilings=ceilings, strict=True), code)
    assert codes(score(floors={"test.loss": 0.1}), "warning") == ["direction-doubtful"]


def test_a_larger_error_is_not_told_as_cases_that_broke_or_failed(model):
    outputs(model, "out.jsonl", 50, 9)
    report = expect(call(model, "gate"), 1)
    assert outline.what_changed(report) == ""
    assert not any("60" in finding.remedy for finding in report.findings if finding.remedy)


def test_totals_are_compared_by_their_runs(trained):
    for accuracy, code in ((0.842, 0), (0.8, 1)):
        totals(trained, "metrics.json", accuracy)
        expect(floorline.compare("baseline", trained / "metrics.json", config=trained.root), code)


def test_a_run_is_whole_and_counts_once(trained):
    file = trained / "runs/0/metrics.json"
    assert codes(expect(calibrate(trained, [file, file]), 3)) == ["repeated-recording"]
    trained.write("runs/0/metrics.json", '{"accuracy": NaN, "test": {"loss": 0.2}}')
    expect(calibrate(trained, trained / "runs"), 3, "accuracy")


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (
            {
                "results": {"arc": {"alias": "arc", "acc,none": 0.5, "acc_stderr,none": 0.01}},
                "versions": {"arc": 1.0},
                "date": 1.7e9,
            },
            {"arc.acc": 0.5},
        ),
        ({"info": {"start_time": 1}, "data": {"metrics": {"f1": 0.5}, "params": {}}}, {"f1": 0.5}),
        ({"run": {"info": {}, "data": {"metrics": [{"key": "f1", "value": 0.5}]}}}, {"f1": 0.5}),
        ({"eval_loss": 0.5}, {"eval_loss": 0.5}),
    ],
)
def test_the_files_of_other_tools(box, content, wanted):
    box.write("floorline.toml", TOTALS.rpartition("lower")[0])
    box.write("metrics.json", json.dumps(content))
    report = expect(call(box, "run", "s"), 0)
    assert {name: m.value for name, m in report.suites["s"].metrics["overall"].items()} == wanted
    assert ("direction-doubtful" in codes(report, "warning")) == ("eval_loss" in wanted)
