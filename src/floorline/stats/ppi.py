"""What people would say of all outputs, from a judge's verdicts on all and their labels on a few.

This is prediction-powered inference with power tuning (PPI++, by Angelopoulos, Duchi and Zrnic).
"""

import math
from collections.abc import Sequence
from statistics import fmean, pvariance
from typing import NamedTuple

from floorline.stats.distributions import Z95
from floorline.stats.intervals import wilson

_UNSEEN = 2
"""The spread is never taken as less than so many disagreements would give. A short run of labels
that all agree with the judge would otherwise leave no doubt at all."""


class Corrected(NamedTuple):
    """`low` and `high` bound the 95% interval. `to_halve` more labels would halve it, and is 0
    where labelling every output would not."""

    value: float
    low: float
    high: float
    to_halve: int


def corrected_rate(labelled: Sequence[tuple[bool, bool]], others: Sequence[bool]) -> Corrected:
    """`labelled` has a person's verdict and the judge's on outputs that were drawn at random, and
    `others` the judge's on the rest."""
    count, rest = len(labelled), len(others)
    people, judge = (fmean(side) for side in zip(*labelled, strict=True))
    if not rest:
        return Corrected(people, *wilson(people, count), 0)
    everything, elsewhere = count + rest, sum(others) / rest
    overall = (judge * count + elsewhere * rest) / everything
    spread = overall * (1 - overall) * everything / (everything - 1)
    together = fmean(good and passed for good, passed in labelled) - people * judge
    trust = min(max(together / (spread * everything / rest), 0.0), 1.0) if spread else 0.0

    value = people + trust * (elsewhere - judge)
    misses = pvariance([good - trust * passed for good, passed in labelled])
    variance = max(misses, _UNSEEN / count) / count + trust**2 * elsewhere * (1 - elsewhere) / rest
    half = Z95 * math.sqrt(variance)

    # More labels shrink only one part of the variance. The other is set by the number of outputs.
    fixed = trust * together / rest
    needed = count * (variance - fixed) / (variance / 4 - fixed) if variance > 4 * fixed else None
    to_halve = math.ceil(needed) - count if needed and needed <= everything else 0
    value, low, high = (min(max(x, 0.0), 1.0) for x in (value, value - half, value + half))
    return Corrected(value, low, high, to_halve)
