"""The data of a plot in a suite's report."""

from typing import Literal

from msgspec import Struct


class Series(Struct):
    """Points as (x, y). In a reliability plot, `cases` says how many are behind each."""

    name: str
    points: list[tuple[float, float]]
    cases: list[int] = []


class Plot(Struct, omit_defaults=True):
    """`roc` has the true against the false positive rate, `reliability` how often an event
    happened against its predicted probability, and `predicted` the output against the gold.

    `left_out` counts the points or the classes that are not drawn.
    """

    kind: Literal["roc", "reliability", "predicted"]
    title: str
    series: list[Series]
    left_out: int = 0
