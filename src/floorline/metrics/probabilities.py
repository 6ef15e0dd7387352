"""Metrics of predicted probabilities. They agree with scikit-learn.

With two classes a case's gold is 0 or 1 and its output the probability of 1. With more, the gold
is a class's place and the output has a probability for each. An output of None is the worst one.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from floorline.metrics.keys import values_in, values_of
from floorline.metrics.metric import Floats, Metric, Weighted, WholeSet, of_whole_set
from floorline.model.grades import Tally

KIND = "p"
BINS = 10
_SHARE = (0.0, 1.0)
_AT_PRECISION = re.compile(r"recall@precision=(1(?:\.0*)?|0?\.[0-9]*[1-9][0-9]*)")

Curve = Callable[[Floats, Floats], float | None]
"""A metric of the positives and the negatives at each distinct score, highest first."""


def probability_metric(name: str, classes: int) -> Metric | None:
    """`classes` is 2 where there is one positive class."""
    curve: Curve | None = {"roc_auc": _roc_auc, "average_precision": _average_precision}.get(name)
    if classes == 2 and (wanted := _AT_PRECISION.fullmatch(name)):
        curve = partial(_recall_at, float(wanted[1]))
    if curve is not None:
        return of_whole_set(name, WholeSet(KIND, partial(_over_classes, curve)), _SHARE)
    return of_whole_set(name, WholeSet(KIND, _ece), _SHARE, lower=True) if name == "ece" else None


def rules_out_a_class(tallies: Iterable[Tally]) -> bool:
    """Whether any output gives some class no chance at all."""
    _, outputs = values_of([key for tally in tallies for key, _ in values_in(tally, KIND)], KIND)
    return any(0 in each if isinstance(each, list) else each in (0, 1) for each in outputs)


def one_against_rest(golds: Sequence[Any], outputs: Sequence[Any]) -> list[tuple[Floats, Floats]]:
    """For each class: whether each case is of it, and the score for it."""
    width = next((len(output) for output in outputs if isinstance(output, list)), 0)
    places = np.array(golds)
    if width:
        scores = np.array([output or [None] * width for output in outputs], float).T
        sides = [(places == place, scores[place]) for place in range(width)]
    else:
        sides = [(places == 1, np.array(outputs, float))]
    return [(own * 1.0, np.where(np.isnan(p), np.where(own, -1.0, 2.0), p)) for own, p in sides]


def by_score(own: Floats, scores: Floats) -> Callable[[Floats], tuple[Floats, Floats]]:
    """From the cases' weights to those of the positives and negatives at each distinct score."""
    distinct, ranks = np.unique(-scores, return_inverse=True)
    size = len(distinct)
    cells = ranks + size * (own == 0)

    def split(weights: Floats) -> tuple[Floats, Floats]:
        sums = np.asarray(np.bincount(cells, weights, 2 * size), float)
        return sums[:size], sums[size:]

    return split


def _over_classes(curve: Curve, golds: Sequence[Any], outputs: Sequence[Any]) -> Weighted:
    """The plain mean over the classes for which it is defined."""
    splits = [by_score(*side) for side in one_against_rest(golds, outputs)]

    def value(weights: Floats) -> float | None:
        found = [each for split in splits if (each := curve(*split(weights))) is not None]
        return math.fsum(found) / len(found) if found else None

    return value


def _roc_auc(positives: Floats, negatives: Floats) -> float | None:
    pairs = positives.sum() * negatives.sum()
    ahead = positives.cumsum() - positives / 2
    return min(1.0, float((negatives * ahead).sum() / pairs)) if pairs else None


def _precisions(positives: Floats, negatives: Floats) -> Floats:
    called = (positives + negatives).cumsum()
    precisions: Floats = positives.cumsum() / np.where(called, called, 1.0)
    return precisions


def _average_precision(positives: Floats, negatives: Floats) -> float | None:
    if not (due := positives.sum()):
        return None
    return min(1.0, float((positives * _precisions(positives, negatives)).sum() / due))


def _recall_at(precision: float, positives: Floats, negatives: Floats) -> float | None:
    if not positives.any():
        return None
    found = positives.cumsum()
    enough = _precisions(positives, negatives) >= precision - 1e-12
    return float(found[enough].max(initial=0.0) / found[-1])


def confidences(golds: Sequence[Any], outputs: Sequence[Any]) -> tuple[Floats, Floats, Any]:
    """Whether what each case's probability is for came true, that probability, and its bin.

    With two classes it is the positive one's, and with more the likeliest one's. A case with no
    output is sure and wrong in a bin of its own, where no other case can cancel it.
    """
    pairs = (_confidence(gold, output) for gold, output in zip(golds, outputs, strict=True))
    happened, said = np.array(list(pairs), float).T
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], said)
    return happened, said, np.where([output is None for output in outputs], BINS, bins)


def _confidence(gold: int, output: float | list[float] | None) -> tuple[float, float]:
    if isinstance(output, list):
        return output.index(max(output)) == gold, max(output)
    return (0, 1.0) if output is None else (gold, output)


def _ece(golds: Sequence[Any], outputs: Sequence[Any]) -> Weighted:
    happened, said, bins = confidences(golds, outputs)
    gaps = said - happened
    return lambda weights: float(np.abs(np.bincount(bins, weights * gaps)).sum() / weights.sum())
