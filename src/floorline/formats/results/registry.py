"""Result files of other eval tools, recognised by their content."""

import re
from typing import Any

from floorline.formats.table import Request, Table

MARKS = re.compile(
    rb'"(evalId|promptIdx|eval|testCases|task_duration|error_stacktrace)"|Named Scores|<testsuite'
    rb'|"latencyMs"|\[(PASS|FAIL|ERROR)\] \('
)
"""A text file that one of the tools wrote has one of these near its start."""


def from_document(document: Any, request: Request) -> Table | None:
    """The results in a JSON document, or None if no known tool wrote it."""
    from floorline.formats.results import deepeval, inspect_ai, promptfoo, pydantic_evals

    tools = promptfoo, inspect_ai, deepeval, pydantic_evals
    tables = (tool.read(document, request) for tool in tools)
    return next((table for table in tables if table is not None), None)


def from_table(table: Table, request: Request) -> Table | None:
    """The results in JSON Lines or CSV, or None if no known tool wrote them."""
    if table.harness or not table.rows or not (table.header or "promptIdx" in table.rows[0]):
        return None
    from floorline.formats.results import promptfoo

    return promptfoo.read_rows(table, request)
