"""Classification metrics, from counts of (gold, answer) pairs. They agree with scikit-learn."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from floorline.metrics.keys import by_pair
from floorline.metrics.metric import Metric, Totals, ratio

NAMES = (
    *("macro_f1", "weighted_f1", "macro_precision", "macro_recall", "kappa"),
    *("f1[LABEL]", "precision[LABEL]", "recall[LABEL]"),
)


class Counts(NamedTuple):
    """How often a label is the gold, is the answer, and is both."""

    gold: float = 0.0
    said: float = 0.0
    both: float = 0.0


Measure = Callable[[Counts], float | None]
MEASURES: dict[str, Measure] = {
    "precision": lambda counts: ratio(counts.both, counts.said),
    "recall": lambda counts: ratio(counts.both, counts.gold),
    "f1": lambda counts: ratio(2 * counts.both, counts.gold + counts.said),
}


def of_label(name: str, measure: str, label: str) -> Metric:
    return Metric(name, lambda t: MEASURES[measure](_by_label(t).get(label, Counts())))


def over_labels(name: str, declared: Sequence[str]) -> Metric | None:
    if name == "kappa":
        return Metric(name, _kappa)
    if name not in NAMES or "[" in name:
        return None
    average, _, measure = name.partition("_")
    return Metric(name, partial(_average, MEASURES[measure], average == "weighted", declared))


def _by_label(totals: Totals) -> dict[str, Counts]:
    sums: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for (gold, said), n in sorted(by_pair(totals).items()):
        sums[gold][0] += n
        sums[said][1] += n
        if gold == said:
            sums[gold][2] += n
    return {label: Counts(*counts) for label, counts in sums.items()}


def _average(
    measure: Measure, weighted: bool, declared: Sequence[str], totals: Totals
) -> float | None:
    """Inside an average, a label whose own value is 0/0 counts as 0, as in scikit-learn."""
    found = _by_label(totals)
    if not found:
        return None
    labels = [found.get(label, Counts()) for label in declared]
    labels = labels or [counts for counts in found.values() if counts.gold]
    weights = [counts.gold if weighted else 1.0 for counts in labels]
    terms = (w * (measure(counts) or 0.0) for w, counts in zip(weights, labels, strict=True))
    return ratio(math.fsum(terms), math.fsum(weights))


def _kappa(totals: Totals) -> float | None:
    labels = _by_label(totals).values()
    cases = math.fsum(counts.gold for counts in labels)
    if len(labels) < 2:
        return None
    agreed = math.fsum(counts.both for counts in labels)
    by_chance = math.fsum(counts.gold * counts.said for counts in labels)
    return ratio(cases * agreed - by_chance, cases * cases - by_chance)
