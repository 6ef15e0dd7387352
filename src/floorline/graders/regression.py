"""The `regression` grader."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from floorline.formats.cells import cell_number
from floorline.graders.base import Grader
from floorline.graders.support.values import shown, structured
from floorline.metrics import errors, plots
from floorline.metrics.keys import UNUSABLE
from floorline.metrics.metric import Metric, Totals
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade
from floorline.model.plots import Plot

_LARGEST = 1e50
"""The statistics take squares of the squared errors."""


@dataclass(frozen=True, kw_only=True)
class Regression(Grader):
    """The output and the gold are numbers. A case passes if they are within `tolerance`.

    Its score, 1 / (1 + error), only puts the worst cases first.
    """

    name: ClassVar[str] = "regression"
    default_metrics: ClassVar[tuple[str, ...]] = errors.NAMES
    metric_names: ClassVar[tuple[str, ...]] = errors.NAMES

    tolerance: Annotated[float, Meta(ge=0, le=_LARGEST)] = 0.0

    def grade(self, case: Case, record: Record) -> Grade:
        gold, said = _number(case.expected), _number(record.output)
        if gold is None or said is None:
            return _unusable(case, f"got {shown(record.output)}, which is not a number")
        error = abs(said - gold)
        ok = (
            error <= self.tolerance
            or math.isclose(error, self.tolerance)
            or math.isclose(said, gold)
        )
        reason = "" if ok else f"got {said:g}, wanted {gold:g}: off by {error:g}"
        return Grade.scored(1 / (1 + error), reason, ok=ok, counts=errors.error_counts(gold, said))

    def missing(self, case: Case) -> Grade:
        return _unusable(case, "no output")

    def corrupt(self, case: Case) -> list[object]:
        gold = _number(case.expected) or 0.0
        return [gold + 1000 * (abs(gold) + self.tolerance + 1), "not a number"]

    def metric(self, name: str) -> Metric | None:
        return errors.error_metric(name) or super().metric(name)

    def plots(self, totals: Totals) -> list[Plot]:
        return plots.of_predictions(totals)


def _number(value: Any) -> float | None:
    """Also from a list of one, which is a row of a model with one output."""
    value = structured(value)
    number = cell_number(value[0] if isinstance(value, list) and len(value) == 1 else value)
    return number if number is not None and abs(number) <= _LARGEST else None


def _unusable(case: Case, reason: str) -> Grade:
    if _number(case.expected) is None:
        return Grade.unscorable(f"the gold {shown(case.expected)} is not a number")
    return Grade.scored(0.0, reason, counts={UNUSABLE: 1.0})
