"""The metrics that a suite adds to its grader's, and those that it says are better when lower."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from floorline.errors import DataError, UsageError
from floorline.graders.base import Grader
from floorline.graders.custom import Code, Place
from floorline.graders.registry import BUILT_IN
from floorline.graders.support.values import shown
from floorline.metrics.functions import function_metric
from floorline.metrics.metric import ANY_SCALE, Metric, as_error, prefixed, spelling
from floorline.model.findings import Finding
from floorline.model.suites import Suite

_ERRORS = re.compile(
    r"(?i)(?<![a-z])(loss|error|mae|mse|rmse|mape|wer|cer|ppl|perplexity|brier|ece|bits_per_byte)$"
)


def metric_of(name: str, suite: Suite, grader: Grader, place: Place) -> Metric | None:
    """Raises UsageError for a key that cannot apply, and DataError if a function is not there."""
    metric, is_lower = grader.metric(name), name in suite.lower_is_better
    if name in suite.custom_metrics:
        if metric is not None:
            raise UsageError(
                "bad-metric",
                f'{suite.name}: custom_metrics has "{name}", which its grader measures already',
                remedy="Give it another name." if grader.has_cases else "Write it to the file.",
            )
        code = Code(suite.custom_metrics[name], place, f'the metric "{name}"')
        return function_metric(name, partial(_called, name, code), lower=is_lower)
    if metric is None or not is_lower or metric.lower_is_better:
        return metric
    is_built_in = all(each.name in BUILT_IN for each in grader.each().values())
    base, _, _, part = spelling(metric.bare.name)
    is_own_score = base == "score" and (
        part or any(g.name == "value" for g in grader.each().values())
    )
    if is_built_in and not metric.per_run and not is_own_score:
        raise UsageError(
            "bad-metric",
            f"{suite.name}: lower_is_better has {name}, which is better when higher",
            remedy="It is for custom_metrics, score[PART], and what `value`, `scores` or your own "
            "grader gives. To cap another metric, declare a ceiling in floors.toml.",
        )
    lowered = as_error(metric.bare, ANY_SCALE)
    return prefixed(lowered, metric.part_of[0], name) if metric.part_of else lowered


def _called(name: str, code: Code, expected: list[Any], outputs: list[Any]) -> float | None:
    """None or NaN is undefined. So is a ValueError, which scikit-learn raises for one class."""
    try:
        value = code(expected, outputs)
    except DataError as error:
        if len(set(map(repr, expected))) > 1 or "raised ValueError" not in str(error):
            raise
        return None
    if value is not None and not isinstance(value, int | float):
        raise DataError(
            "grader-failed",
            f'the metric "{name}" gave {shown(value)}, which is not a number',
            remedy="Return one number, or None where it is undefined.",
        )
    return None if value is None or math.isnan(value) else float(value)


def doubtful_directions(suite: Suite, metrics: Mapping[str, Metric]) -> list[Finding]:
    """A floor on a loss passes every regression."""
    return [
        Finding.warning(
            "direction-doubtful",
            f"{suite.name}: {name} sounds like an error, but is taken as better when higher",
            f'If lower is better, add to the suite: lower_is_better = ["{name}"]',
            suite=suite.name,
            metric=name,
        )
        for name, metric in metrics.items()
        if (metric.per_run or name in suite.custom_metrics)
        and not metric.lower_is_better
        and _ERRORS.search(name)
    ]
