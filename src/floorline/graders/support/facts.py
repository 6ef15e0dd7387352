"""The shape that `extraction` and `anchoring` read: an object from a family to its facts."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from floorline.graders.support.dates import Order, read_date
from floorline.graders.support.money import read_money
from floorline.graders.support.numerals import Mark, read_number, written
from floorline.graders.support.values import as_list, as_text, fold, is_blank, key_of, member

Kind = Literal["date", "name", "money", "number", "text"]

KNOWN_FAMILIES: dict[str, Kind] = {"dates": "date", "parties": "name", "amounts": "money"}
QUOTE_KEYS = ("quote", "source_quote", "evidence", "snippet")
SPAN_KEYS = ("span", "source_span", "offsets")
_NAME_MARKS = re.compile(r"[\s,.、]+")


@dataclass(frozen=True)
class Reading:
    """How the doubtful spellings are read."""

    date_order: Order | None = None
    decimal: Mark | None = None
    currency: str | None = None

    def normal(self, kind: Kind, fact: object) -> str | None:
        """The one spelling of a fact; None if it is not of this kind. Raises Ambiguous."""
        if kind == "money":
            money = read_money(fact, self.currency, self.decimal)
            return None if money is None else str(money)
        value = value_of(fact)
        if kind == "date":
            return read_date(value, self.date_order)
        if kind == "number":
            number = read_number(value, self.decimal or ".")
            return None if number is None else written(number)
        text = fold(as_text(_in_key_order(value)))
        if kind == "name":
            return _NAME_MARKS.sub(" ", text).strip() or None
        return text


def _in_key_order(value: object) -> object:
    return dict(sorted(value.items())) if isinstance(value, dict) else value


def value_of(fact: object) -> object:
    """A fact less its evidence."""
    if not isinstance(fact, dict):
        return fact
    if "value" in map(key_of, fact):
        return member(fact, "value")
    evidence = set(map(key_of, (*QUOTE_KEYS, *SPAN_KEYS, "start", "end", "confidence")))
    rest = {key: value for key, value in fact.items() if key_of(key) not in evidence}
    return next(iter(rest.values())) if len(rest) == 1 else rest


def facts_in(family: object, separators: str = "") -> list[Any]:
    """A family's facts. A null or a blank is no fact."""
    return [fact for fact in as_list(family, separators) if not is_blank(value_of(fact))]


def without(families: dict[str, Any], ignored: Collection[str]) -> dict[str, Any]:
    keys = set(map(key_of, ignored))
    return {name: facts for name, facts in families.items() if key_of(name) not in keys}
