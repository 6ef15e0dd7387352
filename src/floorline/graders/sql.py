"""The `sql` grader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from floorline.digests import digest_file
from floorline.errors import DataError, counted
from floorline.graders.support.executing import Executing
from floorline.graders.support.values import is_blank, shown
from floorline.model.cases import Case
from floorline.model.extra import Execution
from floorline.model.grades import Grade
from floorline.model.targets import Text

_HEADER = b"SQLite format 3\0"
_TOKENS = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|[()]|\border\s+by\b""",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, kw_only=True)
class Sql(Executing):
    """Right when the output's query gives the same rows as the gold's, on a SQLite `database`.

    Their order counts only if the gold has an ORDER BY of its own.
    """

    name: ClassVar[str] = "sql"
    default_metrics: ClassVar[tuple[str, ...]] = ("accuracy",)

    database: Text
    root: Path = Path()

    @cached_property
    def _content(self) -> str:
        path = self.root / self.database
        try:
            with path.open("rb") as file:
                if file.read(len(_HEADER)) == _HEADER:
                    return digest_file(path)
            problem = "is not a SQLite database"
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        remedy = "Name a SQLite file in `database`. From a dump: sqlite3 FILE < DUMP.sql"
        raise DataError("grader-failed", problem, file=self.database, remedy=remedy)

    def prepare(self, cases: Sequence[Case]) -> "Sql":
        _ = self._content
        return self

    def files(self) -> list[str]:
        return [self.database]

    def job(self, case: Case) -> dict[str, Any]:
        return {"gold": _query(case), "database": (self.root / self.database).absolute().as_uri()}

    def depends_on(self, case: Case) -> object:
        return _query(case), self._content

    def verdict(self, case: Case, done: Execution) -> Grade:
        said = done["output"]
        gold = done.get("gold", said)
        if "error" in gold:
            return Grade.unscorable(f"the gold's query failed: {gold['error']}")
        if "error" in said:
            return Grade.failed(f"the query failed: {said['error']}")
        for size in ("column", "row"):
            if (got := said[f"{size}s"]) != (wanted := gold[f"{size}s"]):
                return Grade.failed(f"got {counted(got, size)}, wanted {wanted:,}")
        if said["any_order"] != gold["any_order"]:
            return Grade.failed(f"got {counted(said['rows'], 'row')}, but not the gold's")
        if said["in_order"] != gold["in_order"] and _is_ordered(_query(case)):
            return Grade.failed("got the right rows in another order")
        return Grade.passed()

    def ideal(self, case: Case) -> object:
        return self.made_up(case, str(case.expected), {"gold": _rows("a"), "output": _rows("a")})

    def corrupt(self, case: Case) -> list[object]:
        results = {"SELECT 'other'": _rows("b"), "not a query": {"error": "syntax error"}}
        return [
            self.made_up(case, query, {"gold": _rows("a"), "output": result})
            for query, result in results.items()
        ]


def _rows(content: str) -> dict[str, Any]:
    return {"rows": 1, "columns": 1, "in_order": content, "any_order": content}


def _query(case: Case) -> str:
    if not isinstance(case.expected, str) or is_blank(case.expected):
        raise ValueError(f"{shown(case.expected)} is not a query")
    return case.expected


def _is_ordered(query: str) -> bool:
    """An ORDER BY in a subquery, a window, a string or a comment does not order the result."""
    depth = 0
    for token in _TOKENS.findall(query):
        depth += (token == "(") - (token == ")")
        if not depth and token[0] in "oO":
            return True
    return False
