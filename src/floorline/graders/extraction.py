"""The `extraction` grader: facts by family, compared as sets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from floorline.errors import DataError, listed, suggest
from floorline.graders.number import refuse_mixed_marks
from floorline.graders.support.dates import Order
from floorline.graders.support.facts import (
    KNOWN_FAMILIES,
    Kind,
    Reading,
    facts_in,
    value_of,
    without,
)
from floorline.graders.support.gold import SEPARATORS, Asserting, BadGold
from floorline.graders.support.numerals import Ambiguous, Mark
from floorline.graders.support.values import as_text, is_blank, key_of, object_in, shown, structured
from floorline.metrics import facts as fact_metrics
from floorline.metrics.metric import Metric, spelling
from floorline.model.cases import Case
from floorline.model.grades import Grade

_POOLED = ("precision", "recall", "f1")
_FABRICATED: dict[Kind, str] = {
    "date": "{:04}-01-01",
    "name": "Nobody {} Ltd",
    "money": "{} XXX",
    "number": "{}",
    "text": "fabricated {}",
}


class Family(NamedTuple):
    """`facts` goes from each fact's one spelling to the fact as it was given."""

    name: str
    facts: dict[str, Any]


Families = dict[str, Family]
"""By `key_of` the name."""


@dataclass(frozen=True, kw_only=True)
class Extraction(Asserting[Families]):
    """A case scores its own F1, and passes when nothing is invented and nothing missed."""

    name: ClassVar[str] = "extraction"
    default_metrics: ClassVar[tuple[str, ...]] = _POOLED
    metric_names: ClassVar[tuple[str, ...]] = fact_metrics.NAMES
    gold_columns: ClassVar[tuple[str, ...]] = tuple(KNOWN_FAMILIES)
    with_gold: ClassVar[dict[str, str] | None] = None
    """The names of the gold set's families, by key, once `prepare` has seen it."""

    families: dict[str, Kind] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    date_order: Order | None = None
    decimal: Mark | None = None
    currency: str | None = None

    def __post_init__(self) -> None:
        if self.currency is not None and not re.fullmatch("[A-Z]{3}", self.currency):
            raise ValueError('currency must be a code of three capitals, such as "EUR"')
        vars(self)["gold_columns"] = tuple(KNOWN_FAMILIES | self.families)

    @cached_property
    def _reading(self) -> Reading:
        return Reading(self.date_order, self.decimal, self.currency)

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        return {key_of(name): kind for name, kind in (KNOWN_FAMILIES | self.families).items()}

    def prepare(self, cases: Sequence[Case]) -> Self:
        names = {key_of(name): name for name in without(self.families, self.ignore)}
        filled, numbers = set(), []
        for case in cases:
            for name, kind, facts in self._given(self._with_empty_cells(case)):
                names.setdefault(key_of(name), name)
                filled |= {key_of(name)} if facts else set()
                numbers += [value_of(fact) for fact in facts if kind == "number"]
        if empty := [name for key, name in names.items() if key not in filled]:
            raise _no_gold(empty, [names[key] for key in filled])
        if self.decimal is None:
            refuse_mixed_marks([number for number in numbers if isinstance(number, str)])
        return self.knowing(with_gold=names)

    def _with_empty_cells(self, case: Case) -> dict[str, Any]:
        """The gold, and the families whose own columns are empty in this row."""
        gold = structured(case.expected)
        empty: dict[str, Any] = {
            name: []
            for name, cell in case.fields.items()
            if key_of(name) in self._kinds and is_blank(cell)
        }
        return (gold if isinstance(gold, dict) else {}) | empty

    def metrics(self) -> Sequence[str]:
        names = sorted((self.with_gold or {}).values())
        return (*_POOLED, *(f"{metric}[{name}]" for name in names for metric in _POOLED))

    def metric(self, name: str) -> Metric | None:
        base, mark, _, part = spelling(name)
        family = None if part is None else key_of(part)
        found = None if mark else fact_metrics.fact_metric(name, base, family)
        if found and part and self.with_gold is not None and family not in self.with_gold:
            raise _no_gold([part], list(self.with_gold.values()))
        return found or super().metric(name)

    def wanted(self, case: Case) -> Families:
        gold = structured(case.expected)
        if not isinstance(gold, dict):
            raise BadGold(f"the gold {shown(gold)} is not an object from a family to its facts")
        families, faults = self._read(gold)
        if faults:
            raise BadGold(f"in the gold, {faults[0]}")
        if not families:
            raise BadGold('the gold names no family; for a text with no facts write {"FAMILY": []}')
        return families

    def assess(self, wanted: Families, output: object) -> Grade:
        answer = object_in(output, wanted)
        if answer is None:
            return self.lost(wanted, "the output is not an object from a family to its facts")
        given, faults = self._read(answer)
        return _compared(wanted, given, faults)

    def lost(self, wanted: Families, reason: str) -> Grade:
        return _compared(wanted, {}, [], failure=reason)

    def right(self, wanted: Families) -> dict[str, list[Any]]:
        return {name: list(facts.values()) for name, facts in wanted.values()}

    def wrong(self, wanted: Families) -> list[object]:
        """Every fact swapped for a fabricated one; then, family by family, one fabricated fact
        among the right ones; then one fact dropped."""
        right = self.right(wanted)
        fakes = {name: self._fabricated(key, facts) for key, (name, facts) in wanted.items()}
        return [
            {name: [fake] for name, fake in fakes.items()},
            *(right | {name: [*right[name], fake]} for name, fake in fakes.items()),
            *(right | {name: facts[1:]} for name, facts in right.items() if facts),
        ]

    def _fabricated(self, key: str, facts: dict[str, Any]) -> str:
        kind = self._kinds.get(key, "text")
        fakes = map(_FABRICATED[kind].format, range(1001, 10_000))
        return next(fake for fake in fakes if self._reading.normal(kind, fake) not in facts)

    def _given(self, families: dict[str, Any]) -> Iterator[tuple[str, Kind, list[Any]]]:
        for name, facts in without(families, self.ignore).items():
            kind = self._kinds.get(key_of(name), "text")
            if not str(name).startswith("_"):
                yield name, kind, facts_in(facts, "" if kind == "text" else SEPARATORS)

    def _read(self, given: dict[str, Any]) -> tuple[Families, list[str]]:
        """The families, and what is wrong with each fact that could not be read."""
        families: Families = {}
        faults = []
        for name, kind, facts in self._given(given):
            family = families.setdefault(key_of(name), Family(name, {}))
            for fact in facts:
                try:
                    normal, fault = self._reading.normal(kind, fact), f"is no {kind} value"
                except Ambiguous as doubt:
                    normal, fault = None, str(doubt)
                if normal is None:
                    faults.append(f"{shown(value_of(fact))} of {name} {fault}")
                    normal = f"{as_text(value_of(fact))} (unread)"
                family.facts.setdefault(normal, fact)
        return families, faults


def _compared(gold: Families, given: Families, faults: list[str], failure: str = "") -> Grade:
    lost: dict[str, dict[str, list[str]]] = {"invented": {}, "missed": {}}
    outcomes = {}
    for key, family in sorted((given | gold).items()):
        wanted, found = (set(side[key].facts if key in side else ()) for side in (gold, given))
        outcomes[key] = (len(wanted & found), len(wanted), len(found))
        for how, facts in (("invented", found - wanted), ("missed", wanted - found)):
            if facts:
                lost[how][family.name] = sorted(facts)
    right = sum(outcome[0] for outcome in outcomes.values())
    both = sum(in_gold + said for _, in_gold, said in outcomes.values())
    losses = [
        f"{how} {name}: {listed(shown(fact) for fact in facts)}"
        for how, families in lost.items()
        for name, facts in families.items()
    ]
    return Grade.scored(
        0.0 if failure else 2 * right / both if both else 1.0,
        failure or "; ".join(losses[:10] + faults[:3]),
        counts=fact_metrics.fact_counts(outcomes),
        details=lost,
    )


def _no_gold(families: list[str], known: list[str]) -> DataError:
    return DataError(
        "family-without-gold",
        f"no case has a gold fact of the family {listed(families)}, so nothing measures it",
        remedy="Add cases that have such facts, or list the family in the grader's option"
        f" `ignore`. {suggest(families[0], known)}",
    )
