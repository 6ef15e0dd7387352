"""One case as another tool recorded it, in the columns that floorline reads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from floorline.formats import paths
from floorline.formats.cells import cell_number, cell_score, input_key
from floorline.formats.table import Lines, Row, Table, no_line
from floorline.model.findings import Finding


@dataclass(kw_only=True)
class Result:
    """With neither an `error` nor a `score`, the tool did not judge the case."""

    id: Any
    input: Any = None
    expected: Any = None
    answer: Any = None
    score: Any = None
    passed: bool | None = None
    reason: Any = None
    parts: Mapping[str, Any] = field(default_factory=dict)
    error: Any = None
    trial: Any = None
    latency: Any = None
    cost: Any = None
    tokens: Any = None
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def row(self) -> Row:
        """The metadata comes first, so that it can never overwrite a verdict."""
        error = None if self.error is None else first_line(self.error) or "failed"
        return {
            **self.metadata,
            "metadata": dict(self.metadata),
            "id": self.id,
            "input": self.input,
            "expected": self.expected,
            "answer": None if error else self.answer,
            "output": None if error else self._verdict(),
            "error": error,
            "trial": self.trial,
            "latency": self.latency,
            "cost": self.cost,
            "tokens": self.tokens,
        }

    def _verdict(self) -> dict[str, Any] | None:
        """What the `value` grader reads."""
        if self.score is None:
            return None
        verdict = {
            "answer": self.answer,
            "score": self.score,
            "pass": self.passed,
            "reason": first_line(self.reason) or None,
            "parts": dict(self.parts) or None,
        }
        return {key: value for key, value in verdict.items() if value is not None}


def table_of(
    harness: str,
    file: str,
    results: Sequence[Result],
    line: Lines = no_line,
    id_columns: Sequence[str] = (),
) -> Table:
    rows = [result.row() for result in results]
    return Table(file, rows, line, harness=harness, id_columns=id_columns)


def number_repeats(results: Sequence[Result]) -> None:
    """Results with one id and input are trials, for tools that repeat without numbering."""
    seen: Counter[tuple[str, str]] = Counter()
    for result in results:
        seen[key := (str(result.id), input_key(result.input))] += 1
        result.trial = seen[key]


def check_totals(table: Table, totals: Mapping[str, tuple[Any, float]]) -> None:
    """`totals` are the file's own figure, if it has one, and ours, by what they count."""
    differences = [
        f"{what}: the file says {stated:g}, and floorline read {ours:g}"
        for what, (theirs, ours) in totals.items()
        if (stated := cell_number(theirs)) is not None and abs(stated - ours) > 1e-6
    ]
    if differences:
        table.findings.append(
            Finding.unjudged(
                "totals-differ",
                f"{table.file}: its results do not add up to {table.harness}'s own totals",
                "Write the file again, and do not edit it. If they still differ, floorline "
                "misreads this version or scorer: export the scores as rows of id and output.",
                file=table.file,
                details=differences,
            )
        )


def members(value: Any, *keys: str) -> dict[str, Any]:
    found = paths.get(value, *keys)
    return found if isinstance(found, dict) else {}


def items(value: Any, *keys: str) -> list[Any]:
    found = paths.get(value, *keys)
    return found if isinstance(found, list) else []


def first_line(text: Any) -> str:
    return "" if text is None else str(text).strip().partition("\n")[0][:500]


def mean_score(scores: Sequence[Any]) -> Any:
    """The mean, or the first score that is no number, which makes the case unscorable."""
    numbers = []
    for score in scores:
        if (number := cell_score(score)) is None:
            return "no score" if score is None else score
        numbers.append(number)
    return sum(numbers) / len(numbers) if numbers else None
