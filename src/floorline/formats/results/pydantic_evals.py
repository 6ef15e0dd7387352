"""pydantic-evals' reports, as `EvaluationReportAdapter.dump_json` writes them."""

from typing import Any

from floorline.formats import paths
from floorline.formats.results.rows import (
    Result,
    items,
    mean_score,
    members,
    number_repeats,
    table_of,
)
from floorline.formats.table import Request, Table


def read(document: Any, request: Request) -> Table | None:
    cases, failures = items(document, "cases"), items(document, "failures")
    is_report = bool(cases) and {"assertions", "task_duration"} <= members(cases[0]).keys()
    if not is_report and not (failures and "error_stacktrace" in members(failures[0])):
        return None
    results = [_result(case, None) for case in cases]
    results += [_result(case, paths.get(case, "error_message") or "") for case in failures]
    if any(paths.get(case, "source_case_name") for case in cases + failures):
        number_repeats(results)
    return table_of("pydantic-evals", request.file, results, id_columns=["metadata.id"])


def _result(case: Any, error: Any) -> Result:
    """Assertions decide the score where there are any; otherwise the numeric scores do."""
    assertions, scores, labels = (
        {name: paths.get(result, "value") for name, result in members(case, kind).items()}
        for kind in ("assertions", "scores", "labels")
    )
    for failure in items(case, "evaluator_failures"):
        error = error or f"{paths.get(failure, 'name')}: {paths.get(failure, 'error_message')}"
    failed = [name for name, holds in assertions.items() if holds is not True]
    return Result(
        id=paths.get(case, "source_case_name") or paths.get(case, "name"),
        input=paths.get(case, "inputs"),
        expected=paths.get(case, "expected_output"),
        answer=paths.get(case, "output"),
        score=mean_score(list((assertions or scores).values())),
        reason=f"failed: {', '.join(failed)}" if failed else None,
        parts=assertions | scores,
        error=error,
        latency=paths.get(case, "task_duration"),
        cost=paths.get(case, "metrics", "cost"),
        metadata=labels | members(case, "attributes") | members(case, "metadata"),
    )
