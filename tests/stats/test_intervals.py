import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, confusion_matrix, f1_score

from floorline.metrics.common import common_metric
from floorline.metrics.metric import count, total
from floorline.model.grades import Grade
from floorline.stats.intervals import interval
from floorline.stats.slopes import sum_of_squares
from support.samples import SCORE, label_grader, labelled, passing, scored


def of_scores(scores):
    return interval(SCORE, count(map(scored, scores)))


def classify(cases, labels, accuracy, rng):
    gold = rng.integers(labels, size=cases)
    return gold, np.where(rng.random(cases) < accuracy, gold, rng.integers(labels, size=cases))


@pytest.mark.parametrize(("right", "cases"), [(0, 1), (1, 1), (0, 9), (39, 54), (54, 54)])
def test_pass_fail_is_wilson(right, cases):
    wanted = stats.binomtest(right, cases).proportion_ci(method="wilson")
    assert of_scores(passing(right, cases)) == pytest.approx(tuple(wanted), abs=1e-12)


def test_an_unbounded_mean_is_students():
    scores = np.random.default_rng(1).normal(-40, 7, 15)
    wanted = stats.ttest_1samp(scores, 0).confidence_interval()
    assert of_scores(scores) == pytest.approx(tuple(wanted))


@pytest.mark.parametrize(("a", "b", "cases"), [(2, 2, 20), (5, 0.4, 20), (0.3, 0.3, 50)])
def test_a_continuous_share_is_covered_and_stays_on_its_scale(a, b, cases):
    rng = np.random.default_rng(2)
    found = np.array([of_scores(rng.beta(a, b, cases)) for _ in range(500)])
    assert 0.92 <= np.mean((found[:, 0] <= a / (a + b)) & (a / (a + b) <= found[:, 1])) <= 0.98
    assert found.min() >= 0 and found.max() <= 1


def test_kappa_has_the_variance_of_fleiss_cohen_and_everitt():
    gold, said = classify(300, 3, 0.6, np.random.default_rng(3))
    p, kappa = confusion_matrix(gold, said) / 300, cohen_kappa_score(gold, said)
    rows, columns = p.sum(1), p.sum(0)
    chance = rows @ columns
    terms = np.eye(3) - (columns[:, None] + rows[None, :]) * (1 - kappa)
    wanted = (np.sum(p * terms**2) - (kappa - chance * (1 - kappa)) ** 2) / (1 - chance) ** 2 / 300
    grader = label_grader("012")
    counts = count(labelled(grader, gold, said))
    found = sum_of_squares(grader.metric("kappa"), total(counts), counts)
    assert found == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize(("cases", "labels"), [(400, 4), (3000, 30)])
def test_macro_f1_is_close_to_scipys_bootstrap(cases, labels):
    """Thirty labels make more kinds of case than are probed one by one."""
    rng = np.random.default_rng(4)
    gold, said = classify(cases, labels, 0.7, rng)
    wanted = stats.bootstrap(
        (gold, said),
        lambda gold, said: f1_score(gold, said, average="macro"),
        paired=True,
        n_resamples=300,
        method="percentile",
        rng=rng,
    )
    grader = label_grader(map(str, range(labels)))
    low, high = interval(grader.metric("macro_f1"), count(labelled(grader, gold, said)))
    assert low < f1_score(gold, said, average="macro") < high
    assert (high - low) / 3.92 == pytest.approx(wanted.standard_error, rel=0.15)


def test_a_perfect_score_is_not_certain_and_kappa_may_be_negative():
    grader = label_grader("ab")
    perfect = count(labelled(grader, "ab" * 10, "ab" * 10))
    low, high = interval(grader.metric("macro_f1"), perfect)
    assert 0.7 < low < 0.9 and high == 1
    chance = count(labelled(grader, "aabb" * 5, "abab" * 5))
    low, high = interval(grader.metric("kappa"), chance)
    assert low == pytest.approx(-high) and 0.3 < high < 0.6


def test_the_order_of_the_cases_does_not_show():
    rng = np.random.default_rng(5)
    grader = label_grader(map(str, range(30)))
    tallies = labelled(grader, *classify(2000, 30, 0.5, rng))
    scores = list(map(scored, rng.random(500)))
    for metric, cases in ((grader.metric("kappa"), tallies), (SCORE, scores)):
        assert interval(metric, count(cases)) == interval(metric, count(reversed(cases)))


def test_a_part_counts_only_the_cases_that_have_it():
    tallies = [Grade.scored(1, parts={"tone": part}).tally for part in passing(7, 10)]
    found = interval(common_metric("score[tone]"), count(tallies + [scored(1)] * 90))
    assert found == of_scores(passing(7, 10))


def test_latency_is_bounded_by_order_statistics():
    tallies = [scored(1, **{f"latency:{seconds}": 1}) for seconds in range(1, 1001)]
    wanted = stats.quantile_test(range(1, 1001), p=0.95).confidence_interval()
    latency = common_metric("latency_p95")
    assert interval(latency, count(tallies)) == pytest.approx(tuple(wanted), abs=1)
    assert interval(latency, count(tallies[:20])) is None


def test_too_little_gives_no_interval():
    assert of_scores([]) is None
    assert of_scores([0.5]) is None
    assert of_scores([1e200, -1e200]) is None
    assert interval(common_metric("cost"), count([scored(1, **{"unknown:cost": 1})] * 5)) is None
    grader = label_grader("ab")
    assert interval(grader.metric("kappa"), count(labelled(grader, "aaa", "aaa"))) is None


def test_gating_and_calibrating_load_no_numpy():
    modules = ("stats.intervals", "gates.limits", "gates.floors", "gates.paired")
    code = "".join(f"import floorline.{name};" for name in modules)
    code += "import sys; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
