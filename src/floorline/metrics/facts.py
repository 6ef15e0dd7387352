"""Precision, recall and F1 over facts, pooled or for one family."""

from collections.abc import Collection, Mapping
from functools import partial

from floorline.metrics.keys import facts_key, places_of_fact
from floorline.metrics.labels import MEASURES, over_labels
from floorline.metrics.metric import Metric, Totals, ratio

NAMES = ("precision", "recall", "f1", "precision[FAMILY]", "recall[FAMILY]", "f1[FAMILY]")

Outcome = tuple[int, int, int]
"""How many facts were right, how many the gold has, and how many the output gave."""

_KEYS = ("hit", "gold", "said")


def fact_counts(families: Mapping[str, Outcome]) -> dict[str, float]:
    """One case's part of the totals."""
    counts: dict[str, float] = {}
    for family, outcome in sorted(families.items()):
        for key, number in zip(_KEYS, outcome, strict=True):
            if number:
                counts[facts_key(key)] = counts.get(facts_key(key), 0) + number
                counts[facts_key(key, family)] = number
    return counts


def fact_metric(name: str, formula: str, family: str | None) -> Metric | None:
    if formula not in MEASURES:
        return None
    return Metric(name, partial(_value, formula, family))


def over_families(name: str, declared: Collection[str]) -> Metric | None:
    """An average over the families, such as `macro_f1`."""
    return None if name == "kappa" else over_labels(name, declared, places_of_fact)


def _value(formula: str, family: str | None, totals: Totals) -> float | None:
    hit, gold, said = (totals.get(facts_key(key, family), 0.0) for key in _KEYS)
    return ratio(*MEASURES[formula](gold, said, hit))
