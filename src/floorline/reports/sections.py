"""Results that are not suites, as titled tables of plain text that every format can render."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass

from floorline.model.report import Report

_MODULES = {"deltas": "compare", "proofs": "proofs", "repos": "fleet", "search": "search"}


@dataclass(frozen=True)
class Section:
    """A title, then a table if it has rows, then sentences. Nothing in it is escaped yet."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()
    is_diff: bool = False
    is_of_cases: bool = False
    """It is a sample of the cases that the HTML report lists in full."""


def sections(report: Report) -> list[Section]:
    """The sections for whichever of a comparison, proofs, an audit or a search the report has."""
    found: list[Section] = []
    for part, module in _MODULES.items():
        if getattr(report, part) is not None:
            found += importlib.import_module(f"floorline.reports.{module}").sections(report)
    return found
