"""What calibrating and gating share: a sample's noise, and each floor's part of `false_alarm`."""

from collections import Counter
from collections.abc import Collection, Sequence

from floorline.judging.sample import Sample
from floorline.metrics.metric import Metric
from floorline.model.floors import OVERALL
from floorline.stats.noise import Histories, Noise, measure

Key = tuple[str, str]
"""A slice and a metric's name."""


class Noises:
    """The noise of a sample's metrics. Each slice's cases are gathered once."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._histories: dict[str, Histories] = {}
        self._overall: dict[str, Noise | None] = {}

    def of(self, slice: str, metric: Metric) -> Noise | None:
        """None with fewer than two runs, or where the metric is undefined in one."""
        if metric.name not in self._overall:
            self._overall[metric.name] = self._own(OVERALL, metric)
        whole = self._overall[metric.name]
        if slice == OVERALL:
            return whole
        own, slices = self._own(slice, metric), self._sample.slices
        if own is None or whole is None:
            return own
        return own.as_part_of(whole, len(slices[slice]) / len(slices[OVERALL]))

    def _own(self, slice: str, metric: Metric) -> Noise | None:
        values = [value for value in self._sample.values(slice, metric) if value is not None]
        if len(values) < max(2, len(self._sample.runs)):
            return None
        if slice not in self._histories:
            positions = self._sample.slices[slice]
            columns = (map(run.__getitem__, positions) for run in self._sample.runs)
            self._histories[slice] = Counter(zip(*columns, strict=True))
        return measure(metric, self._histories[slice], values)


def share_out(chance: float, keys: Collection[Key]) -> dict[Key, float]:
    """Half of `chance` goes to the overall metrics and half to the slices', in equal parts.

    The parts add up to no more than `chance`, however the metrics are correlated. A half with no
    taker is left unspent, so that adding slices never moves an overall floor.
    """
    takers = Counter(slice == OVERALL for slice, _ in keys)
    return {key: chance / 2 / takers[key[0] == OVERALL] for key in keys}


def restricted(sample: Sample, wanted: Sequence[object]) -> Sample:
    """The sample with its slices cut down to the cases whose place in `wanted` is true."""
    slices = {
        name: [at for at in positions if wanted[at]] for name, positions in sample.slices.items()
    }
    return Sample(sample.ids, sample.runs, slices)
