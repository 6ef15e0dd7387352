"""A 95% interval for a metric: how far it might move on other cases drawn like these.

The same cases give the same interval, in any order.
"""

import math
from collections import Counter
from collections.abc import Mapping

from floorline.metrics.keys import by_latency
from floorline.metrics.metric import Metric, Scale, Totals, total
from floorline.model.grades import Tally
from floorline.stats.distributions import Z95, upper_quantile
from floorline.stats.slopes import MOST_PROBES, sum_of_squares

Interval = tuple[float, float]

# Each probe reads every total, so a grader with thousands of them gets fewer probes.
_KEYS_READ = 65_536
_FEWEST_PROBES = 64


def interval(
    metric: Metric, counts: Mapping[Tally, int], totals: Totals | None = None
) -> Interval | None:
    """None where the metric is undefined, or the cases are too few to say.

    `totals` are those of `counts`, if they are already known.
    """
    if metric.per_run:
        return None
    if metric.part_of or not (metric.is_mean or metric.whole_set):
        own: Counter[Tally] = Counter()
        for tally, times in counts.items():
            own[metric.own(tally)] += times
        own.pop((), None)
        counts, metric, totals = own, metric.bare, None
    if metric.is_mean:
        return _of_mean(metric, counts)
    totals = totals or total(counts)
    value = metric.value(totals)
    if value is None or not math.isfinite(value):
        return None
    if metric.usage:
        return _of_latency(totals, metric.name.removesuffix("_p95"))
    cases = totals.get(metric.over) or totals.get("n", 0.0)
    if cases < 2:
        return None
    if metric.whole_set:
        from floorline.stats.whole_set import sampling_variance

        variance = sampling_variance(metric.whole_set, counts)
    else:
        probes = max(_FEWEST_PROBES, min(MOST_PROBES, _KEYS_READ // len(totals)))
        variance = sum_of_squares(metric, totals, counts, probes)
    return _around(value, variance * cases / (cases - 1), cases, metric.scale_of(value))


def wilson(share: float, cases: float, quantile: float = Z95) -> Interval:
    """Wilson's score interval for a share of `cases`."""
    pull = quantile**2 / cases
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def _of_mean(metric: Metric, counts: Mapping[Tally, int]) -> Interval | None:
    weights: dict[float, float] = {}
    for tally, times in counts.items():
        own = dict(tally)
        value = metric.value(own)
        if value is not None:
            weights[value] = weights.get(value, 0.0) + times * own.get(metric.over, 1.0)
        elif own.get(metric.over):
            return None
    cases = round(math.fsum(weights.values()), 9)
    if not cases or not all(map(math.isfinite, weights)):
        return None
    mean = math.fsum(value * weight for value, weight in weights.items()) / cases
    scale = metric.scale_of(min(weights), max(weights))
    if scale == (0, 1) and weights.keys() <= {0.0, 1.0}:
        return wilson(min(mean, 1.0), cases)
    if cases < 2:
        return None
    squares = math.fsum((v - mean) * (v - mean) * weight for v, weight in weights.items())
    return _around(mean, squares / (cases - 1) / cases, cases, scale)


def _around(value: float, variance: float, cases: float, scale: Scale) -> Interval | None:
    """Student's interval; on a scale with two ends, Wilson's at the effective number of cases.

    The second leans away from the ends, and never has zero width. Both stay on the scale.
    """
    if not math.isfinite(variance):
        return None
    quantile = upper_quantile(0.025, cases - 1)
    least, most = scale
    span = most - least
    if math.isinf(span):
        half = quantile * math.sqrt(variance)
        return max(least, value - half), min(most, value + half)
    share = min(1.0, max(0.0, (value - least) / span))
    widest = share * (1 - share) * span**2
    effective = widest / variance if variance > 1e-18 and widest > 1e-12 else cases
    low, high = wilson(share, effective, quantile)
    return min(value, least + span * low), max(value, least + span * high)


def _of_latency(totals: Totals, measure: str) -> Interval | None:
    """The order statistics on either side of the 95th percentile, given trials enough for both."""
    histogram = by_latency(totals, measure)
    trials = math.fsum(n for _, n in histogram)
    half = Z95 * math.sqrt(trials * 0.95 * 0.05)
    ranks = [math.floor(0.95 * trials - half), math.ceil(0.95 * trials + half)]
    ends: list[float] = []
    seen = 0.0
    for latency, n in histogram:
        seen += n
        ends += [latency for rank in ranks[len(ends) :] if seen >= rank - 1e-9]
    return (ends[0], ends[1]) if len(ends) == 2 and ranks[0] >= 1 else None
