"""The `exact` grader."""

from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from floorline.formats.cells import cell_text
from floorline.graders.base import Grader
from floorline.graders.support.values import shown, structured
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

_PASSED = Grade.passed()


@dataclass(frozen=True, kw_only=True)
class Exact(Grader):
    """Right when the output equals the gold, outer white space and Unicode normal form aside."""

    name: ClassVar[str] = "exact"
    default_metrics: ClassVar[tuple[str, ...]] = ("accuracy",)
    by_value: ClassVar[bool] = True

    def grade(self, case: Case, record: Record) -> Grade:
        gold, output = case.expected, record.output
        if gold != gold:
            return Grade.unscorable("the gold is NaN")
        if (type(gold) is str and gold == output) or _same(gold, output):
            return _PASSED
        return Grade.failed(f"got {shown(output)}, wanted {shown(gold)}")

    def corrupt(self, case: Case) -> list[object]:
        gold = cell_text(case.expected)
        wrong = [f"not {gold}", f"{gold} and more", "", gold.swapcase()]
        return [output for output in wrong if not _same(case.expected, output)]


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
