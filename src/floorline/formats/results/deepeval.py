"""DeepEval's test runs. A case whose target raised is absent from them without trace."""

from typing import Any

from floorline.formats import paths
from floorline.formats.results.rows import (
    Result,
    check_totals,
    items,
    mean_score,
    members,
    number_repeats,
    table_of,
)
from floorline.formats.table import Request, Table
from floorline.model.findings import Finding

_LISTS = ("testCases", "conversationalTestCases")
_METRICS = ("metricsData", "metricsMetadata")
"""The second is the older name."""


def read(document: Any, request: Request) -> Table | None:
    run = members(document, "testRunData") or members(document)
    if "testCases" not in run or run.keys().isdisjoint({_LISTS[1], "metricsScores", "testPassed"}):
        return None
    results = [_result(case) for name in _LISTS for case in items(run, name)]
    number_repeats(results)
    table = table_of("DeepEval", request.file, results, id_columns=["metadata.id"])
    verdicts = [result.passed for result in results]
    check_totals(
        table,
        {
            "passed": (run.get("testPassed"), verdicts.count(True)),
            "failed": (run.get("testFailed"), verdicts.count(False)),
        },
    )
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
    """Some metrics are better when lower, so the score is the share of metrics that passed.

    A metric with no threshold, or marked flaky, decides nothing. With only those, it is their mean.
    """
    metrics = [m for key in _METRICS for m in items(case, key) if isinstance(m, dict)]
    broken = [
        f"{_name(metric)}: {metric.get('error') or 'it has neither a score nor a verdict'}"
        for metric in metrics
        if metric.get("error") or metric.get("success") is metric.get("score") is None
    ]
    deciding = [m for m in metrics if m.get("success") is not None and not m.get("flaky")]
    failed = [metric for metric in deciding if metric["success"] is not True]
    scores: list[Any] = [m["success"] is True for m in deciding]
    scores = scores or [m.get("score") for m in metrics]
    success = paths.get(case, "success")
    return Result(
        id=paths.get(case, "name"),
        input=paths.get(case, "input"),
        expected=paths.get(case, "expectedOutput"),
        answer=paths.get(case, "actualOutput"),
        score=mean_score(scores),
        passed=(not failed if deciding else None) if success is None else success is True,
        reason=failed[0].get("reason") if failed else None,
        parts={_name(m): m["score"] for m in metrics if m.get("score") is not None},
        error=broken[0] if broken else None,
        latency=paths.get(case, "completionTime") or paths.get(case, "runDuration"),
        cost=paths.get(case, "tokenCost"),
        metadata={
            "tags": paths.get(case, "tags"),
            **members(case, "additionalMetadata"),
            **members(case, "metadata"),
        },
    )


def _name(metric: dict[str, Any]) -> str:
    return str(metric.get("name") or metric.get("metric"))
