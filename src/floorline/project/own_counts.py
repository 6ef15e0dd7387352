"""What a suite's own metrics need in each case's tally, beyond what its grader puts there."""

from collections.abc import Callable, Mapping

import msgspec

from floorline.errors import listed
from floorline.graders.base import Grader
from floorline.graders.fielded import Fielded
from floorline.graders.support.values import at
from floorline.metrics.functions import KIND
from floorline.metrics.keys import UNUSABLE, values_key
from floorline.metrics.metric import Metric, spelling
from floorline.model.cases import Case, Record
from floorline.model.grades import Grade
from floorline.model.suites import Suite

Grading = Callable[[Case, Record], Grade]


def with_own_counts(
    grade: Grading, grader: Grader, suite: Suite, metrics: Mapping[str, Metric]
) -> Grading:
    if not grader.has_cases:
        return lambda case, record: _with_every_number(grade(case, record), metrics)
    keeps_values = not metrics.keys().isdisjoint(suite.custom_metrics)
    lowered = [metrics[name] for name in suite.lower_is_better if name in metrics]
    if not keeps_values and not lowered:
        return grade

    def graded(case: Case, record: Record) -> Grade:
        result = grade(case, record)
        if result.tally is None:
            return result
        answer = _answer(grader, case, record)
        has_answer, counts = answer is not None and answer == answer, dict(result.tally)
        if keeps_values:
            counts[values_key(KIND, case.expected, answer)] = 1.0
            counts |= {} if has_answer else {UNUSABLE: 1.0}
        for metric in lowered:
            if not has_answer or _lost_its_part(metric, answer, counts):
                counts[(metric.part_of[0] if metric.part_of else "") + UNUSABLE] = 1.0
        return msgspec.structs.replace(result, tally=tuple(counts.items()))

    return graded


def _answer(grader: Grader, case: Case, record: Record) -> object:
    """What a lone grader grades. Several graders may each grade another part, so that is all."""
    if isinstance(grader, Fielded):
        return _answer(grader.inner, case, grader.seen(case, record))
    return None if record.output is None else grader.answer(case, record)


def _lost_its_part(metric: Metric, answer: object, counts: Mapping[str, float]) -> bool:
    """A case is left out of a part that it lacks. That must not be how a bad value goes away:
    one that is given but is no number, or a case that failed whole."""
    part = spelling(metric.bare.name).part
    if part is None or metric.over in counts:
        return False
    prefix = metric.part_of[0] if metric.part_of else ""
    has_parts = any(key.startswith(f"{prefix}n:") for key in counts)
    has_failed = counts.get(f"{prefix}passed") == counts.get(f"{prefix}score") == 0
    is_given = any(isinstance(parts, dict) and part in parts for parts in at(answer, "parts"))
    return is_given or (has_failed and not has_parts)


def _with_every_number(result: Grade, metrics: Mapping[str, Metric]) -> Grade:
    if result.tally is None:
        return result
    totals = dict(result.tally)
    if lacking := [name for name, metric in metrics.items() if metric.value(totals) is None]:
        return Grade.unscorable(f"it has no finite number named {listed(lacking)}")
    return result if result.ok else Grade.unscorable(result.reason)
