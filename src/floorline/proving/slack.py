"""How many cases can go wrong before a floor trips."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from floorline.judging.sample import mean
from floorline.metrics.metric import Metric, count, total
from floorline.model.floors import TOLERANCE
from floorline.model.grades import Tally

Tallies = Sequence[Tally | None]
_MOST_WORK = 2_000_000


def can_break(metric: Metric, floor: float, runs: Sequence[Tallies], broken: Tallies) -> int | None:
    """The most cases that can take their `broken` tally in every run while the floor holds.

    The costliest go first. None if the floor is missed already, or holds with all broken.
    """
    kinds = Counter(zip(zip(*runs, strict=True), broken, strict=True))
    harm = _harm(metric, runs[0], len(kinds))
    order = sorted(
        kinds, key=lambda kind: -sum(harm(old, kind[1]) for old in kind[0] if old and kind[1])
    )

    def trips(cases: int) -> bool:
        counts: list[Counter[Tally]] = [Counter() for _ in runs]
        for kind in order:
            (before, after), taken = kind, min(cases, kinds[kind])
            cases -= taken
            for run, old in zip(counts, before, strict=True):
                if old is not None:
                    run[old] += kinds[kind] - taken
                    run[after or old] += taken
        value = mean([metric.value(total(+run)) for run in counts])
        return value is not None and value < floor - TOLERANCE

    least = bisect_left(range(len(broken) + 1), True, key=trips)
    return least - 1 if 0 < least <= len(broken) else None


def _harm(metric: Metric, run: Tallies, kinds: int) -> Callable[[Tally, Tally], float]:
    """What the metric loses when one case goes from one tally to another.

    A pooled metric is asked within the whole run, where that is not too much work.
    """
    whole = total(count(run))
    rest = {} if metric.is_mean or kinds * len(whole) > _MOST_WORK else whole

    @cache
    def harm(old: Tally, new: Tally) -> float:
        before = rest or dict(old)
        after = dict(before)
        for tally, sign in ((old, -1), (new, 1)):
            for key, amount in tally:
                after[key] = after.get(key, 0.0) + sign * amount
        was, now = metric.value(before), metric.value(after)
        return 0.0 if was is None or now is None else was - now

    return harm
