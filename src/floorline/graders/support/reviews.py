"""What `verdict` and `skill_gate` share: gold filed under a name, and keywords."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, Self

from floorline.errors import listed, suggest
from floorline.graders.support.gold import (
    BadGold,
    absent_from,
    filler,
    found_in,
    gold_object,
    keyed,
    needles,
    refuse_clash,
)
from floorline.graders.support.values import is_blank, key_of, member, object_in, shown

KEYWORDS = ("mustMention", "mustNotMention")
HOLDERS = ("agents", "skills")
_ROSTERS = ("applicableAgents", "applicableSkills")


def columns(keys: Iterable[str]) -> tuple[str, ...]:
    """The keys in both spellings, and the keys that they may be filed under."""
    snake = ("".join(f"_{c.lower()}" if c.isupper() else c for c in key) for key in keys)
    return tuple(dict.fromkeys((*keys, *snake, *HOLDERS)))


def named_gold(
    expected: object, keys: Collection[str], name: str | None, option: str
) -> tuple[str | None, dict[str, Any]]:
    """The name whose gold applies, and that gold laid over what the case says for every name."""
    whole = gold_object(expected)
    if _is_by_name(whole, keys):
        whole = {HOLDERS[0]: whole}
    gold = keyed(whole, (*keys, *HOLDERS, *_ROSTERS))
    common = {key: value for key, value in gold.items() if key in keys}
    holders = sorted(HOLDERS, key=lambda holder: not holder.startswith(option))
    holder = next((holder for holder in holders if holder in gold), None)
    if holder is None:
        return name, common
    named = gold_object(gold[holder], holder)
    if name is None and len(named) != 1:
        raise BadGold(
            f"{holder} has {len(named)} names ({listed(named)});"
            f" the grader's option `{option}` must pick one"
        )
    name = next(iter(named)) if name is None else name
    if member(named, name) is None:
        raise BadGold(f"the case has no gold for {shown(name)}. {suggest(name, named)}")
    return name, common | keyed(member(named, name), keys, f"{holder}.{name}")


def _is_by_name(gold: Mapping[str, Any], keys: Collection[str]) -> bool:
    """True of what stands under `agents`, when `fields` points straight at that."""
    own = set(map(key_of, (*keys, *HOLDERS)))
    nested = (isinstance(v, dict) and not own.isdisjoint(map(key_of, v)) for v in gold.values())
    return bool(gold) and own.isdisjoint(map(key_of, gold)) and all(nested)


def named_output(output: object, keys: Collection[str], name: str | None) -> dict[str, Any] | None:
    """The object that contains any of `keys`: the output, or what it files under `name`."""
    whole = object_in(output, (*keys, *HOLDERS)) or {}
    holders = [whole, *(member(whole, holder) for holder in HOLDERS)]
    filed = [member(holder, name) for holder in holders if name and isinstance(holder, dict)]
    for found in (whole, *filed):
        if isinstance(found, dict) and not all(is_blank(member(found, key)) for key in keys):
            return found
    return None


class Keywords(NamedTuple):
    needed: list[str]
    forbidden: list[str]

    @classmethod
    def of(cls, gold: Mapping[str, Any]) -> Self:
        needed, forbidden = (needles(gold.get(key), key) for key in KEYWORDS)
        refuse_clash(needed, forbidden)
        return cls(needed, forbidden)

    def faults(self, texts: list[str]) -> list[str]:
        return [
            *(f"never mentions {shown(word)}" for word in absent_from(texts, self.needed)),
            *(f"mentions {shown(word)}" for word in found_in(texts, self.forbidden)),
        ]

    def neutral(self) -> str:
        return filler(self.needed + self.forbidden)

    def right(self) -> str:
        return " ; ".join(self.needed) or self.neutral()

    def wrong(self) -> list[str]:
        silent = [self.neutral()] if self.needed else []
        return silent + [f"{self.right()} ; {word}" for word in self.forbidden[:1]]
