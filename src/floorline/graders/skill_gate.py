"""The `skill_gate` grader, for skills that say which gates fired and at which layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from floorline.errors import listed
from floorline.graders.support.gold import (
    SEPARATORS,
    Asserting,
    BadGold,
    needles,
    refuse_unread_columns,
)
from floorline.graders.support.reviews import KEYWORDS, Keywords, columns, named_gold, named_output
from floorline.graders.support.values import as_list, as_text, fold, member, texts_in
from floorline.model.cases import Case
from floorline.model.grades import Grade

LISTS = {"gates": "expectedGates", "layers": "expectedLayers"}
KEYS = (*LISTS.values(), *KEYWORDS, "keywords")
_SEPARATORS = f"{SEPARATORS},"


class Gold(NamedTuple):
    skill: str | None
    lists: dict[str, list[str]]
    keywords: Keywords


@dataclass(frozen=True, kw_only=True)
class SkillGate(Asserting[Gold]):
    """Right when every expected gate and layer is there and the report has the right keywords."""

    name: ClassVar[str] = "skill_gate"
    default_metrics: ClassVar[tuple[str, ...]] = ("pass_rate",)
    gold_columns: ClassVar[tuple[str, ...]] = columns(KEYS)

    skill: str | None = None

    def prepare(self, cases: Sequence[Case]) -> Self:
        refuse_unread_columns(cases, KEYS)
        return self

    def asserted(self, case: Case) -> object:
        return named_gold(case.expected, KEYS, self.skill, "skill")[1]

    def wanted(self, case: Case) -> Gold:
        skill, given = named_gold(case.expected, KEYS, self.skill, "skill")
        lists = {name: needles(given.get(key), key, _SEPARATORS) for name, key in LISTS.items()}
        needed = [w for key in ("mustMention", "keywords") for w in needles(given.get(key), key)]
        gold = Gold(skill, lists, Keywords.of(given | {"mustMention": needed}))
        if not any((*lists.values(), *gold.keywords)):
            raise BadGold(f"the gold asserts nothing: give it one of {', '.join(KEYS)}")
        return gold

    def assess(self, wanted: Gold, output: object) -> Grade:
        result = named_output(output, (*LISTS, "report"), wanted.skill)
        if result is None:
            return Grade.failed("the output is not an object with gates, layers or a report")
        faults = []
        for name, expected in wanted.lists.items():
            items = as_list(member(result, name), _SEPARATORS)
            given = {fold(as_text(item)) for item in items}
            if absent := [item for item in expected if fold(item) not in given]:
                faults.append(f"missing {name}: {listed(absent)}")
        faults += wanted.keywords.faults(texts_in(member(result, "report")))
        return Grade.failed("; ".join(faults)) if faults else Grade.passed()

    def right(self, wanted: Gold) -> dict[str, Any]:
        return {**wanted.lists, "report": wanted.keywords.right()}

    def wrong(self, wanted: Gold) -> list[object]:
        faults: list[dict[str, Any]] = [
            *({name: items[1:]} for name, items in wanted.lists.items() if items),
            *({"report": text} for text in wanted.keywords.wrong()),
        ]
        return [*(self.right(wanted) | fault for fault in faults), ""]
