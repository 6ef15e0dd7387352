"""Rerunning the cases that used to pass, until each passes or is confirmed to be broken."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from floorline.gates.asks import Ask, Inquiry, both_sides
from floorline.gates.graded import Sample
from floorline.metrics.metric import amount
from floorline.model.floors import TOLERANCE
from floorline.model.grades import Tally
from floorline.stats.sequential import Duel

SHARE = 0.2
"""The part of `false_alarm` that goes to single cases."""

_FOR_ALL = 3
"""Every suspect gets this many rounds. After them, only a few are run at a time."""
_MOST_UNSCORED = 3


@dataclass
class Suspects:
    """`broken` has each confirmed case, with the evidence in words.

    `alike` were still failing when those decided the verdict. `unsettled` could not be confirmed
    either way.
    """

    broken: dict[str, str] = field(default_factory=dict)
    alike: list[str] = field(default_factory=list)
    unsettled: list[str] = field(default_factory=list)


def passed(tally: Tally | None) -> bool | None:
    """In all of its trials. None if it has no score."""
    return None if tally is None else amount(tally, "passed") > 1 - TOLERANCE


def streaks(failures: Mapping[str, int], needed: int, width: int) -> Inquiry[Suspects]:
    """`failures` has each suspect's failures so far. One pass clears it."""
    found, left, gaps, number = Suspects(), dict(failures), Counter[str](), 0
    while left and max(left.values()) < needed:
        for id, result in _results((yield Ask(_next(list(left), number, width)))).items():
            if result is None:
                gaps[id] += 1
            else:
                left[id] += 1
            if result or gaps[id] >= _MOST_UNSCORED:
                del left[id]
        number += 1
    found.broken = {id: f"failed {n} times in a row" for id, n in left.items() if n >= needed}
    return _closed(found, list(left), gaps)


def duels(suspects: Sequence[str], chance: float, width: int) -> Inquiry[Suspects]:
    """`chance` is each suspect's own. Only fresh pairs count, since the first run picked them."""
    found, left, gaps, number = Suspects(), {id: Duel() for id in suspects}, Counter[str](), 0
    while left and not found.broken:
        leading = sorted(left, key=lambda id: -left[id].evidence)
        old, new = map(_results, (yield from both_sides(_next(leading, number, width), number)))
        for id, result in new.items():
            duel = left[id]
            if result is None or old[id] is None:
                gaps[id] += 1
            else:
                duel.add(old_passed=bool(old[id]), new_passed=result)
            if duel.evidence * chance >= 1:
                found.broken[id] = (
                    f"passed only at the base in {duel.wins} of {duel.pairs} pairs of runs"
                )
            elif duel.is_hopeless or gaps[id] >= _MOST_UNSCORED:
                del left[id]
        number += 1
    return _closed(found, [id for id, duel in left.items() if duel.wins == duel.pairs], gaps)


def _next(suspects: Sequence[str], number: int, width: int) -> set[str]:
    return set(suspects if number < _FOR_ALL and width > 1 else suspects[:width])


def _results(answer: Sample) -> dict[str, bool | None]:
    return dict(zip(answer.ids, map(passed, answer.runs[0]), strict=True))


def _closed(found: Suspects, failing: Sequence[str], gaps: Mapping[str, int]) -> Suspects:
    found.alike = [id for id in failing if id not in found.broken]
    found.unsettled = [id for id, times in gaps.items() if times >= _MOST_UNSCORED]
    return found
