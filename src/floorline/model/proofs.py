"""What `prove` showed of one suite."""

from typing import Literal

from msgspec import Struct

Side = Literal["floor", "ceiling"]


class Probe(Struct):
    """One attempt to fool or to trip the gate, and whether the gate did the right thing.

    `holds` is None where the attempt does not apply, or showed nothing either way.
    """

    name: str
    holds: bool | None
    outcome: str


class Breach(Struct):
    """The attempt to get past one floor or ceiling. `worst` is the furthest value reached.

    Of the slice's `cases`, `can_break` may go wrong in an otherwise perfect run before the limit
    trips, and `can_break_now` beyond those that the baseline gets wrong.
    """

    slice: str
    metric: str
    side: Side
    limit: float
    worst: float | None
    trips: bool
    cases: int
    can_break: int | None = None
    can_break_now: int | None = None


class Proof(Struct):
    probes: list[Probe]
    limits: list[Breach] = []
