from collections import Counter

import numpy as np
import pytest
from scipy import stats

from floorline.metrics.common import common_metric
from floorline.metrics.metric import Metric
from floorline.model.grades import Grade
from floorline.stats.paired import holm, mcnemar, paired_test
from support.samples import SCORE, label_grader, labelled, scored


def paired(a, b, metric=SCORE):
    return paired_test(metric, Counter(zip(map(scored, a), map(scored, b), strict=True)))


@pytest.mark.parametrize(("fixed", "broken"), [(14, 3), (3, 14), (0, 6), (5, 5), (5100, 4900)])
def test_mcnemar_is_the_exact_binomial_test(fixed, broken):
    assert mcnemar(fixed, broken) == pytest.approx(stats.binomtest(fixed, fixed + broken).pvalue)


def test_pass_fail_counts_only_the_cases_that_changed():
    found = paired([0] * 14 + [1] * 3 + [1] * 37, [1] * 14 + [0] * 3 + [1] * 37)
    assert (found.test, found.up, found.down, found.n) == ("mcnemar", 14, 3, 54)
    assert found.p == pytest.approx(0.0127, abs=5e-5)
    assert 0 < found.low < found.delta == pytest.approx(11 / 54)


def test_the_interval_for_paired_shares_covers():
    draws = np.random.default_rng(1).multinomial(40, [0.15, 0.05, 0.8], 600)
    kinds = (scored(0), scored(1)), (scored(1), scored(0)), (scored(1), scored(1))
    found = [paired_test(SCORE, dict(zip(kinds, row, strict=True))) for row in draws.tolist()]
    assert 0.93 <= np.mean([delta.low <= 0.1 <= delta.high for delta in found]) <= 0.99


@pytest.mark.parametrize("cases", [30, 5000])
def test_a_continuous_score_agrees_with_the_paired_t_test(cases):
    """Five thousand distinct cases are resampled in blocks."""
    rng = np.random.default_rng(2)
    a = rng.random(cases)
    noise = rng.normal(0, 0.1, cases)
    b = a + noise - noise.mean() + 0.22 / cases**0.5
    wanted, found = stats.ttest_rel(b, a), paired(a, b)
    assert found.test == "bootstrap"
    assert found.p == pytest.approx(wanted.pvalue, rel=0.4)
    assert (found.low, found.high) == pytest.approx(
        tuple(wanted.confidence_interval()), abs=0.025 / cases**0.5
    )
    assert found == paired(a[::-1], b[::-1])


def test_a_metric_of_totals_is_resampled_like_a_mean():
    rng = np.random.default_rng(3)
    a = rng.random(1500)
    b = a + rng.normal(0.005, 0.1, 1500)
    mean, opaque = paired(a, b), paired(a, b, Metric("score", SCORE.value))
    assert (opaque.low, opaque.high) == pytest.approx((mean.low, mean.high), abs=0.001)


def test_macro_f1_differs_only_when_the_systems_do():
    grader, gold = label_grader("abc"), "abc" * 20
    right, wrong = labelled(grader, gold, gold), labelled(grader, gold, "b" * 18 + gold[18:])
    worse = paired_test(grader.metric("macro_f1"), Counter(zip(right, wrong, strict=True)))
    assert worse.low < worse.delta < worse.high < 0 and worse.p < 0.001
    same = paired_test(grader.metric("macro_f1"), Counter(zip(wrong, wrong, strict=True)))
    assert (same.delta, same.low, same.high, same.p) == (0, 0, 0, 1)


def test_a_few_cases_that_agree_prove_nothing():
    assert paired([0.5] * 4, [0.4] * 4).p == 0.125
    assert paired([0.5] * 20, [0.4] * 20).p < 0.001
    assert paired([0.5], [0.4]).p is None


def test_an_unchanged_continuous_system_is_seldom_significant():
    rng = np.random.default_rng(4)
    found = [paired(*rng.beta(3, 0.5, (2, 12))).p for _ in range(300)]
    assert 0.01 <= np.mean(np.array(found) < 0.05) <= 0.07


def test_a_part_is_compared_on_the_cases_that_have_it():
    right, wrong = (Grade.scored(1, parts={"tone": part}).tally for part in (1, 0))
    pairs = {(right, wrong): 6, (scored(1), scored(0)): 50}
    found = paired_test(common_metric("score[tone]"), pairs)
    assert (found.n, found.p) == (6, pytest.approx(2 / 64))
    undefined = paired_test(common_metric("score[tone]"), {(right, scored(1)): 9})
    assert (undefined.a, undefined.b, undefined.delta, undefined.p) == (1, None, None, None)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]
