"""The result of a paired comparison."""

from msgspec import Struct


class Delta(Struct):
    """`delta` is `b - a`; `low` and `high` bound its 95% interval."""

    a: float | None
    b: float | None
    delta: float | None
    low: float | None
    high: float | None
    p: float | None


class Comparison(Struct):
    """The names of the two sides, and the ids of the cases that B fixed and broke."""

    a: str
    b: str
    fixed: list[str]
    broken: list[str]
