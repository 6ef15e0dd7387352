"""What a rule can say besides findings: a request for more runs, or a revision."""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

from floorline.gates.evidence import Evidence
from floorline.gates.graded import Sample
from floorline.model.findings import Finding

T = TypeVar("T")
Side = Literal["change", "base"]


@dataclass(frozen=True)
class Ask:
    """One more run, never from the cache: of the cases with these ids, or with None of all."""

    cases: Collection[str] | None = None
    side: Side = "change"


@dataclass(frozen=True)
class Revised:
    """These findings take the place of all that the earlier rules found."""

    findings: Sequence[Finding]


Inquiry: TypeAlias = Generator[Ask, Sample, T]
"""A test in several steps. It yields what it asks for, and is sent that one run, graded."""
Ruling = Revised | list[Finding]
Rule = Callable[[Evidence, Sequence[Finding]], Ask | Ruling | Inquiry[Ruling]]
"""Given the evidence, and what the rules before it found."""


def both_sides(cases: Collection[str], number: int) -> Inquiry[tuple[Sample, Sample]]:
    """A run of the base and one of the change.

    The side that went last goes first the next time, which evens out a drift over time and halves
    the `setup`s that changing sides takes.
    """
    if number % 2:
        old = yield Ask(cases, "base")
        return old, (yield Ask(cases))
    new = yield Ask(cases)
    return (yield Ask(cases, "base")), new
