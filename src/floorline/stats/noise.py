"""Run-to-run noise, and the margin that a limit needs beyond the mean.

See docs/reference/statistics.md.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from floorline.metrics.metric import Metric, Scale, Totals, total
from floorline.model.grades import Tally
from floorline.stats.distributions import upper_quantile
from floorline.stats.slopes import difference, sum_of_squares, worth

Histories = Mapping[tuple[Tally | None, ...], int]
"""How many cases had each sequence of tallies over the runs. None is a run with no score."""

_Scored = Mapping[tuple[Tally, ...], int]

_RELIABLY = 0.95
_CHANCE_EXCESS = 3.0
"""By chance, five runs of independent cases exceed three times their variance once in sixty."""


@dataclass(frozen=True)
class Noise:
    """How one metric in one slice varies between runs, in the metric's own units.

    `within` is the variance of one run's value if cases vary independently; `between` is the
    variance that the values of the `runs` runs really showed, and `drift` a slice's part of what
    moved the whole suite together. `step` is what one case going wrong costs. `least` is the
    worst value of the metric's scale times its sign, where that is known, and `whole_steps` says
    that the metric moves by whole steps only.
    """

    runs: int
    within: float
    between: float
    step: float
    least: float | None = None
    whole_steps: bool = False
    drift: float = 0.0

    @property
    def variance(self) -> float:
        return max(self.within + self.drift, self.between)

    def as_part_of(self, whole: "Noise", share: float) -> "Noise":
        """A slice with `share` of the cases drifts with the whole, in proportion to how much its
        cases vary.

        The whole shows drift far more clearly than the slice's own few values do.
        """
        if not whole.within or whole.between <= whole.within:
            return self
        unsure = self.within * share / whole.within
        return replace(self, drift=(whole.between - whole.within) * unsure**2)

    def room(self, chance: float, confirm: int) -> float:
        """How far under the measured mean the mean of `confirm` new runs falls with `chance`.

        A score bound: the variance is taken at the floor, not at the mean, which leaves room for
        cases that can fail but did not in the runs seen. Rare failures also make the lower tail
        longer than the normal's, and move the metric by whole steps.
        """
        z = upper_quantile(chance)
        unseen = z**2 * self.step / (2 * self.runs)
        quantile = upper_quantile(chance, self._freedom())
        spread = quantile**2 * self.variance * (1 / confirm + 1 / self.runs)
        skew = self.step * max(0.0, z**2 - 1) / 6 * max(0.0, 1 / confirm - 1 / self.runs)
        return unseen + math.sqrt(unseen**2 + spread) + skew + self.step / (2 * confirm)

    def caught(self, room: float) -> float:
        """The smallest lasting drop that puts a run under a floor `room` down, 95 times in 100.

        In a system that varies, a drop may be spread thin over many cases. It then falls on a
        random number of them, which adds `drop * step` to the variance.
        """
        z, variance = upper_quantile(1 - _RELIABLY), self.variance * (1 + 1 / self.runs)
        thin = z**2 * self.step / 2 if variance or room > self.step / 2 else 0.0
        spread = math.sqrt(thin**2 + 2 * thin * max(room, 0.0) + z**2 * variance)
        drop = max(0.0, room + thin + spread)
        return (math.floor(drop / self.step + 1e-6) + 1) * self.step if self.whole_steps else drop

    def _freedom(self) -> float:
        """Satterthwaite's degrees of freedom: drift is known only from the few run totals."""
        excess = self.between - _CHANCE_EXCESS * self.within
        if excess <= 0:
            return math.inf
        return round((self.runs - 1) * (self.between / excess) ** 2, 1)


def measure(metric: Metric, histories: Histories, values: Sequence[float]) -> Noise:
    """The noise of a metric whose value in each of two or more runs is in `values`."""
    runs, between = len(values), _variance(values)
    if metric.per_run:
        return Noise(runs, 0.0, between, step=0.0)
    own: Counter[tuple[Tally, ...]] = Counter()
    for history, cases in histories.items():
        own[tuple(filter(None, map(metric.own, filter(None, history))))] += cases
    metric = metric.bare
    if metric.is_mean:
        return _of_mean(metric, own, values)
    within, step = (_of_whole_set if metric.whole_set else _of_totals)(metric, own, values)
    return Noise(runs, within, between, step, _least(metric, metric.scale_of(*values)))


def _least(metric: Metric, scale: Scale) -> float | None:
    worst = min(metric.sign * end for end in scale)
    return worst if math.isfinite(worst) else None


def _of_mean(metric: Metric, histories: _Scored, values: Sequence[float]) -> Noise:
    seen: defaultdict[float, int] = defaultdict(int)
    variances = []
    for history, times in histories.items():
        own = map(metric.value, map(dict, history))
        scores = [score for score in own if score is not None]
        variances.append(times * _variance(scores))
        for score in scores:
            seen[score] += times
    runs, between = len(values), _variance(values)
    cases = sum(seen.values()) / runs or 1.0
    within = math.fsum(variances) / cases**2
    low, high = min(seen, default=0.0), max(seen, default=0.0)
    scale = metric.scale_of(low, high)
    least = _least(metric, scale)
    if scale == (0, 1) and not metric.lower_is_better:
        step = (_typical(seen.items()) or 1.0) / cases
        return Noise(runs, within, between, step, least, whole_steps=seen.keys() <= {0.0, 1.0})
    return Noise(runs, within, between, ((high - low) or abs(high or least or 0.0)) / cases, least)


def _of_whole_set(
    metric: Metric, histories: _Scored, values: Sequence[float]
) -> tuple[float, float]:
    """The variance within runs, and the step."""
    from floorline.stats.whole_set import run_to_run

    assert metric.whole_set is not None
    within, moves = run_to_run(metric.whole_set, histories, len(values))
    step = _typical([(max(0.0, -metric.sign * move), 1) for move in moves])
    return within, step or max(map(abs, values)) / sum(histories.values())


def _of_totals(metric: Metric, histories: _Scored, values: Sequence[float]) -> tuple[float, float]:
    """The variance within runs, and the step."""
    seen: Counter[Tally] = Counter()
    for tallies, cases in histories.items():
        for tally in tallies:
            seen[tally] += cases
    totals = {key: amount / len(values) for key, amount in total(seen).items()}
    of = _step_of_an_error if metric.lower_is_better else _step_of_losing_credit
    step = of(metric, totals, seen) or 1 / (totals.get(metric.over) or totals["n"])
    return sum_of_squares(metric, totals, _flips(histories)), step


def _flips(histories: Mapping[tuple[Tally, ...], int]) -> dict[Tally, float]:
    """Each change between two runs of a case, weighted so that squares add up to its variance."""
    pairs: defaultdict[tuple[Tally, Tally], list[float]] = defaultdict(list)
    for history, cases in histories.items():
        scored = Counter(history)
        runs = scored.total()
        for one, other in itertools.combinations(sorted(scored), 2):
            pairs[one, other].append(cases * scored[one] * scored[other] / (runs * (runs - 1)))
    weights: defaultdict[Tally, list[float]] = defaultdict(list)
    for pair, terms in pairs.items():
        weights[difference(*pair)] += terms
    return {change: math.fsum(terms) for change, terms in weights.items()}


def _step_of_losing_credit(metric: Metric, totals: Totals, seen: Mapping[Tally, int]) -> float:
    """A case that goes wrong loses whichever of its counts is worth most to the metric."""
    credited = {tally: times for tally, times in seen.items() if dict(tally).get("score")}
    keys = {key for tally in credited for key, _ in tally}
    after = metric.around(totals)
    value = after({}) or 0.0
    worths = {key: worth(after, totals, value, key) for key in keys}
    losses = [
        (max(0.0, *(worths.get(key, 0.0) * amount for key, amount in tally)), times)
        for tally, times in credited.items()
    ]
    return _typical(losses)


def _step_of_an_error(metric: Metric, totals: Totals, seen: Mapping[Tally, int]) -> float:
    """For an error metric, a case that goes wrong is assumed to do as badly as the worst seen."""
    after = metric.around(totals)
    values = [value for tally in seen if (value := after(dict(tally))) is not None]
    return max(values, default=0.0) - min(values, default=0.0)


def _typical(losses: Collection[tuple[float, int]]) -> float:
    """The mean loss, each weighted by its square: the rare large ones make the lower tail."""
    squares = math.fsum(loss * loss * times for loss, times in losses)
    return (
        math.fsum(loss * loss * loss * times for loss, times in losses) / squares
        if squares
        else 0.0
    )


def _variance(values: Sequence[float]) -> float:
    if len(set(values)) < 2:
        return 0.0
    mean = math.fsum(values) / len(values)
    return math.fsum((value - mean) * (value - mean) for value in values) / (len(values) - 1)
