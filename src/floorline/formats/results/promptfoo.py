"""promptfoo's results, as JSON, JSON Lines or CSV, in today's form and the older ones."""

import re
from collections import defaultdict
from typing import Any

from floorline.formats import paths
from floorline.formats.cells import cell_number, cell_text, input_key
from floorline.formats.results.rows import (
    Result,
    check_totals,
    items,
    members,
    number_repeats,
    table_of,
)
from floorline.formats.table import Lines, Request, Row, Table, no_line
from floorline.formats.transcripts.steps import mapping, parsed

GRADER_FAILED = re.compile(
    r"(?:Custom function threw error|(?:Python|Ruby) code execution failed|Webhook error"
    r"|(?:\w+ )?API (?:call )?error|Could not extract JSON from|Error parsing output"
    r"|Could not perform remote grading|Embedding not found|Invalid (?:similarity|select-best)"
    r"|[\w-]+ produced malformed response)\b.*"
)
"""How the reason starts when an assertion broke. Only newer JSON also has a flag for that."""
_ERRORED = 2
_CSV_COLUMNS = ["Status", "Score", "Named Scores", "Grader Reason"]
_OLD_CELL = re.compile(r"\[(PASS|FAIL|ERROR)\] \(([^,)\n]*)(?:, ([^\n]*))?\)(?:\n|$)")
_OLD_REASON = re.compile(r"^ *(?:Pass|Fail) Reason: ", re.MULTILINE)


def read(document: Any, request: Request) -> Table | None:
    summary = members(document, "results") or members(document)
    rows = items(summary, "results")
    is_old = {"table", "stats"} <= summary.keys()
    if not rows or not (_is_result(rows[0]) or (is_old and "success" in mapping(rows[0]))):
        return None
    results = list(map(_result, _with_tests(rows, summary) if is_old else rows))
    table = _table(request.file, results)
    stats = members(summary, "stats")
    counts = [cell_number(stats.get(key)) for key in ("successes", "failures", "errors")]
    totals = {
        "passed": (counts[0], sum(result.passed is True for result in results)),
        "results": (None if None in counts[:2] else sum(filter(None, counts)), len(results)),
    }
    check_totals(table, totals)
    return table


def _with_tests(rows: list[Any], summary: dict[str, Any]) -> list[Any]:
    """In version 2 a test's description is in the table, where only its variables lead to it."""
    tests: dict[str, list[Any]] = defaultdict(list)
    for line in items(summary, "table", "body"):
        test = {"description": paths.get(line, "description")} | members(line, "test")
        if test not in (alike := tests[input_key(members(test, "vars"))]):
            alike.append(test)
    found = (tests.get(input_key(members(row, "vars")), []) for row in rows)
    return [
        {"testCase": alike[0] if len(alike) == 1 else None} | mapping(row)
        for row, alike in zip(rows, found, strict=True)
    ]


def read_rows(table: Table, request: Request) -> Table | None:
    if _is_result(table.rows[0]):
        return _table(table.file, list(map(_result, table.rows)), table.line)
    header = list(table.header)
    if all(name in header for name in _CSV_COLUMNS):
        names = [name.removesuffix(f" ({number})") for number, name in enumerate(header, 1)]
        starts = [i - 1 for i in range(1, len(names)) if names[i : i + 2] == _CSV_COLUMNS[:2]]
        ends = [*starts[1:], len(header)]
        groups = [
            dict(zip(names[a:b], header[a:b], strict=True))
            for a, b in zip(starts, ends, strict=False)
        ]
        read_group = _csv_result
    else:
        starts = [
            i
            for i, name in enumerate(header)
            if _OLD_CELL.match(table.rows[0][name] or "") and not request.hits([name])
        ]
        groups, read_group = [{header[i]: header[i]} for i in starts], _old_csv_result
    if not starts:
        return None
    results = [
        _described(read_group(row, group), row, header[: starts[0]], next(iter(group)))
        for row in table.rows
        for group in groups
    ]
    return _table(table.file, results, lambda index: table.line(index // len(starts)))


def _is_result(row: Any) -> bool:
    return isinstance(row, dict) and "success" in row and {"testCase", "promptIdx"} <= row.keys()


def _grader_failure(grading: Any) -> str | None:
    """Why an assertion broke, if one did, however deep in sets of assertions it lies."""
    reason = cell_text(paths.get(grading, "reason"))
    flagged = any(
        members(grading, "metadata").get(key) for key in ("graderError", "assertionError")
    )
    if flagged or (paths.get(grading, "pass") is not True and GRADER_FAILED.match(reason)):
        return f"an assertion broke: {reason}"
    return next(filter(None, map(_grader_failure, items(grading, "componentResults"))), None)


def _result(row: Any) -> Result:
    """`error` is set on plain failures too: only `failureReason` tells them apart."""
    reason = cell_number(paths.get(row, "failureReason"))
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
        error=(paths.get(row, "error") or "")
        if errored
        else _grader_failure(paths.get(row, "gradingResult")),
        latency=None if milliseconds is None else milliseconds / 1000,
        cost=paths.get(row, "cost"),
        tokens=paths.get(row, "response", "tokenUsage", "total")
        or paths.get(row, "tokenUsage", "total"),
        metadata={
            **variables,
            **members(row, "testCase", "metadata"),
            "vars": variables,
            "provider": paths.get(row, "provider", "label") or paths.get(row, "provider", "id"),
            "prompt": paths.get(row, "prompt", "label") or paths.get(row, "prompt", "display"),
        },
    )


def _csv_result(row: Row, group: dict[str, str]) -> Result:
    """Each provider and prompt has a group of columns: its answer, then its status and scores."""
    cells = {name: row[column] for name, column in group.items()}
    named = {
        name.removeprefix("Metric: "): cell
        for name, cell in cells.items()
        if name.startswith("Metric: ") and cell is not None
    }
    parts = mapping(parsed(cells.get("Named Scores"))) | named
    answer = next(iter(cells.values()))
    return _judged(cells["Status"], cells["Score"], parts, answer, cells.get("Grader Reason"))


def _old_csv_result(row: Row, group: dict[str, str]) -> Result:
    """One cell contains `[PASS] (1.00, NAME: 0.50)`, the answer and the reason."""
    cell = row[next(iter(group))] or ""
    if not (head := _OLD_CELL.match(cell)):
        return Result(id=None, answer=cell or None)
    answer, *reasons = _OLD_REASON.split(cell[head.end() :])
    parts = dict(re.findall(r"(.+?): (\S+?)(?:, |$)", head[3] or ""))
    # A provider's error was written as a failure, but with no reason.
    status = "ERROR" if head[1] == "FAIL" and not reasons else head[1]
    return _judged(status, head[2], parts, answer.strip(), reasons[-1] if reasons else None)


def _judged(status: Any, score: Any, parts: dict[str, Any], answer: Any, reason: Any) -> Result:
    status = cell_text(status).upper()
    error = (reason or answer or "promptfoo reports an error") if status == "ERROR" else None
    return Result(
        id=None,
        answer=answer,
        score=score if status in ("PASS", "FAIL") else None,
        passed=status == "PASS",
        reason=reason,
        parts=parts,
        error=error or _grader_failure({"pass": status == "PASS", "reason": reason}),
    )


def _described(result: Result, row: Row, columns: list[str], heading: str) -> Result:
    """The heading is `[provider] prompt`, or in the oldest files that prompt as JSON."""
    variables = {name: row[name] for name in columns if name != "Description"}
    provider, _, prompt = heading.removeprefix("[").partition("] ")
    if oldest := mapping(parsed(heading)):
        provider, prompt = (cell_text(oldest.get(key)) for key in ("provider", "display"))
    result.id, result.input = row.get("Description"), _input(variables)
    result.metadata = {**variables, "vars": variables, "provider": provider, "prompt": prompt}
    return result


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
