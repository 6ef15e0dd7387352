"""Two sets of runs over the same cases, compared case by case. Pure."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from floorline.errors import counted, listed
from floorline.gates.graded import Sample, mean
from floorline.metrics.metric import Metric, count, total
from floorline.model.comparison import SIGNIFICANT, Delta
from floorline.model.findings import MOST_CASES, Finding
from floorline.model.floors import OVERALL, TOLERANCE
from floorline.model.grades import Tally
from floorline.model.text import figure
from floorline.stats.paired import between_runs, holm, least_p, paired_test

Deltas = dict[str, dict[str, Delta]]
Pair = tuple[Tally, Tally]


@dataclass(frozen=True)
class Compared:
    """`paired` counts the cases that both sides scored; nothing else is in `deltas`.

    A `fixed` case passed in no run of A and in every run of B; a `broken` one the reverse.
    `fallen` has, for each slice in which B is worse, the cases whose score fell furthest.
    """

    paired: int
    deltas: Deltas
    fixed: list[str]
    broken: list[str]
    fallen: dict[str, list[str]]


def pairs_of(a: Sample, b: Sample) -> list[Pair | None]:
    """Each case's mean tally on both sides, or None unless both scored it."""
    return [
        None if one is None or other is None else (one, other)
        for one, other in zip(_case_means(a), _case_means(b), strict=True)
    ]


def compare(a: Sample, b: Sample, metrics: Mapping[str, Metric], rivals: int = 1) -> Compared:
    """`a` and `b` have the same cases; the slices are `a`'s. The first metric is the headline.

    `rivals` is how many sides are compared with `a` in all.
    """
    pairs = pairs_of(a, b)
    deltas: Deltas = {}
    for slice, positions in a.slices.items():
        counts = Counter(filter(None, map(pairs.__getitem__, positions)))
        if counts:
            deltas[slice] = {
                name: _of_runs(metric, a, b) if metric.per_run else paired_test(metric, counts)
                for name, metric in metrics.items()
            }
    _adjust(deltas, [name for name, metric in metrics.items() if not metric.usage], rivals)
    inside = [(a.ids[at], pair) for at in a.slices[OVERALL] if (pair := pairs[at])]
    gain, sign = cache(_gain), metrics["score"].sign if "score" in metrics else 1
    return Compared(
        paired=len(inside),
        deltas=deltas,
        fixed=[id for id, pair in inside if gain(pair) > 1 - TOLERANCE],
        broken=[id for id, pair in inside if gain(pair) < TOLERANCE - 1],
        fallen={
            slice: _fallen(a.ids, pairs, a.slices[slice], sign)
            for slice, row in deltas.items()
            if any(delta.outcome == "worse" for delta in row.values())
        },
    )


def _of_runs(metric: Metric, a: Sample, b: Sample) -> Delta:
    old, new = ([v for v in side.values(OVERALL, metric) if v is not None] for side in (a, b))
    return between_runs(metric, old, new) if old and new else Delta(mean(old), mean(new))


def findings(compared: Compared, suite: str, side: str = "B") -> Iterator[Finding]:
    """An error for each slice in which B is worse beyond chance."""
    tested = [d for d in compared.deltas.get(OVERALL, {}).values() if d.p_adjusted is not None]
    if not tested:
        yield Finding.unjudged(
            "nothing-to-compare",
            f"{suite}: no quality metric can be tested on the "
            f"{counted(compared.paired, 'case')} that both sides scored",
            "Give both sides outputs for the same cases, and name a metric that is defined on "
            "them. Totals with no cases need three runs in all.",
            suite=suite,
        )
    for slice, deltas in compared.deltas.items():
        if worse := {name: delta for name, delta in deltas.items() if delta.outcome == "worse"}:
            yield _worse(worse, compared.fallen[slice], suite, slice, side)


def p_figure(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def _worse(
    worse: Mapping[str, Delta], fallen: list[str], suite: str, slice: str, side: str
) -> Finding:
    (metric, delta), *others = worse.items()
    assert delta.p is not None and delta.p_adjusted is not None
    corrected = f", or {p_figure(delta.p_adjusted)} allowing for the other tests"
    basis = f"{delta.lost:,} of {counted(delta.n, 'case')} got worse and {delta.gained:,} better"
    if delta.test == "runs":
        basis = f"Based on the variation between {counted(delta.n, 'run')}"
    details = [f"{basis}: p {p_figure(delta.p)}{corrected if delta.p_adjusted > delta.p else ''}."]
    if delta.test is None:
        details = ["The metric is infinite while any case has no usable output."]
    moved = "up" if delta.lower_is_better else "down"
    if others:
        details.append(f"Also worse: {listed((name for name, _ in others), 10)}")
    if fallen:
        details.append(f"Fell furthest: {listed(fallen)}")
    return Finding.worse(
        "worse-beyond-chance",
        f"{suite}: {metric}{'' if slice == OVERALL else f' in {slice}'} is "
        f"{figure(delta.b, delta.a)} for {side}, {moved} from {figure(delta.a, delta.b)} for A",
        "Start with the cases that got worse: --format json lists more of them.",
        suite=suite,
        slice=slice,
        metric=metric,
        details=details,
        cases=fallen,
    )


def _case_means(sample: Sample) -> Sequence[Tally | None]:
    """Each case once, averaged over the runs that scored it: more runs are not more cases."""
    if len(sample.runs) == 1:
        return sample.runs[0]
    return list(map(cache(_mean_tally), zip(*sample.runs, strict=True)))


def _mean_tally(history: tuple[Tally | None, ...]) -> Tally | None:
    counts = count(history)
    if len(counts) < 2:
        return next(iter(counts), None)
    runs = sum(counts.values())
    return tuple((key, amount / runs) for key, amount in sorted(total(counts).items()))


def _gain(pair: Pair, key: str = "passed") -> float:
    return dict(pair[1]).get(key, 0.0) - dict(pair[0]).get(key, 0.0)


def _fallen(
    ids: Sequence[str], pairs: Sequence[Pair | None], places: Sequence[int], sign: int
) -> list[str]:
    gains = ((sign * _gain(pair, "score"), at) for at in places if (pair := pairs[at]))
    return [ids[at] for gain, at in heapq.nsmallest(MOST_CASES, gains) if gain < -TOLERANCE]


def _adjust(deltas: Deltas, quality: Sequence[str], rivals: int) -> None:
    """The first metric is tested uncorrected; Holm's correction covers every other metric and
    slice.

    Each of the two is wrongly called worse at most 2.5% of the time. A test with too few changed
    cases ever to be significant takes no part, so small slices cost the others nothing.
    """
    tests = [d for row in deltas.values() for n in quality if (d := row[n]).p is not None]
    family: list[Delta] = []
    for index, delta in enumerate(tests):
        delta.p_adjusted = 1.0 if index else delta.p
        if index and (delta.test == "runs" or least_p(delta.changed) < SIGNIFICANT):
            family.append(delta)
    for delta, adjusted in zip(family, holm([d.p or 0.0 for d in family]), strict=True):
        delta.p_adjusted = adjusted
    for delta in tests:
        delta.p_adjusted = min(1.0, (delta.p_adjusted or 0.0) * rivals)
        if delta.outcome is None and delta.low is not None and delta.high is not None:
            delta.could_miss = max(0.0, delta.high if delta.lower_is_better else -delta.low)
