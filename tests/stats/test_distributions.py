import math

import pytest
from scipy import stats

from floorline.stats.distributions import Z95, fair_coin_tail, upper_quantile, upper_tail


@pytest.mark.parametrize("freedom", [1, 2, 4, 7.3, 30, 999, 99_999, math.inf])
def test_student_agrees_with_scipy(freedom):
    for tail in (0.4, 0.025, 0.005, 1e-4, 1e-9):
        wanted = stats.t.isf(tail, freedom)
        assert upper_quantile(tail, freedom) == pytest.approx(wanted, rel=1e-6)
        assert upper_tail(wanted, freedom) == pytest.approx(tail, rel=1e-6)


def test_the_normal_constant():
    assert stats.norm.isf(0.025) == pytest.approx(Z95, abs=1e-14)


@pytest.mark.parametrize(
    ("heads", "tosses"),
    [(0, 0), (0, 1), (0, 40), (3, 17), (8, 16), (9, 9), (450, 1000), (499_000, 1_000_000)],
)
def test_binomial_tail_agrees_with_scipy(heads, tosses):
    wanted = stats.binom.cdf(heads, tosses, 0.5)
    assert fair_coin_tail(heads, tosses) == pytest.approx(wanted, rel=1e-7)
