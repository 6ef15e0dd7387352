"""Whether two systems differ, judged on the same cases.

Seeded, and independent of the cases' order.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from floorline.metrics.keys import without_usage
from floorline.metrics.metric import Metric, amount, total
from floorline.model.comparison import Delta
from floorline.model.grades import Tally
from floorline.stats.distributions import Z95, fair_coin_tail, upper_quantile, upper_tail

Pairs = Mapping[tuple[Tally, Tally], int]
"""How many cases had each pair of tallies, A's first."""

_SAME = 1e-12


def paired_test(metric: Metric, pairs: Pairs) -> Delta:
    """Exact McNemar where every case scores 0 or 1, else a paired bootstrap.

    There is no test where the metric is undefined on a side, nor for `latency_p95`. A value that
    turns infinitely bad needs none.
    """
    pairs, metric = _own_pairs(metric, pairs), metric.bare
    sides: tuple[Counter[Tally], Counter[Tally]] = Counter(), Counter()
    for (one, other), times in pairs.items():
        sides[0][one] += times
        sides[1][other] += times
    a, b = (metric.value(total(side)) for side in sides)
    result = Delta(a, b, n=sum(pairs.values()), lower_is_better=metric.lower_is_better)
    if a is not None and b is not None and math.isfinite(a) and metric.sign * b == -math.inf:
        result.p, result.delta, result.changed = 0.0, b, result.n
    if a is None or b is None or not math.isfinite(b - a):
        return result
    result.delta = b - a if abs(b - a) > _SAME * abs(a) else 0.0
    if metric.is_mean or not metric.usage:
        _test(result, metric, pairs)
    return result


def between_runs(metric: Metric, a: Sequence[float], b: Sequence[float]) -> Delta:
    """Student's test, for a figure of whole runs. It takes three runs in all.

    The two sides are taken to be equally noisy, so a single run can be set against a baseline.
    """
    means = [side[0] if len(set(side)) == 1 else math.fsum(side) / len(side) for side in (a, b)]
    delta, runs = means[1] - means[0], len(a) + len(b)
    result = Delta(means[0], means[1], delta, n=runs, lower_is_better=metric.lower_is_better)
    if runs < 3:
        return result
    squares = math.fsum((v - m) ** 2 for side, m in zip((a, b), means, strict=True) for v in side)
    error = math.sqrt(squares / (runs - 2) * (1 / len(a) + 1 / len(b)))
    half = upper_quantile(0.025, runs - 2) * error
    result.test, result.low, result.high = "runs", delta - half, delta + half
    result.p = 2 * upper_tail(abs(delta) / error, runs - 2) if error else float(not delta)
    return result


def mcnemar(fixed: int, broken: int) -> float:
    """The exact two-sided p-value."""
    return min(1.0, 2 * fair_coin_tail(min(fixed, broken), fixed + broken))


def least_p(changed: int) -> float:
    """The p-value cannot be below the chance that every changed case went the same way."""
    return min(1.0, math.ldexp(1.0, 1 - changed))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, valid however the tests are correlated."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[at]))
        adjusted[at] = highest
    return adjusted


def _own_pairs(metric: Metric, pairs: Pairs) -> Pairs:
    own: Counter[tuple[Tally, Tally]] = Counter()
    for (one, other), times in pairs.items():
        own[metric.own(one), metric.own(other)] += times
    own.pop(((), ()), None)
    return own


def _test(result: Delta, metric: Metric, pairs: Pairs) -> None:
    scores: Counter[tuple[float | None, float | None]] = Counter()
    for (one, other), times in pairs.items():
        scores[_own_value(metric, one), _own_value(metric, other)] += times
    scores.pop((None, None), None)
    both = {(a, b): times for (a, b), times in scores.items() if a is not None and b is not None}
    result.up = sum(times for (a, b), times in both.items() if b > a + _SAME)
    result.down = sum(times for (a, b), times in both.items() if b < a - _SAME)
    if not metric.is_mean or len(both) < len(scores):
        _bootstrap_totals(result, metric, pairs)
        return
    result.n, result.changed = sum(both.values()), result.up + result.down
    if not metric.usage and all(a in (0, 1) and b in (0, 1) for a, b in both):
        result.test, result.p = "mcnemar", mcnemar(result.up, result.down)
        result.low, result.high = _bonett_price(result.up, result.down, result.n)
        return
    differences: Counter[float] = Counter()
    for (a, b), times in both.items():
        differences[b - a] += times
    from floorline.stats.bootstrap import resampled_means

    _conclude(result, resampled_means(differences))


def _own_value(metric: Metric, tally: Tally) -> float | None:
    """A metric that is not a mean has no value on one case; its score is used."""
    if metric.is_mean:
        return metric.value(dict(tally))
    return metric.sign * amount(tally, "score") if tally else None


def _bootstrap_totals(result: Delta, metric: Metric, pairs: Pairs) -> None:
    from floorline.stats import bootstrap, whole_set

    plain: Counter[tuple[Tally, Tally]] = Counter()
    for (one, other), times in pairs.items():
        plain[without_usage(one), without_usage(other)] += times
    result.changed = sum(times for (one, other), times in plain.items() if one != other)
    if not result.changed:
        _conclude(result, [0.0, 0.0])
    elif metric.whole_set:
        _conclude(result, whole_set.resampled_deltas(metric.whole_set, plain))
    else:
        _conclude(result, bootstrap.resampled_deltas(metric, plain))


def _conclude(result: Delta, resampled: Sequence[float]) -> None:
    """A percentile interval, and a p-value from the resamples' spread, both widened for few cases.

    Counting resamples beyond zero could not give the small p-values that many slices call for.
    """
    if result.n < 2 or len(resampled) < 2 or result.delta is None:
        return
    stretch, freedom = math.sqrt(result.n / (result.n - 1)), result.n - 1
    tail = upper_tail(stretch * upper_quantile(0.025, freedom))
    ordered, cut = sorted(resampled), int(tail * len(resampled))
    result.low, result.high = min(ordered[cut], result.delta), max(ordered[-1 - cut], result.delta)
    centre = math.fsum(ordered) / len(ordered)
    error = stretch * math.sqrt(
        math.fsum((d - centre) * (d - centre) for d in ordered) / len(ordered)
    )
    p = 2 * upper_tail(abs(result.delta) / error, freedom) if error else 0.0
    result.test, result.p = "bootstrap", max(p, least_p(result.changed)) if result.delta else 1.0


def _bonett_price(up: int, down: int, cases: int) -> tuple[float, float]:
    """Wald's interval for paired shares, after adding one case to each kind of change."""
    rose, fell, delta = (up + 1) / (cases + 2), (down + 1) / (cases + 2), (up - down) / cases
    half = Z95 * math.sqrt((rose + fell - (rose - fell) ** 2) / (cases + 2))
    return max(-1.0, min(delta, rose - fell - half)), min(1.0, max(delta, rose - fell + half))
