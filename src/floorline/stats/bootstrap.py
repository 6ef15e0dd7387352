"""Resampling cases with numpy. Import this module only where a bootstrap is about to be run.

The cost of resampling does not grow with the cases: equal cases are drawn together, and past a
thousand distinct ones they are first dealt at random into blocks, which are drawn whole.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from floorline.metrics.metric import Floats, Metric
from floorline.model.grades import Tally

_SEED = 0
_RESAMPLES = 2000
_MOST_UNITS = 1000
# A metric that is not a mean reads every total once a resample, so many totals mean fewer.
_KEYS_READ = 200_000
_FEWEST_RESAMPLES = 200

Indices = NDArray[np.intp]


class _Draws:
    """`weights[r][u]` is how often resample `r` drew unit `u`.

    Unit `units[i]` holds one case of the kind `kinds[i]`. A unit is a kind, or a block of cases.
    """

    def __init__(self, times: list[int], resamples: int = _RESAMPLES) -> None:
        rng = np.random.default_rng(_SEED)
        self.kinds: Indices = np.arange(len(times))
        self.units: Indices = self.kinds
        if len(times) <= _MOST_UNITS:
            drawn = rng.multinomial(sum(times), np.array(times) / sum(times), resamples)
        else:
            self.kinds = rng.permutation(np.repeat(self.kinds, times))
            self.units = np.arange(len(self.kinds)) % _MOST_UNITS
            drawn = rng.multinomial(_MOST_UNITS, [1 / _MOST_UNITS] * _MOST_UNITS, resamples)
        self.weights: Floats = drawn.astype(np.float64)


def resampled_means(values: Mapping[float, int]) -> list[float]:
    """The mean of each resample of values that occur so many times each."""
    kinds = sorted(values)
    draws = _Draws([values[kind] for kind in kinds])
    sums = np.bincount(draws.units, np.array(kinds)[draws.kinds])
    sizes = np.bincount(draws.units)
    means: list[float] = ((draws.weights * sums).sum(1) / (draws.weights * sizes).sum(1)).tolist()
    return means


def resampled_deltas(metric: Metric, pairs: Mapping[tuple[Tally, Tally], int]) -> list[float]:
    """B's value less A's in each resample in which both are defined."""
    kinds = sorted(pairs)
    keys = {key for kind in kinds for tally in kind for key, _ in tally}
    resamples = max(_FEWEST_RESAMPLES, min(_RESAMPLES, _KEYS_READ // len(keys)))
    draws = _Draws([pairs[kind] for kind in kinds], resamples)
    a, b = (_resampled_values(metric, [kind[side] for kind in kinds], draws) for side in (0, 1))
    return [new - old for old, new in zip(a, b, strict=True) if old is not None and new is not None]


def _resampled_values(metric: Metric, tallies: list[Tally], draws: _Draws) -> list[float | None]:
    columns: dict[str, int] = {}
    cells: dict[tuple[int, int], float] = {}
    for unit, kind in zip(draws.units.tolist(), draws.kinds.tolist(), strict=True):
        for key, amount in tallies[kind]:
            cell = unit, columns.setdefault(key, len(columns))
            cells[cell] = cells.get(cell, 0.0) + amount
    totals = np.zeros((len(columns), len(draws.weights)))
    drawn = np.ascontiguousarray(draws.weights.T)
    for (unit, column), amount in cells.items():
        totals[column] += drawn[unit] * amount
    if metric.in_bulk:
        values = metric.in_bulk(list(columns), totals.T).tolist()
        return [None if math.isnan(value) else value for value in values]
    return [
        metric.value({key: sum for key, sum in zip(columns, sums, strict=True) if sum})
        for sums in map(np.ndarray.tolist, totals.T)
    ]
