"""promptfoo's results, as JSON, JSON Lines or CSV."""

from collections import defaultdict
from typing import Any

from floorline.formats import paths
from floorline.formats.cells import cell_number, cell_text, input_key
from floorline.formats.results.rows import Result, items, members, number_repeats, table_of
from floorline.formats.table import Lines, Request, Row, Table, no_line

_ERRORED = 2
_CSV_COLUMNS = ["Status", "Score", "Named Scores", "Grader Reason"]


def read(document: Any, request: Request) -> Table | None:
    rows = items(document, "results", "results") or items(document, "results")
    return _table(request.file, list(map(_result, rows))) if rows and _is_result(rows[0]) else None


def read_rows(table: Table) -> Table | None:
    if _is_result(table.rows[0]):
        return _table(table.file, list(map(_result, table.rows)), table.line)
    header = list(table.header)
    if not all(name in header for name in _CSV_COLUMNS):
        return None
    starts = [i - 1 for i, name in enumerate(header) if i and name.partition(" (")[0] == "Status"]
    if not starts:
        return None
    results = [_csv_result(row, header, starts[0], start) for row in table.rows for start in starts]
    return _table(table.file, results, lambda index: table.line(index // len(starts)))


def _is_result(row: Any) -> bool:
    return isinstance(row, dict) and "success" in row and {"testCase", "promptIdx"} <= row.keys()


def _result(row: Any) -> Result:
    """`error` is set on plain failures too: only `failureReason` tells them apart."""
    reason = paths.get(row, "failureReason")
    ungraded = paths.get(row, "error") and paths.get(row, "gradingResult") is None
    errored = reason == _ERRORED or (reason is None and ungraded)
    variables = members(row, "testCase", "vars") or members(row, "vars")
    milliseconds = cell_number(paths.get(row, "latencyMs"))
    return Result(
        id=paths.get(row, "testCase", "description"),
        input=_input(variables),
        answer=paths.get(row, "response", "output"),
        score=paths.get(row, "score"),
        passed=paths.get(row, "success") is True,
        reason=paths.get(row, "gradingResult", "reason"),
        parts=members(row, "namedScores"),
        error=(paths.get(row, "error") or "") if errored else None,
        latency=None if milliseconds is None else milliseconds / 1000,
        cost=paths.get(row, "cost"),
        tokens=paths.get(row, "response", "tokenUsage", "total")
        or paths.get(row, "tokenUsage", "total"),
        metadata={
            **variables,
            **members(row, "testCase", "metadata"),
            "vars": variables,
            "provider": paths.get(row, "provider", "label") or paths.get(row, "provider", "id"),
            "prompt": paths.get(row, "prompt", "label"),
        },
    )


def _csv_result(row: Row, header: list[str], first: int, start: int) -> Result:
    """Each provider and prompt has a group of columns: its answer, then its status and score."""
    variables = {name: row[name] for name in header[:first] if name != "Description"}
    answer, status, score, _, reason = [*(row[n] for n in header[start : start + 5]), *[None] * 4][
        :5
    ]
    provider, _, prompt = header[start].removeprefix("[").partition("] ")
    return Result(
        id=row.get("Description"),
        input=_input(variables),
        answer=answer,
        score=score if status in ("PASS", "FAIL") else None,
        passed=status == "PASS",
        reason=reason,
        error=(reason or answer or "promptfoo reports an error") if status == "ERROR" else None,
        metadata={**variables, "vars": variables, "provider": provider, "prompt": prompt},
    )


def _input(variables: dict[str, Any]) -> Any:
    return next(iter(variables.values())) if len(variables) == 1 else variables or None


def _table(file: str, results: list[Result], line: Lines = no_line) -> Table:
    """A test is named by its description, and by whatever else it takes to tell it apart."""
    inputs: defaultdict[str, set[str]] = defaultdict(set)
    for result in results:
        inputs[cell_text(result.id)].add(input_key(result.input))
    varied = [
        name
        for name in ("provider", "prompt")
        if len({cell_text(result.metadata[name]) for result in results}) > 1
    ]
    for result in results:
        description = cell_text(result.id)
        is_enough = description and len(inputs[description]) == 1
        parts = [description, "" if is_enough else input_key(result.input)]
        parts += [input_key(result.metadata[name]) for name in varied]
        result.id = "|".join(filter(None, parts))
    number_repeats(results)
    return table_of("promptfoo", file, results, line, ["metadata.id", "vars.id"])
