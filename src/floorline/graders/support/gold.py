"""Graders whose gold needs reading, so that bad gold is told apart from a bad answer."""

import copy
import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from floorline.errors import DataError, counted, suggest
from floorline.graders.base import Grader
from floorline.graders.support.values import (
    as_list,
    as_text,
    fold,
    is_blank,
    key_of,
    shown,
    structured,
)
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade
from floorline.model.settings import Misfit, convert

Wanted = TypeVar("Wanted")

NOTES = frozenset(
    ("id", "description", "note", "notes", "comment", "comments", "rationale", "fixture")
)
"""Keys of a gold object that are for people, as is any key that starts with an underscore."""
SEPARATORS = ";|\n"
"""What separates the items of a list that is typed into one cell."""


_COUNT = re.compile(r"(\d{1,9})(?:\.0)?")
_RANGE = re.compile(r"(\d+) ?(?:\+|(?:-|\.\.|to) ?(\d+))")


T = TypeVar("T")


class BadGold(ValueError):
    """The gold is malformed or asserts nothing, which makes its case unscorable."""


@dataclass(frozen=True, kw_only=True)
class Asserting(Grader, Generic[Wanted]):
    """Reads what a case wants once, and hands that to each of the other methods."""

    def wanted(self, case: Case) -> Wanted:
        """Raises BadGold."""
        raise NotImplementedError

    def assess(self, wanted: Wanted, output: object) -> Grade:
        raise NotImplementedError

    def lost(self, wanted: Wanted, reason: str) -> Grade:
        """The grade of no usable output. It must count against every metric of the grader."""
        return Grade.failed(reason)

    def right(self, wanted: Wanted) -> object:
        raise NotImplementedError

    def wrong(self, wanted: Wanted) -> list[object]:
        raise NotImplementedError

    def asserted(self, case: Case) -> object:
        """The gold without what is never read, such as notes. Raises BadGold."""
        return case.expected

    def gold(self, case: Case) -> object:
        try:
            return self.asserted(case)
        except BadGold:
            return case.expected

    def grade(self, case: Case, record: Record) -> Grade:
        try:
            return self.assess(self.wanted(case), record.output)
        except BadGold as error:
            return Grade.unscorable(str(error))

    def missing(self, case: Case) -> Grade:
        try:
            return self.lost(self.wanted(case), "no output")
        except BadGold as error:
            return Grade.unscorable(str(error))

    def ideal(self, case: Case) -> object:
        try:
            return self.right(self.wanted(case))
        except BadGold:
            return ""  # whatever stands here, grading says what is wrong with the gold

    def corrupt(self, case: Case) -> list[object]:
        try:
            return self.wrong(self.wanted(case))
        except BadGold:
            return []

    def readable(self, cases: Iterable[Case]) -> Iterable[Wanted]:
        """What each case wants, without the cases whose gold is bad."""
        for case in cases:
            try:
                yield self.wanted(case)
            except BadGold:
                continue

    def knowing(self, **learnt: object) -> Self:
        """A copy that holds what `prepare` learnt, which is not an option and so not a field."""
        prepared = copy.copy(self)
        vars(prepared).update(learnt)
        return prepared


def gold_object(value: object, what: str = "the gold") -> dict[str, Any]:
    """`value` as an object, without its notes."""
    found = structured(value)
    if not isinstance(found, dict):
        raise BadGold(f"{what} is {shown(value)}, not an object")
    return {key: item for key, item in found.items() if not _is_note(str(key))}


def _is_note(key: str) -> bool:
    return key.startswith("_") or key_of(key) in NOTES


def keyed(value: object, known: Collection[str], what: str = "the gold") -> dict[str, Any]:
    """An object under the `known` spellings, without blank values. Any other key is refused."""
    spellings = {key_of(name): name for name in known}
    found: dict[str, Any] = {}
    for key, item in gold_object(value, what).items():
        name = spellings.get(key_of(key))
        if name is None:
            raise BadGold(f"{what} has the unknown key {shown(key)}. {suggest(str(key), known)}")
        if not is_blank(item) and found.setdefault(name, item) is not item:
            raise BadGold(f"{what} gives {name} twice, in two spellings")
    return found


def needles(value: object, what: str, separators: str = SEPARATORS) -> list[str]:
    """The distinct texts to look for. An empty one is refused: it would be found anywhere."""
    if isinstance(value, str) and value.lstrip().startswith(('["', "['")):
        value = structured(value)
        if isinstance(value, str):
            raise BadGold(f"{what} is {shown(value)}, a list that does not parse")
    found: dict[str, str] = {}
    for item in as_list(value, separators):
        if item is None or isinstance(item, dict | list) or not fold(as_text(item)):
            raise BadGold(f"{what} contains {shown(item)}, which is not text to search for")
        found.setdefault(fold(as_text(item)), as_text(item))
    return list(found.values())


def found_in(texts: Iterable[str], sought: Iterable[str]) -> list[str]:
    """Those of `sought` that occur in one of the texts, once both are folded."""
    haystack = "\n".join(map(fold, texts))
    return [needle for needle in sought if fold(needle) in haystack]


def absent_from(texts: Iterable[str], sought: Sequence[str]) -> list[str]:
    present = set(found_in(texts, sought))
    return [needle for needle in sought if needle not in present]


def refuse_clash(wanted: Sequence[str], forbidden: Sequence[str]) -> None:
    if clash := found_in(wanted, forbidden):
        raise BadGold(f"no output can pass: the gold both needs and forbids {shown(clash[0])}")


def either(choices: Iterable[str]) -> str:
    return " or ".join(map(shown, choices))


def filler(avoid: Iterable[str]) -> str:
    """A text that contains none of `avoid`."""
    taken = set(map(fold, avoid)) - {""}
    choices = itertools.chain(["nothing to add"], map(chr, range(0x4E00, 0x9FFF)))
    return next(text for text in choices if not any(needle in text for needle in taken))


@functools.lru_cache(maxsize=4096)
def resembled(name: str, known: tuple[str, ...]) -> str | None:
    """The known name that `name` is, or is a typo for."""
    import difflib

    spellings = {key_of(key): key for key in reversed(known)}
    nearest = difflib.get_close_matches(key_of(name), spellings, n=1, cutoff=0.85)
    return spellings[nearest[0]] if nearest else None


def refuse_unread_columns(cases: Iterable[Case], known: tuple[str, ...]) -> None:
    """A column named like a key of the gold, which is not part of the gold, would assert nothing.

    Beside a gold that has a column of its own, a one-word name may well be something else.
    """
    for case in cases:
        gold = structured(case.expected)
        read = set(map(key_of, gold)) if isinstance(gold, dict) else set()
        spread = gold is None or not read.isdisjoint(map(key_of, case.fields))
        for column, value in case.fields.items():
            meant = resembled(column, known)
            if not meant or is_blank(value) or not read.isdisjoint(map(key_of, (column, meant))):
                continue
            if "_" in meant or not meant.islower() or (spread and column != meant):
                raise DataError(
                    "gold-column-unread",
                    f"the column {shown(column)} of case {shown(case.id)} looks like the gold's"
                    f" {shown(meant)}, but is not read as gold and would assert nothing",
                    remedy=f"Spell it {shown(meant)} and put it with the rest of the gold,"
                    " or give it an unrelated name.",
                )


class Range(NamedTuple):
    """Both ends count."""

    low: int = 0
    high: float = math.inf

    @classmethod
    def of(cls, value: object, what: str, most: int) -> Self:
        """From `{min, max}`, `[1, 4]`, `1-4`, `2+` or `3`."""
        value = structured(value)
        if isinstance(value, dict):
            given = keyed(value, ("min", "max"), what)
            ends = [given.get("min"), given.get("max")]
        elif match := _RANGE.fullmatch(fold(as_text(value))):
            ends = list(match.groups())
        else:
            ends = value if isinstance(value, list) else [value, value]
        counts = [_COUNT.fullmatch(as_text(end).strip()) for end in ends if end is not None]
        if len(ends) != 2 or not all(count and int(count[1]) <= most for count in counts):
            raise BadGold(f"{what} is {shown(value)}, not a range of counts from 0 to {most:,}")
        found = cls(int(float(ends[0] or 0)), math.inf if ends[1] is None else int(float(ends[1])))
        if found.low > found.high:
            raise BadGold(f"no output can pass: {what} runs from {found.low} down to {found.high}")
        return found

    def fault(self, number: int, noun: str) -> list[str]:
        if self.low <= number <= self.high:
            return []
        upper = "or more" if self.high == math.inf else f"to {self.high}"
        wanted = self.low if self.low == self.high else f"{self.low} {upper}"
        return [f"{counted(number, noun)}, wanted {wanted}"]

    def outside(self) -> list[int]:
        return [int(n) for n in (self.low - 1, self.high + 1) if 0 <= n < math.inf]


def table_of(
    gold: object, keys: Collection[str], lists: Iterable[str], what: str = "the gold"
) -> dict[str, Any]:
    """Raises ValueError. A cell may contain JSON, and one item may stand for a key in `lists`."""
    given = {key: structured(value) for key, value in keyed(gold, keys, what).items()}
    return given | {key: as_list(given[key]) for key in lists if key in given}


def typed(table: dict[str, Any], kind: type[T]) -> T:
    """Raises ValueError."""
    try:
        return convert(table, kind, strict=False)
    except Misfit as misfit:
        raise ValueError(f"{misfit}. {misfit.remedy}") from None


def refuse_bad_gold(
    cases: Sequence[Case], read: Callable[[Case], object], keys: tuple[str, ...]
) -> None:
    """A misspelt rule would go unchecked, so it stops the suite before anything is run."""
    refuse_unread_columns(cases, keys)
    for case in cases:
        try:
            read(case)
        except ValueError as error:
            raise DataError(
                "bad-agent-gold",
                f'case "{case.id}" cannot be used: {error}',
                remedy="Correct the case's gold; the manual lists the keys that the grader takes.",
            ) from None
