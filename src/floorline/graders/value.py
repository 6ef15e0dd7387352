"""The `value` grader."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar

from floorline.formats.cells import cell_number, cell_score, cell_text
from floorline.graders.base import Grader
from floorline.graders.support.values import shown, structured
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade
from floorline.model.settings import Weaker, setting


@dataclass(frozen=True, kw_only=True)
class Value(Grader):
    """The output is a score that something else computed. A case passes at `threshold`.

    An object gives its `score`, and may add its own `pass`, a `reason` and named `parts`.
    """

    name: ClassVar[str] = "value"
    version: ClassVar[int] = 2
    needs_gold: ClassVar[bool] = False
    by_value: ClassVar[bool] = True
    sign: ClassVar[int] = 1

    threshold: Annotated[float | None, setting("The lowest score that passes.", Weaker.LOWERED)] = (
        None
    )

    def __post_init__(self) -> None:
        if self.threshold is not None and cell_number(self.threshold) is None:
            raise ValueError("`threshold` must be a finite number")

    def grade(self, case: Case, record: Record) -> Grade:
        output = structured(record.output)
        verdict = output if isinstance(output, dict) else {"score": output}
        stated = verdict.get("pass", verdict.get("passed"))
        given = verdict.get("score", output if stated is None else stated)
        score = _score(given)
        if score is None:
            return Grade.unscorable(f"{shown(given)} is not a score{_hint(given)}")
        if self.threshold is None and stated is not None:
            ok = _score(stated) == 1
        else:
            ok = self.sign * (score - self._pass_mark) >= -1e-9
        reason = "" if ok else cell_text(verdict.get("reason")) or f"the score is {score:g}"
        return Grade.scored(score, reason, ok=ok, parts=_parts(verdict.get("parts")))

    @property
    def _pass_mark(self) -> float:
        return 1.0 if self.threshold is None else self.threshold

    def ideal(self, case: Case) -> object:
        return max(1.0, self._pass_mark)

    def corrupt(self, case: Case) -> list[object]:
        return [0.0, False] if self._pass_mark > 0 else [self._pass_mark - 1]

    def lowering(self, names: Collection[str]) -> Grader:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        return ErrorValue(**options) if "score" in names else self


@dataclass(frozen=True, kw_only=True)
class ErrorValue(Value):
    """Where the score is better when lower, a case passes up to `threshold`, or else at 0."""

    sign: ClassVar[int] = -1

    threshold: Annotated[float | None, setting("The lowest score that passes.", Weaker.RAISED)] = (
        None
    )

    @property
    def _pass_mark(self) -> float:
        return self.threshold or 0.0

    def metrics(self) -> Sequence[str]:
        return ["score"] if self.threshold is None else self.default_metrics


def _score(value: Any) -> float | None:
    """Sums of a million scores must stay finite."""
    number = cell_score(value)
    return number if number is not None and abs(number) < 1e100 else None


def _parts(parts: Any) -> dict[str, float]:
    found = {name: _score(part) for name, part in parts.items()} if isinstance(parts, dict) else {}
    return {name: part for name, part in sorted(found.items()) if part is not None}


def _hint(given: Any) -> str:
    if isinstance(given, str) and "," in given and cell_number(given.replace(",", "")) is not None:
        return ": its comma could mark decimals or thousands, so write it with a point"
    return ""
