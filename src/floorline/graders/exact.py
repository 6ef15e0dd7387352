"""The `exact` grader."""

from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from floorline.formats.cells import cell_text
from floorline.graders.base import Doubt, Grader
from floorline.graders.support.values import as_list, shown, structured
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

_PASSED = Grade.passed()


@dataclass(frozen=True, kw_only=True)
class Exact(Grader):
    """Right when the output equals the gold, ignoring outer white space and Unicode normal form."""

    name: ClassVar[str] = "exact"
    version: ClassVar[int] = 2
    default_metrics: ClassVar[tuple[str, ...]] = ("accuracy",)
    by_value: ClassVar[bool] = True

    def grade(self, case: Case, record: Record) -> Grade:
        gold, output = case.expected, record.output
        if gold != gold:
            return Grade.unscorable("the gold is NaN")
        if (type(gold) is str and gold == output) or _same(gold, output):
            return _PASSED
        return Grade.failed(f"got {shown(output)}, wanted {shown(gold)}")

    def doubt(self, case: Case, record: Record, grade: Grade) -> Doubt | None:
        found = None if grade.ok else one_of_several(case.expected, self.answer(case, record))
        return found or super().doubt(case, record, grade)

    def corrupt(self, case: Case) -> list[object]:
        gold = cell_text(case.expected)
        wrong = [f"not {gold}", f"{gold} and more", "", gold.swapcase()]
        return [output for output in wrong if not _same(case.expected, output)]


def one_of_several(gold: object, answer: object) -> Doubt | None:
    """The answer is an item of gold that was taken whole."""
    items = as_list(gold, ";|")
    if not any(cell_text(item).casefold() == cell_text(answer).casefold() for item in items):
        return None
    if len(items) == 1 and cell_text(items[0]) == cell_text(gold):
        return None
    return Doubt(
        "several-answers",
        f"the gold {shown(gold)} was read as one answer, so {shown(answer)} failed",
        'If any of its parts is right, use grader = "qa", with `separator` if it is not a list.',
    )


def _same(one: Any, other: Any) -> bool:
    """A table cell or a command's output is text, so "7" is the number 7 and "[1]" a list."""
    if isinstance(one, str) and isinstance(other, str):
        return cell_text(one) == cell_text(other)
    one, other = _spelt_out(one), _spelt_out(other)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _spelt_out(value: Any) -> Any:
    if not isinstance(value, str) or not isinstance(value := structured(value), str):
        return value
    try:
        return msgspec.json.decode(value.lower(), type=bool | int | float)
    except ValueError:
        return value
