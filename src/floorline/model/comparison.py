"""The result of a paired comparison."""

from typing import Any, Literal

from msgspec import Struct

SIGNIFICANT = 0.05


class Delta(Struct):
    """`delta` is `b - a` over `n` cases; `low` and `high` bound its 95% interval.

    `p` is two-sided and stands alone; `p_adjusted` allows for the other slices and metrics that
    were tested, and decides. `up` and `down` count the cases whose own value rose and fell;
    `changed` also those that went from one wrong answer to another that the metric tells apart.
    `gained` and `lost` are `up` and `down` the right way round. Where the difference is within
    chance, `could_miss` is the largest drop that the interval leaves possible.
    """

    a: float | None
    b: float | None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    test: Literal["mcnemar", "bootstrap", "runs"] | None = None
    n: int = 0
    up: int = 0
    down: int = 0
    changed: int = 0
    lower_is_better: bool = False
    could_miss: float | None = None

    @property
    def gained(self) -> int:
        return self.down if self.lower_is_better else self.up

    @property
    def lost(self) -> int:
        return self.up if self.lower_is_better else self.down

    @property
    def outcome(self) -> Literal["better", "worse"] | None:
        """What B is, when the difference is beyond chance."""
        if self.p_adjusted is None or self.p_adjusted >= SIGNIFICANT or not self.delta:
            return None
        return "better" if (self.delta < 0) == self.lower_is_better else "worse"


class ChangedCase(Struct):
    """A case that B fixed or broke, with each side's output."""

    id: str
    change: Literal["fixed", "broken"]
    expected: Any
    a: Any
    b: Any


class Contender(Struct):
    """One side: its overall metrics, what a call used, and after A how it differs from A."""

    side: str
    label: str
    runs: int
    metrics: dict[str, float | None]
    cost: float | None = None
    tokens: float | None = None
    latency_p95: float | None = None
    deltas: dict[str, dict[str, Delta]] = {}
    fixed: list[str] = []
    broken: list[str] = []


class Comparison(Struct):
    """The first two sides, the ids of the cases that B fixed and broke, and a few in full.

    `sides` has every side, where there is more to show: a third side, several runs, or a cost.
    """

    a: str
    b: str
    fixed: list[str]
    broken: list[str]
    examples: list[ChangedCase] = []
    sides: list[Contender] = []
