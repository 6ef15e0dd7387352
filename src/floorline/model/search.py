"""The journal of an `optimize` search."""

from msgspec import Struct


class Candidate(Struct):
    """One proposed edit and its fate. `score` is the metric on the selection cases."""

    round: int
    diff: str
    score: float | None
    kept: bool
    reason: str


class Search(Struct):
    """`start` is the original's score on the selection cases."""

    suite: str
    metric: str
    start: float | None
    candidates: list[Candidate]
