"""How far predicted numbers are from the true ones. They agree with scikit-learn."""

import math
from collections.abc import Sequence
from typing import Any

from floorline.metrics.keys import values_key
from floorline.metrics.metric import (
    Floats,
    Metric,
    Totals,
    Weighted,
    WholeSet,
    as_error,
    mean_of,
    needing_answers,
    of_whole_set,
    ratio,
)

NAMES = ("mae", "rmse", "r2")
KIND = "y"
_ABSOLUTE, _SQUARED = "error:absolute", "error:squared"


def error_counts(gold: float, said: float) -> dict[str, float]:
    error = abs(said - gold)
    return {_ABSOLUTE: error, _SQUARED: error * error, values_key(KIND, gold, said): 1.0}


def error_metric(name: str) -> Metric | None:
    if name == "r2":
        return needing_answers(of_whole_set(name, WholeSet(KIND, _r2), (-math.inf, 1.0)))
    if name == "mae":
        return as_error(mean_of(name, _ABSOLUTE))
    return as_error(Metric(name, _rmse)) if name == "rmse" else None


def _rmse(totals: Totals) -> float | None:
    mean = ratio(totals.get(_SQUARED, 0.0), totals.get("n", 0.0))
    return None if mean is None else math.sqrt(max(0.0, mean))


def _r2(golds: Sequence[Any], outputs: Sequence[Any]) -> Weighted:
    """Of the whole set, since sums of squares lose a small spread around a large mean."""
    import numpy as np

    gold = np.array(golds, float)
    squared = (np.array(outputs, float) - gold) ** 2

    def value(weights: Floats) -> float | None:
        shifted = gold - gold[weights.argmax()]
        spread = (weights * (shifted - np.average(shifted, weights=weights)) ** 2).sum()
        return float(1 - (weights * squared).sum() / spread) if spread else None

    return value
