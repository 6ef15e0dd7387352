"""Settings under which a suite is handed its own gold, and so cannot fail."""

from pathlib import Path

from floorline.model.findings import Finding
from floorline.model.suites import Columns, Suite
from floorline.model.targets import OutputsSpec
from floorline.project.readers.table import folded


def gold_leaks(suite: Suite, root: Path) -> list[Finding]:
    problem = _leak(suite, root)
    if problem is None:
        return []
    return [
        Finding.warning(
            "gold-leak",
            f"{suite.name}: {problem}, so its score says nothing about the system",
            "Correct `fields`, or the path of the outputs.",
            suite=suite.name,
        )
    ]


def _leak(suite: Suite, root: Path) -> str | None:
    fields, target, cases = suite.fields, suite.target, root / suite.cases
    gold = _names(fields.expected or "expected")
    if target.runs and gold <= _names(fields.input or "input"):
        return "the target is given the gold as its input"
    if not isinstance(target, OutputsSpec):
        return None
    if target.outputs and (root / target.outputs).resolve() != cases.resolve():
        return None
    is_bare = target.outputs and not fields.output and cases.suffix.lower() == ".txt"
    is_same = is_bare or gold == _names(fields.output or "output")
    return "the gold is graded against itself" if is_same else None


def _names(columns: Columns) -> set[str]:
    return set(map(folded, [columns] if isinstance(columns, str) else columns))
