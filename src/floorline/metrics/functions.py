"""A user's `function(expected, outputs)` as a metric of the whole set."""

import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from floorline.metrics.metric import (
    ANY_SCALE,
    Floats,
    Metric,
    Weighted,
    WholeSet,
    needing_answers,
    of_whole_set,
)

KIND = "own"
_MOST_ROUNDS = 60

Function = Callable[[list[Any], list[Any]], float | None]


def function_metric(name: str, function: Function, *, lower: bool) -> Metric:
    whole_set = WholeSet(KIND, partial(_on_lists, function))
    return needing_answers(of_whole_set(name, whole_set, ANY_SCALE, lower=lower))


def _on_lists(function: Function, golds: Sequence[Any], outputs: Sequence[Any]) -> Weighted:
    """The pairs go in a scrambled order: sorted ones would break a function's ties by the gold.

    Trials give a pair a part of a case's weight. The pairs are then dealt into as many rounds,
    each as long as the list of cases, and the value is the mean over the rounds.
    """
    import numpy as np

    pairs = [msgspec.json.encode(pair) for pair in zip(golds, outputs, strict=True)]
    order = np.argsort([zlib.crc32(pair) for pair in pairs], kind="stable")

    def of(places: list[int]) -> float | None:
        """On copies, as the function may sort or edit what it is given."""
        copies = msgspec.json.decode(b"[%b]" % b",".join(map(pairs.__getitem__, places)))
        return function([pair[0] for pair in copies], [pair[1] for pair in copies])

    def value(weights: Floats) -> float | None:
        whole = (
            k for k in range(1, _MOST_ROUNDS) if np.allclose(weights * k, np.rint(weights * k))
        )
        rounds = next(whole, _MOST_ROUNDS)
        ends = np.rint(weights[order].cumsum() * rounds).astype(int)
        places = np.repeat(order, np.diff(ends, prepend=0))
        values = [of(places[start::rounds].tolist()) for start in range(rounds)]
        known = [each for each in values if each is not None]
        return math.fsum(known) / rounds if len(known) == rounds else None

    return value
