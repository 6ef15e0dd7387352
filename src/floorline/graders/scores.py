"""The `scores` grader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from floorline.formats.cells import cell_number
from floorline.graders.base import Grader
from floorline.graders.support.values import shown, structured
from floorline.metrics.keys import by_figure, figure_keys
from floorline.metrics.metric import ANY_SCALE, Metric, Totals
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade

_LARGEST = 1e100
_DEEPEST = 8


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
        figures = structured(record.output)
        counts: dict[str, float] = {}
        for name, number in _numbers(_results(figures)) if isinstance(figures, dict) else ():
            own, times = figure_keys(name)
            if counts.get(own, number) != number:
                return Grade.unscorable(f"two numbers are named {shown(name)}")
            counts |= {own: number, times: 1.0}
        if not counts:
            return Grade.failed(f"{shown(record.output)} is not an object with numbers in it")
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


def _results(figures: dict[str, Any]) -> dict[str, Any]:
    """Other tools' files hold settings and clocks too, which are left out."""
    tasks = figures.get("results")
    if isinstance(tasks, dict) and not figures.keys().isdisjoint(("versions", "configs", "n-shot")):
        return {task: _of_task(own) for task, own in tasks.items() if isinstance(own, dict)}
    run = figures.get("run", figures)  # MLflow's
    if isinstance(run, dict) and "info" in run and isinstance(data := run.get("data"), dict):
        logged = data.get("metrics")
        if isinstance(logged, list):
            return {m["key"]: m.get("value") for m in logged if isinstance(m, dict) and "key" in m}
        return logged if isinstance(logged, dict) else {}
    return {name: value for name, value in figures.items() if name != "step"}  # DVCLive's


def _of_task(figures: dict[str, Any]) -> dict[str, Any]:
    """lm-evaluation-harness writes `acc,none` for accuracy with no filter."""
    return {
        name.removesuffix(",none"): value
        for name, value in figures.items()
        if "_stderr" not in name and name not in ("alias", "name", "samples", "sample_len")
    }


def _numbers(
    figures: dict[str, Any], path: str = "", depth: int = 0
) -> Iterator[tuple[str, float]]:
    for name, value in figures.items():
        if isinstance(value, dict) and depth < _DEEPEST:
            yield from _numbers(value, f"{path}{name}.", depth + 1)
        elif not isinstance(value, bool):
            number = cell_number(value)
            if number is not None and abs(number) < _LARGEST:
                yield f"{path}{name}", number
