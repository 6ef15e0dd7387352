"""How a metric responds to small changes in its totals: the delta method, done numerically.

It lets one rule serve macro-F1, kappa, pooled precision and any metric that a user writes.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Mapping

from floorline.metrics.keys import by_pair, pair_key
from floorline.metrics.metric import Metric, Totals, Value
from floorline.model.grades import Tally

_NUDGE = 1e-6
MOST_PROBES = 256


def sum_of_squares(
    metric: Metric, totals: Totals, changes: Mapping[Tally, float], probes: int = MOST_PROBES
) -> float:
    """The sum over `changes` of weight times squared slope, which is a variance.

    Exact for up to `probes` changes. More are dealt into that many groups with scrambled signs
    (a count sketch), which is unbiased and keeps the cost linear.
    """
    groups: list[defaultdict[str, float]] = [
        defaultdict(float) for _ in range(min(len(changes), probes))
    ]
    for index, change in enumerate(sorted(changes)):
        scale = math.sqrt(changes[change]) * _sign(index)
        group = groups[index % probes]
        for key, amount in change:
            group[key] += scale * amount
    after = metric.around(totals)
    value = after({}) or 0.0
    slopes = (_slope(after, totals, value, group) for group in groups)
    return math.fsum(slope * slope for slope in slopes)


def worth(after: Value, totals: Totals, value: float, key: str) -> float:
    """What a metric now at `value` loses with each unit of one total. `after` is `around`.

    A nudge would not tell: a precision of 1 stays 1 with a right answer fewer. So all of the total
    is taken away. Kappa is unchanged even by that, so a right label is also turned into a wrong
    one.
    """
    amount = totals.get(key)
    if not amount:
        return 0.0
    losses = [(value - _or_zero(after, {key: -amount})) / amount]
    for gold, _ in by_pair({key: amount}):
        miss, moved = pair_key(gold, f"not {gold}"), min(amount, 1.0)
        losses.append((value - _or_zero(after, {key: -moved, miss: moved})) / moved)
    return max(losses)


def difference(before: Tally, after: Tally) -> Tally:
    """What is added to the totals when one case goes from `before` to `after`."""
    change: defaultdict[str, float] = defaultdict(float)
    for sign, tally in ((-1, before), (1, after)):
        for key, amount in tally:
            change[key] += sign * amount
    return tuple((key, amount) for key, amount in sorted(change.items()) if amount)


def _slope(after: Value, totals: Totals, value: float, direction: Mapping[str, float]) -> float:
    """The metric's rate of change as `direction` is added to the totals."""
    reach = max((abs(d / (totals.get(key) or 1.0)) for key, d in direction.items()), default=0.0)
    if not reach:
        return 0.0
    size = _NUDGE / reach
    nudged = after({key: size * d for key, d in direction.items()})
    if nudged is None or abs(nudged - value) <= 1e-14 * abs(value):
        return 0.0
    return (nudged - value) / size


def _or_zero(after: Value, more: Totals) -> float:
    try:
        return after(more) or 0.0
    except ZeroDivisionError:
        return 0.0


def _sign(index: int) -> int:
    return 1 if zlib.crc32(str(index * index).encode()) & 0x10000 else -1
