"""A metric, and the sums that it is computed from."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from floorline.metrics.keys import UNUSABLE, by_values, without_details, without_prefix
from floorline.model.grades import Tally

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Floats: TypeAlias = "NDArray[np.float64]"

Totals = Mapping[str, float]
"""Tallies added up. A key that is absent counts as zero."""

Value = Callable[[Totals], float | None]
Weighted = Callable[[Floats], float | None]
Scale = tuple[float, float]
ERROR_SCALE: Scale = (0.0, math.inf)
ANY_SCALE: Scale = (-math.inf, math.inf)


class WholeSet(NamedTuple):
    """A metric that is not a function of sums, such as ROC-AUC.

    Each case puts its gold and its output into one tally key, `values_key(kind, ...)`. `prepare`
    takes golds and outputs, and gives the metric as a function of how often each pair counts,
    so that sorting is done once for all resamples.
    """

    kind: str
    prepare: Callable[[Sequence[Any], Sequence[Any]], Weighted]


@dataclass(frozen=True)
class Metric:
    """`value` gives None where the metric is undefined.

    A metric `is_mean` when it is the mean of its values on single cases. `over` is the total that
    counts the cases that it covers. A `usage` metric (cost, tokens, latency) is never calibrated.
    `scale` has its least and greatest value; with none, a metric whose values all lie from 0 to 1
    is treated as a proportion. A `per_run` metric is a figure of a run, with no cases behind it.

    `near` and `in_bulk` only save time, where there are many totals. `near(totals)` gives the
    value after a few totals are added to, and `in_bulk(keys, rows)` the value of each row of
    totals, NaN where it is undefined.
    """

    name: str
    value: Value
    is_mean: bool = False
    over: str = "n"
    usage: bool = False
    lower_is_better: bool = False
    scale: Scale | None = None
    whole_set: WholeSet | None = None
    per_run: bool = False
    near: Callable[[Totals], Value] | None = None
    in_bulk: Callable[[Sequence[str], Floats], Floats] | None = None
    part_of: "tuple[str, Metric] | None" = None

    @property
    def sign(self) -> int:
        """A value times this is higher when it is better."""
        return -1 if self.lower_is_better else 1

    @property
    def bare(self) -> "Metric":
        """The metric that reads what `own` gives: itself, unless it is `prefixed`."""
        return self.part_of[1] if self.part_of else self

    def scale_of(self, *values: float) -> Scale:
        """The scale that was declared, or that these values suggest."""
        is_share = not self.usage and all(0 <= value <= 1 for value in values)
        return self.scale or ((0.0, 1.0) if is_share else ERROR_SCALE if self.usage else ANY_SCALE)

    def own(self, tally: Tally) -> Tally:
        """What the metric reads of a case's tally. Empty if it does not cover the case."""
        if self.part_of:
            return self.bare.own(tuple(without_prefix(tally, self.part_of[0]).items()))
        return tally if self.is_mean or self.usage or self.whole_set else without_details(tally)

    def around(self, totals: Totals) -> Value:
        """The value as a function of what is added to these totals."""
        if self.near:
            return self.near(totals)

        def value(more: Totals) -> float | None:
            sums = {key: totals.get(key, 0.0) + amount for key, amount in more.items()}
            return self.value(
                {**totals, **{k: _zero_if_negligible(v, more[k]) for k, v in sums.items()}}
            )

        return value


def _zero_if_negligible(left: float, added: float) -> float:
    """A total that was taken away in another order than it was added up is still 0."""
    return 0.0 if abs(left) < 1e-12 * abs(added) else left


def prefixed(metric: Metric, prefix: str, name: str) -> Metric:
    """The metric of one grader among several, whose tally keys all start with `prefix`."""
    return replace(
        metric,
        name=name,
        value=lambda totals: metric.value(without_prefix(totals.items(), prefix)),
        over=prefix + metric.over,
        near=None,
        in_bulk=None,
        part_of=(prefix, metric),
    )


def of_whole_set(name: str, whole_set: WholeSet, scale: Scale, *, lower: bool = False) -> Metric:
    def value(totals: Totals) -> float | None:
        import numpy as np

        golds, outputs, weights = by_values(totals, whole_set.kind)
        return whole_set.prepare(golds, outputs)(np.array(weights, float)) if weights else None

    return Metric(name, value, lower_is_better=lower, scale=scale, whole_set=whole_set)


def needing_answers(metric: Metric) -> Metric:
    """Infinitely bad while any case has no usable answer.

    An error has no worst value. Any number that stood in for a missing answer could be better
    than the answer would have been.
    """

    def value(totals: Totals) -> float | None:
        return -metric.sign * math.inf if totals.get(UNUSABLE) else metric.value(totals)

    return replace(metric, value=value, near=None, in_bulk=None)


def as_lower(metric: Metric, scale: Scale) -> Metric:
    """The same number, taken as better when it is lower."""
    return replace(metric, lower_is_better=True, scale=scale)


def as_error(metric: Metric, scale: Scale = ERROR_SCALE) -> Metric:
    """Better when lower, with no worst value."""
    return needing_answers(as_lower(metric, scale))


class Spelling(NamedTuple):
    """A metric's name taken apart: `ndcg@10`, `pass^3`, `f1[billing]`."""

    base: str
    mark: str = ""
    k: int = 0
    part: str | None = None


_NAME = re.compile(r"([a-z][a-z0-9_]*)(?:([@^])([1-9][0-9]{0,5})|\[(.+)\])?", re.DOTALL)


def spelling(name: str) -> Spelling:
    match = _NAME.fullmatch(name)
    if not match:
        return Spelling(name)
    return Spelling(match[1], match[2] or "", int(match[3] or 0), match[4])


def count(tallies: Iterable[Tally | None]) -> dict[Tally, int]:
    """How often each distinct tally occurs. None, a case with no score, is left out."""
    return {tally: times for tally, times in Counter(tallies).items() if tally is not None}


def total(counts: Mapping[Tally, float]) -> dict[str, float]:
    """Add tallies up, precisely enough that their order does not affect the result."""
    terms: defaultdict[str, list[float]] = defaultdict(list)
    for tally, times in counts.items():
        for key, value in tally:
            terms[key].append(value * times)
    return {key: math.fsum(amounts) for key, amounts in terms.items()}


def amount(tally: Tally, key: str) -> float:
    """What one case adds to a total. A key that is absent counts as zero."""
    return next((value for name, value in tally if name == key), 0.0)


def ratio(above: float, below: float) -> float | None:
    return above / below if below else None


def mean_of(name: str, key: str, over: str = "n") -> Metric:
    """The mean of one tally key."""
    return Metric(name, lambda t: ratio(t.get(key, 0.0), t.get(over, 0.0)), is_mean=True, over=over)
