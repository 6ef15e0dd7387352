"""How a metric answers to small changes in its totals: the delta method, done numerically.

It lets one rule serve macro-F1, kappa, pooled precision and any metric that a user writes.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

from floorline.metrics.metric import Metric, Totals
from floorline.model.grades import Tally

_NUDGE = 1e-6
_PROBES = 256


def slope(metric: Metric, totals: Totals, direction: Mapping[str, float]) -> float:
    """The metric's rate of change as `direction` is added to the totals."""
    reach = max((abs(d / (totals.get(key) or 1.0)) for key, d in direction.items()), default=0.0)
    if not reach:
        return 0.0
    size = _NUDGE / reach
    ends = []
    for sign in (size, -size):
        moved = {key: totals.get(key, 0.0) + sign * d for key, d in direction.items()}
        ends.append(metric.value({**totals, **moved}))
    up, down = ends
    if up is None or down is None or abs(up - down) <= 1e-14 * abs(up):
        return 0.0
    return (up - down) / (2 * size)


def sum_of_squares(metric: Metric, totals: Totals, changes: Mapping[Tally, float]) -> float:
    """The sum over `changes` of weight times squared slope, which is a variance.

    Exact for up to 256 changes. More are dealt into 256 groups with scrambled signs (a count
    sketch), which is unbiased and keeps the cost linear.
    """
    groups: list[defaultdict[str, float]] = [
        defaultdict(float) for _ in range(min(len(changes), _PROBES))
    ]
    for index, change in enumerate(sorted(changes)):
        scale = math.sqrt(changes[change]) * _sign(index)
        group = groups[index % _PROBES]
        for key, amount in change:
            group[key] += scale * amount
    return math.fsum(slope(metric, totals, group) ** 2 for group in groups)


def difference(before: Tally, after: Tally) -> Tally:
    """What is added to the totals when one case goes from `before` to `after`."""
    change: defaultdict[str, float] = defaultdict(float)
    for sign, tally in ((-1, before), (1, after)):
        for key, amount in tally:
            change[key] += sign * amount
    return tuple((key, amount) for key, amount in sorted(change.items()) if amount)


def case_values(metric: Metric, tallies: Iterable[Tally]) -> list[float | None]:
    """A mean metric on single cases; None for a case that it does not speak of."""
    return list(map(metric.value, map(dict, tallies)))


def _sign(index: int) -> int:
    return 1 if zlib.crc32(str(index * index).encode()) & 0x10000 else -1
