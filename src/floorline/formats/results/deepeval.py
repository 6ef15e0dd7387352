"""DeepEval's test runs. A case whose target raised is absent from them without trace."""

from typing import Any

from floorline.formats import paths
from floorline.formats.results.rows import Result, items, mean_score, members, table_of
from floorline.formats.table import Request, Table
from floorline.model.findings import Finding

_LISTS = ("testCases", "conversationalTestCases")


def read(document: Any, request: Request) -> Table | None:
    run = members(document, "testRunData") or members(document)
    if "testCases" not in run or run.keys().isdisjoint({_LISTS[1], "metricsScores", "testPassed"}):
        return None
    results = [_result(case) for name in _LISTS for case in items(run, name)]
    table = table_of("DeepEval", request.file, results, id_columns=["metadata.id"])
    if request.side == "cases":
        table.findings.append(
            Finding.note(
                "cases-may-be-missing",
                f"{request.file}: DeepEval leaves out a case whose target raised",
                "Give the list of cases as the cases, and this file as the outputs.",
                file=request.file,
            )
        )
    return table


def _result(case: Any) -> Result:
    """Some metrics are better when lower, so the score is the share of metrics that passed."""
    metrics = items(case, "metricsData")
    broken = [
        f"{paths.get(m, 'name')}: {paths.get(m, 'error')}" for m in metrics if paths.get(m, "error")
    ]
    failed = [metric for metric in metrics if paths.get(metric, "success") is not True]
    return Result(
        id=paths.get(case, "name"),
        input=paths.get(case, "input"),
        expected=paths.get(case, "expectedOutput"),
        answer=paths.get(case, "actualOutput"),
        score=mean_score([paths.get(metric, "success") is True for metric in metrics]),
        passed=paths.get(case, "success") is True,
        reason=paths.get(failed[0], "reason") if failed else None,
        parts={
            str(paths.get(m, "name")): paths.get(m, "score")
            for m in metrics
            if paths.get(m, "score") is not None
        },
        error=broken[0] if broken else None,
        latency=paths.get(case, "completionTime") or paths.get(case, "runDuration"),
        cost=paths.get(case, "tokenCost"),
        metadata={
            "tags": paths.get(case, "tags"),
            **members(case, "additionalMetadata"),
            **members(case, "metadata"),
        },
    )
