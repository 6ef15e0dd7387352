import numpy as np
import pytest

from floorline.gates.paired import compare, findings
from floorline.metrics.common import common_metric
from support.samples import SCORE, of_scores, of_tallies, passing, scored


def compared(a, b, **slices):
    return compare(of_scores(a, **slices), of_scores(b, **slices), {"score": SCORE})


def errors(result):
    return [(finding.code, finding.slice) for finding in findings(result, "s")]


def test_only_cases_that_both_scored_count():
    result = compared([[1, 0, None, 1, 1]], [[0, 1, 0, None, 1]])
    delta = result.deltas["overall"]["score"]
    assert (result.paired, result.broken, result.fixed) == (3, ["c000"], ["c001"])
    assert (delta.a, delta.b) == pytest.approx((2 / 3, 2 / 3))


@pytest.mark.parametrize(("right", "worse"), [(100, False), (85, False), (84, True)])
def test_only_worse_beyond_chance_is_an_error(right, worse):
    result = compared([passing(90)], [passing(right)])
    assert errors(result) == [("worse-beyond-chance", "overall")] * worse


def test_nothing_in_common_cannot_be_judged():
    assert errors(compared([[1, None]], [[None, 1]])) == [("nothing-to-compare", None)]


def test_more_runs_are_not_more_cases():
    once = compared([passing(90)], [passing(86)])
    assert compared([passing(90)] * 5, [passing(86)] * 5) == once


def test_a_flaky_case_is_neither_fixed_nor_broken():
    result = compared([[1, 1, 0, 0], [1, 0, 1, 0]], [[0, 0, 1, 1]])
    assert (result.broken, result.fixed) == (["c000"], ["c003"])


def test_a_slice_that_is_worse_shows_under_a_level_total():
    result = compared([passing(10, 20)], [passing(10, 20)[::-1]], hurt=range(10), up=range(10, 20))
    assert errors(result) == [("worse-beyond-chance", "hurt")]
    delta = result.deltas["hurt"]["score"]
    assert (delta.p, delta.p_adjusted) == pytest.approx((2 / 1024, 4 / 1024))


def test_slices_that_could_never_be_significant_cost_nothing():
    singles = {f"one={at}": [at] for at in range(100)}
    result = compared([passing(100)], [passing(93)], hurt=range(90, 100), **singles)
    assert errors(result) == [("worse-beyond-chance", "overall"), ("worse-beyond-chance", "hurt")]


def test_many_slices_of_an_unchanged_system_seldom_cry_wolf():
    rng = np.random.default_rng(1)
    slices = {f"part={at}": range(at, 1200, 20) for at in range(20)}
    wrong, right = scored(0), scored(1)
    corrected, uncorrected = [], []
    for _ in range(150):
        runs = [[right if x else wrong for x in run] for run in rng.random((2, 1200)) < 0.5]
        result = compare(*(of_tallies([run], **slices) for run in runs), {"score": SCORE})
        deltas = [row["score"] for row in result.deltas.values()]
        corrected.append(bool(errors(result)))
        uncorrected.append(any(delta.p < 0.05 and delta.delta < 0 for delta in deltas))
    assert np.mean(corrected) <= 0.06 < 0.15 < np.mean(uncorrected)


def test_usage_is_shown_and_never_decides():
    a, b = ([scored(1, cost=cost, **{f"latency:{cost}": 1})] * 30 for cost in (2, 1))
    metrics = {name: common_metric(name) for name in ("cost", "latency_p95", "score")}
    for sides in ((a, b), (b, a)):
        result = compare(*(of_tallies([side]) for side in sides), metrics)
        assert [abs(delta.delta) for delta in result.deltas["overall"].values()] == [1, 1, 0]
        assert errors(result) == []


def test_the_cases_that_fell_furthest_come_first():
    result = compared([[0.9] * 12], [[0.95, 0.9, *[0.6] * 8, 0.1, 0.5]])
    [finding] = findings(result, "s")
    assert (finding.cases[:3], len(finding.cases)) == (["c010", "c011", "c002"], 10)
