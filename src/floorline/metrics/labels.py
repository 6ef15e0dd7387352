"""Classification metrics, from each label's counts. They agree with scikit-learn.

Every one is a fraction of sums over the labels. So a change to a few cases costs only the labels
that it touches, and the same formula serves a number and a numpy array of resamples.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from floorline.metrics.keys import Place, places_of_pair
from floorline.metrics.metric import Floats, Metric, Scale, Totals, Value, ratio

NAMES = (
    *("macro_f1", "weighted_f1", "macro_precision", "macro_recall", "kappa"),
    *("f1[LABEL]", "precision[LABEL]", "recall[LABEL]"),
)

Formula = Callable[..., tuple[Any, ...]]
MEASURES: dict[str, Formula] = {
    "precision": lambda gold, said, both: (both, said),
    "recall": lambda gold, said, both: (both, gold),
    "f1": lambda gold, said, both: (2 * both, gold + said),
}
"""Fractions of how often a label is the gold, is the answer, and is both."""

Places = Callable[[str], Sequence[Place]]


@dataclass(frozen=True)
class _OverLabels:
    """`terms` of each label's counts are added up, and `fraction` makes the value of the sums.

    `places` says which counts a tally key adds to. With `only`, other labels add nothing.
    """

    terms: Formula
    fraction: Formula
    places: Places
    only: Collection[str] = ()

    def metric(self, name: str, scale: Scale | None = None) -> Metric:
        return Metric(name, self.value, scale=scale, near=self.near, in_bulk=self.in_bulk)

    def value(self, totals: Totals) -> float | None:
        return self.near(totals)({})

    def near(self, totals: Totals) -> Value:
        counts = self._counts(totals)
        terms = {label: self.terms(*own) for label, own in counts.items()}
        nothing = self.terms(0.0, 0.0, 0.0)
        sums = tuple(map(math.fsum, zip(nothing, *terms.values(), strict=True)))

        def value(more: Totals) -> float | None:
            rows = [sums]
            for label, added in self._counts(more).items():
                was = counts.get(label, (0.0, 0.0, 0.0))
                rows.append(self.terms(*(a + b for a, b in zip(was, added, strict=True))))
                rows.append(tuple(-term for term in terms.get(label, nothing)))
            return ratio(*self.fraction(*map(math.fsum, zip(*rows, strict=True))))

        return value

    def in_bulk(self, keys: Sequence[str], rows: Floats) -> Floats:
        import numpy as np

        counts: defaultdict[str, Floats] = defaultdict(lambda: np.zeros((3, len(rows))))
        for key, column in zip(keys, rows.T, strict=True):
            for label, count in self._places(key):
                counts[label][count] += column
        stacked = np.stack([np.zeros((3, len(rows))), *counts.values()], axis=1)
        above, below = self.fraction(*(term.sum(0) for term in self.terms(*stacked)))
        values: Floats = above / np.where(below == 0, np.nan, below)
        return values

    def _places(self, key: str) -> Sequence[Place]:
        places = self.places(key)
        return [place for place in places if place[0] in self.only] if self.only else places

    def _counts(self, totals: Totals) -> dict[str, list[float]]:
        counts: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
        for key in sorted(totals):
            for label, count in self._places(key):
                counts[label][count] += totals[key]
        return counts


def of_label(name: str, measure: str, label: str) -> Metric:
    return _OverLabels(MEASURES[measure], _as_it_is, places_of_pair, {label}).metric(name)


def over_labels(
    name: str, declared: Collection[str], places: Places = places_of_pair
) -> Metric | None:
    """An average runs over the `declared` labels, or with none over those that the gold has."""
    if name == "kappa":
        return _OverLabels(_agreement, _kappa, places).metric(name, (-1.0, 1.0))
    if name not in NAMES or "[" in name:
        return None
    average, _, measure = name.partition("_")

    def terms(gold: Any, said: Any, both: Any) -> tuple[Any, ...]:
        """Inside an average, a label whose own value is 0/0 counts as 0, as in scikit-learn."""
        above, below = MEASURES[measure](gold, said, both)
        weight = gold if average == "weighted" else 1.0 * (gold != 0)
        return weight * above / (below + (below == 0)), weight

    def of_declared(above: Any, present: Any) -> tuple[Any, ...]:
        return above, len(declared) * (present != 0)

    fraction = of_declared if declared and average == "macro" else _as_it_is
    return _OverLabels(terms, fraction, places, frozenset(declared)).metric(name)


def _as_it_is(above: Any, below: Any) -> tuple[Any, ...]:
    return above, below


def _agreement(gold: Any, said: Any, both: Any) -> tuple[Any, ...]:
    return gold, both, gold * said


def _kappa(cases: Any, agreed: Any, by_chance: Any) -> tuple[Any, ...]:
    return cases * agreed - by_chance, cases * cases - by_chance
