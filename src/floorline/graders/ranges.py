"""An inclusive range of counts, as gold writes one."""

import math
import re
from typing import NamedTuple, Self

from floorline.errors import counted
from floorline.graders.asserting import BadGold, keyed
from floorline.graders.values import as_text, fold, shown, structured

_COUNT = re.compile(r"(\d{1,9})(?:\.0)?")
_RANGE = re.compile(r"(\d+) ?(?:\+|(?:-|\.\.|to) ?(\d+))")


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
