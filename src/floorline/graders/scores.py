"""The `scores` grader."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from floorline.formats.totals import numbers_in
from floorline.graders.base import Grader
from floorline.graders.support.values import json_in, shown
from floorline.metrics.keys import by_figure, figure_keys
from floorline.metrics.metric import ANY_SCALE, Metric, Totals
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade


@dataclass(frozen=True, kw_only=True)
class Scores(Grader):
    """The output is all that a run measured, such as {"accuracy": 0.91, "loss": 0.2}.

    Each number is a metric. A nested one is named by its path, as `test.accuracy`.
    """

    name: ClassVar[str] = "scores"
    needs_gold: ClassVar[bool] = False
    has_cases: ClassVar[bool] = False
    default_metrics: ClassVar[tuple[str, ...]] = ()

    def grade(self, case: Case, record: Record) -> Grade:
        try:
            numbers = numbers_in(json_in(record.output))
        except ValueError as error:
            return Grade.unscorable(str(error))
        if not numbers:
            return Grade.failed(f"{shown(record.output)} is not an object with numbers in it")
        counts: dict[str, float] = {}
        for name, number in numbers.items():
            own, times = figure_keys(name)
            counts |= {own: number, times: 1.0}
        return Grade.scored(1.0, counts=counts)

    def ideal(self, case: Case) -> object:
        return {"score": 1.0}

    def corrupt(self, case: Case) -> list[object]:
        return [{}, {"score": "not a number"}]

    def metrics_in(self, totals: Totals) -> Sequence[str]:
        return by_figure(totals)

    def metric(self, name: str) -> Metric | None:
        own, times = figure_keys(name)

        def value(totals: Totals) -> float | None:
            is_whole = totals.get(times, 0.0) >= totals.get("n", 0.0) - 1e-9
            return totals.get(own, 0.0) / totals[times] if is_whole and times in totals else None

        return Metric(name, value, scale=ANY_SCALE, per_run=True)
