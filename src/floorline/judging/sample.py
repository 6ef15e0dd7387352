"""Graded runs, reduced to what the statistics need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from floorline.metrics.metric import Metric, count, total
from floorline.model.grades import Tally


@dataclass(frozen=True)
class Sample:
    """Runs over the same cases. `runs[r][i]` is the tally of case `ids[i]`, None if not scored.

    `slices` gives the positions of each slice's cases, `overall` first.
    """

    ids: Sequence[str]
    runs: Sequence[Sequence[Tally | None]]
    slices: Mapping[str, Sequence[int]]
    _sums: dict[tuple[int, str], tuple[dict[Tally, int], dict[str, float]]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def counts(self, run: int, slice: str) -> dict[Tally, int]:
        return self._summed(run, slice)[0]

    def totals(self, run: int, slice: str) -> dict[str, float]:
        return self._summed(run, slice)[1]

    def values(self, slice: str, metric: Metric) -> list[float | None]:
        """The metric's value in each run."""
        return [metric.value(self.totals(run, slice)) for run in range(len(self.runs))]

    def _summed(self, run: int, slice: str) -> tuple[dict[Tally, int], dict[str, float]]:
        if (run, slice) not in self._sums:
            counts = count(map(self.runs[run].__getitem__, self.slices.get(slice, ())))
            self._sums[run, slice] = counts, total(counts)
        return self._sums[run, slice]


def mean(values: Sequence[float | None]) -> float | None:
    """The mean over runs; undefined if any run's value is."""
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return None
    return known[0] if len(set(known)) == 1 else sum(sorted(known)) / len(known)
