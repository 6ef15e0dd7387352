"""A metric, and the sums that it is computed from."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from floorline.model.grades import Tally

Totals = Mapping[str, float]
"""Tallies added up. A key that is absent counts as zero."""


@dataclass(frozen=True)
class Metric:
    """`value` gives None where the metric is undefined.

    A metric `is_mean` when it is the mean of its values on single cases. `over` is the total
    that counts the cases it speaks of. A `usage` metric (cost, tokens, latency) is better when
    lower, and is never calibrated.
    """

    name: str
    value: Callable[[Totals], float | None]
    is_mean: bool = False
    over: str = "n"
    usage: bool = False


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
    """Add tallies up, exactly enough that their order never shows."""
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
