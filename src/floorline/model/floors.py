"""Limits on metrics, and the waivers that excuse a weaker gate."""

import datetime
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

OVERALL = "overall"
TOLERANCE = 1e-9
LONGEST_QUARANTINE = 90
"""In days."""
NONE = "none"
"""How a change writes a missing value."""

Basis = Literal["noise", "deterministic", "declared"]


class Side(NamedTuple):
    """Floors or ceilings: the sign that makes one a floor, and the words for it."""

    sign: int
    name: Literal["floor", "ceiling"]
    past: str
    tightened: str
    loosened: str
    looser: str
    missed_code: str
    tightened_code: str
    loosened_code: str
    kept_code: str

    def real(self, value: float) -> float:
        """From a value times the sign to the value itself, and back. It is never -0.0."""
        return self.sign * value + 0.0


FLOOR = Side(
    sign=1,
    name="floor",
    past="below",
    tightened="rose",
    loosened="fell",
    looser="lower",
    missed_code="below-floor",
    tightened_code="floor-raised",
    loosened_code="floor-lowered",
    kept_code="floor-not-lowered",
)
CEILING = Side(
    sign=-1,
    name="ceiling",
    past="above",
    tightened="fell",
    loosened="rose",
    looser="higher",
    missed_code="above-ceiling",
    tightened_code="ceiling-lowered",
    loosened_code="ceiling-raised",
    kept_code="ceiling-not-raised",
)
SIDES = {side.sign: side for side in (FLOOR, CEILING)}


class Limit(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The floor or ceiling on one metric in one slice, as floors.toml holds it.

    A measured limit came from `runs` runs whose mean was `measured`, and is sized for the mean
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

    def facing(self, sign: int) -> "Limit":
        """The limit on the metric times `sign`. With -1 a ceiling becomes a floor, and back.

        So the rules for measured limits are written for floors only.
        """
        if sign > 0:
            return self
        floor, ceiling, measured = (
            None if number is None else CEILING.real(number)
            for number in (self.ceiling, self.floor, self.measured)
        )
        return structs.replace(self, floor=floor, ceiling=ceiling, measured=measured)


Limits = dict[tuple[str, str], Limit]
"""One suite's limits, by slice and metric."""


WORDING = {
    "floor-removed": "floor removed on {}",
    "floor-lowered": "floor lowered on {}",
    "floor-resized": "floor resized on {}",
    "ceiling-removed": "ceiling removed on {}",
    "ceiling-raised": "ceiling raised on {}",
    "ceiling-resized": "ceiling resized on {}",
    "suite-removed": "{} removed",
    "setting-changed": "{} changed",
    "setting-widened": "{} widened",
    "corpus-removed": "corpus removed",
    "target-replaced": "target replaced by recorded outputs",
    "dependencies-narrowed": "depends_on narrowed by {}",
    "replay-allowed": "depends_on added, which allows a replay",
    "grader-changed": "grader changed",
    "grader-option-changed": "grader option {} changed",
    "grader-source-changed": "grader source {} changed",
    "grader-file-changed": "grader file {} changed",
    "documents-edited": "gold edited in {}",
    "cases-removed": "cases removed",
    "cases-excluded": "cases excluded",
    "cases-deferred": "cases deferred",
    "cases-replaced": "cases replaced, and those of the base cannot be read ({})",
    "cases-uncalibrated": "cases left out of the calibration",
    "input-edited": "input edited",
    "gold-edited": "gold edited",
    "slices-edited": "slices edited",
    "guard-removed": "{} removed from cases",
    "verdict-overruled": "verdict overruled on {}",
    "overruling-removed": "overruling label removed from {}",
    "labels-edited": "labels changed or removed",
    "base-unreadable": "the base's settings cannot be read, so nothing could be compared",
    "fall": "fall in {}",
    "rise": "rise in {}",
    "grades-changed": "the grader changed: it now gives the base's outputs a higher score",
    "worse-than-base": "{} worse than at the base",
    "case-broken": "case {} broken",
    "stale": "stale baseline: {}",
}
"""Each kind of change as waivers store it. Committed waivers match by it, so none may change."""


class Change(Struct, frozen=True, kw_only=True):
    """A weakening of the gate or a stale baseline: exactly what a waiver can excuse.

    `subject` fills in the kind's wording. `feeder` is the suite in which it was made, if that is
    one whose outputs `suite` grades. Changes with the same `edit` have one cause, and so take one
    waiver. `formerly` are `old` and `new` as 0.1.0 spelt them, which its waivers hold. The rest
    only helps a report to point at it.
    """

    kind: str
    subject: str = ""
    old: str
    new: str
    suite: str = ""
    feeder: str | None = None
    edit: str | None = None
    formerly: tuple[str, str] | None = None
    slice: str | None = None
    metric: str | None = None
    cases: Sequence[str] = ()

    @property
    def what(self) -> str:
        where = f"in {self.feeder}, which feeds it, " if self.feeder else ""
        return where + WORDING[self.kind].format(self.subject)

    @property
    def signature(self) -> str:
        return _signature(self.suite, self.what, self.old, self.new)

    @property
    def signatures(self) -> tuple[str, str]:
        return self.signature, _signature(
            self.suite, self.what, *(self.formerly or (self.old, self.new))
        )


def _signature(suite: str, what: str, old: str, new: str) -> str:
    return f"{suite}: {what} ({old} to {new})"


class Waiver(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Accepts one edit. `also` names what else that edit changed, in this suite or in others.

    `base` is the commit that the change was measured against.
    """

    suite: str
    what: str
    old: str
    new: str
    reason: str
    base: str | None = None
    also: tuple[str, ...] = ()

    @property
    def signatures(self) -> tuple[str, ...]:
        return _signature(self.suite, self.what, self.old, self.new), *self.also


def waivers_for(changes: Iterable[Change], reason: str, base: str | None) -> list[Waiver]:
    """One for each edit. The same change in several suites is one edit, unless it is to a limit."""
    edits: dict[object, dict[str, Change]] = {}
    for change in changes:
        same = change.signature if change.metric else (change.what, change.old, change.new)
        edits.setdefault(change.edit or same, {})[change.signature] = change
    return [
        Waiver(
            suite=first.suite,
            what=first.what,
            old=first.old,
            new=first.new,
            reason=reason,
            base=base,
            also=tuple(other.signature for other in others),
        )
        for first, *others in (edit.values() for edit in edits.values())
    ]


def unexcused(changes: Iterable[Change], waivers: Iterable[Waiver]) -> list[Change]:
    excused = {signature for waiver in waivers for signature in waiver.signatures}
    return [change for change in changes if excused.isdisjoint(change.signatures)]


def in_use(waivers: Iterable[Waiver], changes: Iterable[Change]) -> list[Waiver]:
    made = {signature for change in changes for signature in change.signatures}
    return [waiver for waiver in waivers if not made.isdisjoint(waiver.signatures)]


class Quarantine(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A case that stays out of the verdict up to and including the day `until`."""

    suite: str
    case: str
    reason: str
    until: datetime.date


class Floors(Struct):
    """All of floors.toml."""

    suites: dict[str, Limits] = {}
    waivers: list[Waiver] = []
    quarantines: list[Quarantine] = []
