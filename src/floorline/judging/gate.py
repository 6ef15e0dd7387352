"""Whether graded runs hold their limits. Pure: the caller runs, repeats and words the findings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from floorline.judging.noise import Key, Noises, restricted, share_out
from floorline.judging.sample import Sample, mean
from floorline.metrics.metric import Metric
from floorline.model.floors import TOLERANCE, Limit, Limits
from floorline.model.suites import Suite
from floorline.stats.noise import Noise


@dataclass(frozen=True)
class Check:
    """One limit, judged. `value` is the mean over the runs, and `floor` the one applied.

    `holds` is None when it cannot be judged. `turned_noisy` says that the floor's basis is
    `deterministic` but the runs differed.
    """

    slice: str
    metric: str
    limit: Limit
    value: float | None
    floor: float | None
    holds: bool | None
    turned_noisy: bool = False


def check_limits(
    limits: Limits,
    metrics: Mapping[str, Metric],
    sample: Sample,
    baseline: Sample | None,
    suite: Suite,
    *,
    final: bool,
) -> list[Check]:
    """Judge every limit. `baseline` has the same cases and slices as `sample`.

    `final` says that no more runs can follow, so a floor that was sized for more is widened.
    """
    judge = _Judge(limits, metrics, sample, baseline, suite, final)
    return [judge.check(key) for key in limits]


def needs_repeat(checks: Sequence[Check], runs_so_far: int, suite: Suite) -> bool:
    """A missed measured floor is confirmed by `confirm` runs in all, however the second goes."""
    measured = [check for check in checks if check.limit.is_measured]
    if not measured or runs_so_far >= suite.confirm:
        return False
    return runs_so_far > 1 or any(check.holds is False for check in measured)


@dataclass
class _Judge:
    limits: Limits
    metrics: Mapping[str, Metric]
    sample: Sample
    baseline: Sample | None
    suite: Suite
    final: bool

    def check(self, key: Key) -> Check:
        slice, name = key
        limit, metric = self.limits[key], self.metrics.get(name)
        value = None if metric is None else mean(self.sample.values(slice, metric))
        if metric is None or value is None or not math.isfinite(value):
            return Check(slice, name, limit, None, limit.floor, None)
        floor = limit.floor
        turned_noisy = limit.basis == "deterministic" and self._runs_differ
        if floor is not None and limit.is_measured:
            shift = self._shift_for_missing(slice, metric)
            if shift is None:
                return Check(slice, name, limit, value, floor, None, turned_noisy)
            floor += shift
            if value < floor - TOLERANCE:
                floor -= self._noise_found(key) if turned_noisy else self._widening(key)
        holds = (floor is None or value >= floor - TOLERANCE) and (
            limit.ceiling is None or value <= limit.ceiling + TOLERANCE
        )
        return Check(slice, name, limit, value, floor, holds, turned_noisy)

    def _shift_for_missing(self, slice: str, metric: Metric) -> float | None:
        """How the baseline's value moves when it loses the cases that these runs lack."""
        size = len(self.sample.slices[slice])
        counts = (self.sample.counts(run, slice) for run in range(len(self.sample.runs)))
        if self.baseline is None or all(sum(count.values()) == size for count in counts):
            return 0.0
        whole = mean(self.baseline.values(slice, metric))
        left = mean([mean(rest.values(slice, metric)) for rest in self._baseline_remainders])
        return None if whole is None or left is None else left - whole

    def _widening(self, key: Key) -> float:
        """The further room that a `noise` floor needs when its confirming runs cannot be had.

        The baseline's noise says how much. A baseline of one run cannot, and then the written room
        grows as the standard error does. Twice that is the most, however noisy a new baseline is.
        """
        limit, judged_on = self.limits[key], len(self.sample.runs)
        if not self.final or limit.basis != "noise" or judged_on >= (limit.confirm or 1):
            return 0.0
        if limit.measured is None or limit.floor is None or not limit.runs or not limit.confirm:
            return 0.0
        growth = math.sqrt((1 / judged_on + 1 / limit.runs) / (1 / limit.confirm + 1 / limit.runs))
        extra = max(0.0, limit.measured - limit.floor - self.suite.margin) * (growth - 1)
        noises = self._baseline_noises
        noise = None if noises is None else noises.of(key[0], self.metrics[key[1]])
        if noise is None:
            return extra
        chance = self._chances[key]
        return min(2 * extra, noise.room(chance, judged_on) - noise.room(chance, limit.confirm))

    def _noise_found(self, key: Key) -> float:
        """The room under a `deterministic` floor, now that the repeats differ.

        An unchanged system made the calibration runs too, so their lack of variance is pooled in.
        """
        noise = self._noises.of(key[0], self.metrics[key[1]])
        if noise is None:
            return 0.0
        before = self.limits[key].runs or noise.runs
        weight = (noise.runs - 1) / max(1, noise.runs + before - 2)
        pooled = Noise(before, within=noise.variance * weight, between=0.0, step=noise.step)
        return pooled.room(self._chances[key], noise.runs)

    @cached_property
    def _runs_differ(self) -> bool:
        """In a gated metric, that is: a change of latency or cost is not noise."""
        runs = self.sample.runs
        if all(run == runs[0] for run in runs[1:]):
            return False
        known = [(slice, self.metrics[name]) for slice, name in self.limits if name in self.metrics]
        noises = (self._noises.of(slice, metric) for slice, metric in known if not metric.usage)
        return any(noise is not None and noise.within > 0 for noise in noises)

    @cached_property
    def _baseline_remainders(self) -> list[Sample]:
        """For each run, the baseline on the cases which that run scored."""
        assert self.baseline is not None
        return [restricted(self.baseline, run) for run in self.sample.runs]

    @cached_property
    def _chances(self) -> dict[Key, float]:
        measured = [key for key, limit in self.limits.items() if limit.is_measured]
        return share_out(self.suite.false_alarm, measured)

    @cached_property
    def _noises(self) -> Noises:
        return Noises(self.sample)

    @cached_property
    def _baseline_noises(self) -> Noises | None:
        return None if self.baseline is None else Noises(self.baseline)
