"""Whether losses outweigh gains, over cases and over runs. See docs/reference/rules.md."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from floorline.metrics.metric import Metric, total
from floorline.model.floors import TOLERANCE
from floorline.model.grades import Tally
from floorline.stats.distributions import Z95, fair_coin_tail, upper_quantile, upper_tail
from floorline.stats.intervals import interval
from floorline.stats.paired import Pairs, paired_test

RELIABLY = 0.95
_WIDTHS = 10
"""A loss of this many times the width of the old value's 95% interval is no churn.

A test over cases cannot tell: to it, a few errors of any size are only a few cases.
"""


@dataclass(frozen=True)
class Balance:
    """One metric before and after a change, on the same cases.

    `loss` is positive when it got worse, and `spread` is how far the cases' churn alone would move
    it. `p` is the chance of such a loss if each changed case was as likely to go the other way.
    `lost` and `gained` count cases, and `changed` also those that changed without getting better or
    worse.
    """

    before: float
    after: float
    loss: float
    spread: float
    p: float
    lost: int = 0
    gained: int = 0
    changed: int = 0

    def p_after(self, earlier_loss: float) -> float:
        """The same chance, for a loss that comes on top of one whose cases are not known."""
        if earlier_loss <= TOLERANCE:
            return self.p
        return min(self.p, _tail(self.loss + earlier_loss, self.spread))


def weigh(metric: Metric, pairs: Pairs) -> Balance | None:
    """None where the metric is undefined on a side."""
    sides: tuple[Counter[Tally], Counter[Tally]] = Counter(), Counter()
    for (one, other), times in pairs.items():
        sides[0][one] += times
        sides[1][other] += times
    before, after = (metric.value(total(side)) if side else None for side in sides)
    if before is None or after is None:
        return None
    loss = 0.0 if before == after else (before - after) * metric.sign
    if metric.per_run or not math.isfinite(loss):  # no cases to weigh: only more runs can tell
        return Balance(before, after, loss, 0.0, _tail(loss, 0.0))
    balance = _over_cases(metric, pairs, before, after, loss)
    if loss > TOLERANCE and is_unbounded(metric) and (around := interval(metric, sides[0])):
        width = around[1] - around[0]
        if 0 < width < loss / _WIDTHS:
            return replace(balance, p=0.0)
    return balance


def is_unbounded(metric: Metric) -> bool:
    return metric.scale is not None and not all(map(math.isfinite, metric.scale))


def _over_cases(metric: Metric, pairs: Pairs, before: float, after: float, loss: float) -> Balance:
    if metric.is_mean and (losses := _case_losses(metric, pairs)) is not None:
        return _sign_test(before, after, loss, losses)
    delta = paired_test(metric, pairs)
    spread = ((delta.high or 0.0) - (delta.low or 0.0)) / (2 * Z95)
    half = 0.5 if delta.p is None else delta.p / 2
    p = half if loss > TOLERANCE else 1.0
    return Balance(before, after, loss, spread, p, delta.lost, delta.gained, delta.changed)


def _case_losses(metric: Metric, pairs: Pairs) -> Counter[float] | None:
    """None if a case counts towards the mean on one side only."""
    losses: Counter[float] = Counter()
    for (one, other), times in pairs.items():
        before, after = metric.value(dict(one)), metric.value(dict(other))
        if before is not None and after is not None:
            losses[(before - after) * metric.sign] += times
        elif before is not after:
            return None
    return losses


def _sign_test(before: float, after: float, loss: float, losses: Counter[float]) -> Balance:
    """Each case's loss is given a random sign: exactly, or if their sizes differ, by the normal."""
    cases = losses.total()
    moved = {size: times for size, times in losses.items() if abs(size) > TOLERANCE}
    if not moved:
        return Balance(before, after, 0.0, 0.0, 1.0)
    churn = math.fsum(size * size * times for size, times in moved.items())
    step = math.fsum(abs(size) * size * size * times for size, times in moved.items()) / churn
    changed, lost = sum(moved.values()), sum(times for size, times in moved.items() if size > 0)
    spread = math.sqrt(churn) / cases
    if len({abs(size) for size in moved}) == 1:
        p = fair_coin_tail(changed - lost, changed) if loss > TOLERANCE else 1.0
    else:
        p = max(_tail(loss - step / (2 * cases), spread), math.ldexp(1.0, -changed))
    return Balance(before, after, loss, spread, p, lost, changed - lost, changed)


def _tail(loss: float, spread: float, freedom: float = math.inf) -> float:
    if not loss > TOLERANCE:
        return 1.0
    return upper_tail(loss / spread, freedom) if spread > 0 and math.isfinite(loss) else 0.0


def between_runs(better: Sequence[float], worse: Sequence[float]) -> float:
    """The chance that the first runs lead by this much, if one system made them all.

    It sees only each run's value, so it is valid when cases flip together. It is Student's test,
    and never says less than the chance that the first runs are just the best ones.
    """
    if not all(map(math.isfinite, [*better, *worse])):
        return float(min(better) <= max(worse))
    both = len(better) + len(worse)
    lead = statistics.fmean(better) - statistics.fmean(worse)
    p = _tail(lead, error_of_lead(better, worse), max(both - 2, 1))
    return max(p, 1 / math.comb(both, len(better)))


def error_of_lead(one: Sequence[float], other: Sequence[float]) -> float:
    """The standard error of the difference between the means of two sets of runs."""
    if not one or not other or not all(map(math.isfinite, [*one, *other])):
        return 0.0
    centred = ((values, statistics.fmean(values)) for values in (one, other))
    squares = math.fsum((value - mean) ** 2 for values, mean in centred for value in values)
    return math.sqrt(squares / max(len(one) + len(other) - 2, 1) * (1 / len(one) + 1 / len(other)))


def runs_needed(chance: float) -> int:
    """The fewest runs a side with which `between_runs` can get down to `chance`."""
    runs = 1
    while math.comb(2 * runs, runs) * chance < 1:
        runs += 1
    return runs


def cases_caught(chance: float, churn: float, noise: float) -> int:
    """How many steady cases must break for the sign test to reach `chance`, 95 times in 100.

    `churn` is the sum of squares that the other cases add, and `noise` the variance of their
    total, both counted in cases.
    """
    z, luck = upper_quantile(chance), upper_quantile(1 - RELIABLY) * math.sqrt(noise)
    broken = math.ceil(-math.log2(chance))
    while broken - (1.0 if churn else 0.5) - luck < z * math.sqrt(broken + churn):
        broken += 1
    return broken
