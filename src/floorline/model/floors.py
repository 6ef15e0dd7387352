"""Limits on metrics, and the waivers that excuse a weaker gate."""

from typing import Literal

from msgspec import Struct

OVERALL = "overall"
TOLERANCE = 1e-9
STALE = "stale baseline: "
"""How the `what` of a Change starts when it is no weakening."""

Basis = Literal["noise", "deterministic", "declared"]


class Limit(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The floor or ceiling on one metric in one slice, as floors.toml holds it.

    A measured floor came from `runs` runs whose mean was `measured`, and is sized for the mean
    of `confirm` runs.
    """

    floor: float | None = None
    ceiling: float | None = None
    measured: float | None = None
    basis: Basis = "declared"
    runs: int | None = None
    confirm: int | None = None
    reason: str | None = None

    @property
    def is_measured(self) -> bool:
        return self.basis != "declared"


Limits = dict[tuple[str, str], Limit]
"""One suite's limits, by slice and metric."""


class Change(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A weakening of the gate or a stale baseline: exactly what a waiver can excuse."""

    suite: str
    what: str
    old: str
    new: str


class Waiver(Change, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """`base` is the commit that the change was measured against."""

    reason: str
    base: str | None = None

    @property
    def change(self) -> Change:
        return Change(suite=self.suite, what=self.what, old=self.old, new=self.new)


class Floors(Struct):
    """All of floors.toml."""

    suites: dict[str, Limits] = {}
    waivers: list[Waiver] = []

    @property
    def excused(self) -> set[Change]:
        return {waiver.change for waiver in self.waivers}
