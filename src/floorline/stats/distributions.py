"""The normal, Student and binomial tails, in plain Python so that a gate need not load numpy."""

import math
from functools import lru_cache

Z95 = 1.959963984540054
"""The normal quantile of a two-sided 95% interval."""

_NEARLY_NORMAL = 1e5


@lru_cache(maxsize=1024)
def upper_quantile(tail: float, freedom: float = math.inf) -> float:
    """The value that Student's t exceeds with chance `tail` (at most a half); normal by default."""
    low, high = 0.0, 1.0
    while upper_tail(high, freedom) > tail:
        low, high = high, high * 2
    while high - low > 1e-10 * max(high, 1.0):
        middle = (low + high) / 2
        low, high = (middle, high) if upper_tail(middle, freedom) > tail else (low, middle)
    return high


def upper_tail(value: float, freedom: float = math.inf) -> float:
    """The chance that Student's t exceeds `value`, which is not negative."""
    if freedom > _NEARLY_NORMAL:
        return math.erfc(value / math.sqrt(2)) / 2
    return _incomplete_beta(freedom / (freedom + value * value), freedom / 2, 0.5) / 2


def fair_coin_tail(heads: int, tosses: int) -> float:
    """The chance of at most `heads` heads."""
    return 1.0 if heads >= tosses else _incomplete_beta(0.5, tosses - heads, heads + 1)


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """The regularised function, by its continued fraction on the side where that converges."""
    if not 0 < x < 1:
        return float(x >= 1)
    logs = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    front = math.exp(logs + a * math.log(x) + b * math.log1p(-x))
    if x < (a + 1) / (a + b + 2):
        return front / (a * _continued_fraction(x, a, b))
    return 1 - front / (b * _continued_fraction(1 - x, b, a))


def _continued_fraction(x: float, a: float, b: float) -> float:
    """1 + d1 / (1 + d2 / ...), by Lentz's method."""
    result, above, below = 1.0, 1.0, 0.0
    for index in range(1, 100_000):
        m = index // 2
        factor = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term = factor * x / ((a + index - 1) * (a + index))
        above = (1 + term / above) or 1e-300
        below = 1 / ((1 + term * below) or 1e-300)
        result *= above * below
        if abs(above * below - 1) < 1e-15:
            break
    return result
