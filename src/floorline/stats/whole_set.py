"""Resampling for a metric of the whole set. Import it only where that is about to be done.

Cases are put in the order of their values first, so a file's order does not affect the result.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from floorline.metrics.keys import values_in, values_of
from floorline.metrics.metric import Floats, WholeSet
from floorline.model.grades import Tally
from floorline.stats.bootstrap import Indices

_SEED = 0
_FOR_A_VARIANCE, _FOR_A_TEST = 200, 1000
# Large sets get fewer resamples, down to a quarter. Their intervals are narrow anyway.
_CASES_DRAWN = 1_000_000
_SWAPS = 32


class _Tallies:
    """The metric on any choice among some tallies, each of which has only `values_in`."""

    def __init__(self, whole_set: WholeSet, tallies: Sequence[Tally]) -> None:
        keys = [key for tally in tallies for key, _ in tally]
        self.golds, self.outputs = values_of(keys, whole_set.kind)
        self.amounts = np.array([amount for tally in tallies for _, amount in tally], float)
        self._owners = np.repeat(np.arange(len(tallies)), list(map(len, tallies)))
        self._count = len(tallies)
        self._value = whole_set.prepare(self.golds, self.outputs) if keys else lambda _: None

    def weights(self, chosen: Indices) -> Floats:
        weights: Floats = np.bincount(chosen, minlength=self._count)[self._owners] * self.amounts
        return weights

    def value(self, chosen: Indices) -> float | None:
        weights = self.weights(chosen)
        value = self._value(weights) if weights.any() else None
        return value if value is not None and math.isfinite(value) else None


def sampling_variance(whole_set: WholeSet, counts: Mapping[Tally, int]) -> float:
    """Of the metric on other cases drawn like these. NaN if too few draws define it."""
    kinds = sorted((values_in(tally, whole_set.kind), times) for tally, times in counts.items())
    tallies = _Tallies(whole_set, [tally for tally, _ in kinds])
    return _variance(map(tallies.value, _draws([times for _, times in kinds], _FOR_A_VARIANCE)))


def resampled_deltas(whole_set: WholeSet, pairs: Mapping[tuple[Tally, Tally], int]) -> list[float]:
    """B's value less A's in each resample in which both are defined."""
    kind = whole_set.kind
    kinds = sorted((values_in(a, kind), values_in(b, kind), n) for (a, b), n in pairs.items())
    old = _Tallies(whole_set, [a for a, _, _ in kinds])
    new = _Tallies(whole_set, [b for _, b, _ in kinds])
    draws = _draws([times for _, _, times in kinds], _FOR_A_TEST)
    values = ((old.value(chosen), new.value(chosen)) for chosen in draws)
    return [b - a for a, b in values if a is not None and b is not None]


def run_to_run(
    whole_set: WholeSet, histories: Mapping[tuple[Tally, ...], int], runs: int
) -> tuple[float, list[float]]:
    """The variance of a run in which each case does as in one of its runs, taken at random, and
    how the metric moves when a case gets the output of one with another gold."""
    cases = sorted(
        sorted(values_in(tally, whole_set.kind) for tally in history)
        for history, times in histories.items()
        for _ in range(times if history else 0)
    )
    tallies = _Tallies(whole_set, [tally for case in cases for tally in case])
    sizes = np.array(list(map(len, cases)))
    starts = sizes.cumsum() - sizes
    variance = 0.0
    if any(case[0] != case[-1] for case in cases):
        rng = np.random.default_rng(_SEED)
        picks = ((rng.random(len(cases)) * sizes).astype(np.intp) for _ in range(_FOR_A_VARIANCE))
        variance = _variance(tallies.value(starts + pick) for pick in picks) * runs / (runs - 1)
    middles = _Tallies(whole_set, [case[len(case) // 2] for case in cases])
    return variance, _swapped(whole_set, middles)


def _swapped(whole_set: WholeSet, run: _Tallies) -> list[float]:
    """Golds are drawn alike, so that a rare class, whose cases are worth most, takes part."""
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for at, gold in enumerate(run.golds):
        groups[repr(gold)].append(at)
    if len(groups) < 2:
        return []
    rng, members = np.random.default_rng(_SEED), list(groups.values())
    twos = (rng.choice(len(members), 2, replace=False) for _ in range(_SWAPS))
    swaps = [[members[at][rng.integers(len(members[at]))] for at in two] for two in twos]
    value = whole_set.prepare(
        [*run.golds, *(run.golds[own] for own, _ in swaps)],
        [*run.outputs, *(run.outputs[other] for _, other in swaps)],
    )
    weights = np.concatenate([run.amounts, np.zeros(_SWAPS)])
    before, moves = value(weights), []
    for place, (own, _) in enumerate(swaps, len(run.amounts)):
        swapped = weights.copy()
        swapped[[own, place]] = weights[[place, own]]
        if before is not None and (after := value(swapped)) is not None:
            moves.append((after - before) / float(weights[own]))
    return moves


def _draws(times: Sequence[int], most: int) -> Iterable[Indices]:
    cases = np.repeat(np.arange(len(times)), times)
    rng = np.random.default_rng(_SEED)
    for _ in range(max(most // 4, min(most, _CASES_DRAWN // len(cases)))):
        yield cases[rng.integers(len(cases), size=len(cases))]


def _variance(values: Iterable[float | None]) -> float:
    known = [value for value in values if value is not None]
    return float(np.var(known, ddof=1)) if len(known) > 1 else math.nan
