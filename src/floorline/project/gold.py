"""Loading a gold set, and any outputs that stand beside it in the same file."""

import operator
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from floorline.errors import DataError, counted
from floorline.formats.cells import cell_text, input_key
from floorline.formats.table import Table
from floorline.graders.base import gold_answer
from floorline.model.cases import AsRead, Case, GoldSet, Run
from floorline.project import columns
from floorline.project.collector import paused
from floorline.project.columns import Layout
from floorline.project.rows import (
    beside_output,
    named_ids,
    origin_of,
    outputs_of,
    own_ids,
    records_of,
    refuse_blanks,
    side_columns,
    trials_by_key,
    with_trials,
)
from floorline.project.totals import whole_run

__all__ = ["Layout", "load_cases"]

RESERVED = ("since", "expect_fail", "never_mention", "workspace")
KeyedBy = Literal["id", "input", "line"]


@paused()
def load_cases(path: Path, layout: Layout) -> GoldSet:
    """Raises DataError for a file that cannot be read, has no case, or repeats an id."""
    if not layout.has_cases:
        return whole_run(path, layout)
    table = layout.read(path, "cases")
    if not table.rows:
        raise _no_cases(table, "has no rows", "Add cases, or name the file that has them.")
    inputs = _inputs(table, layout)
    gold = _gold(table, layout)
    if gold and layout.extract_gold:
        gold = _gold_answers(table, gold, layout.extract_gold)
    keyed_by, keys = _keys(table, layout, inputs)
    kept, dropped = _partition(table, layout)
    refuse_blanks(table, keys, kept, keyed_by)
    absent = [None] * len(keys)
    cases = list(map(Case, keys, inputs or absent, gold or absent, table.rows))
    groups = None
    if len(set(map(keys.__getitem__, kept)) if dropped else set(keys)) < len(kept):
        groups = trials_by_key(table, layout, keys, kept, keyed_by)
        cases = [_one_case(table, cases, rows) for rows in groups.values()]
    elif dropped:
        cases = [cases[index] for index in kept]
    inline = _inline(path, table, layout, keys, groups or kept)
    _spell_fields(table, layout)
    ids = keys if len(cases) == len(keys) else [case.id for case in cases]
    as_read = AsRead(cases, array("L", sorted(range(len(ids)), key=ids.__getitem__)))
    excluded = sorted({keys[index] or table.place(index) for index in dropped})
    return GoldSet(as_read.by_id(cases), excluded, keyed_by, inline, table.findings, keys, as_read)


def _no_cases(table: Table, what: str, remedy: str) -> DataError:
    return DataError(
        "no-cases", f"{what}, so the set of cases is empty", file=table.file, remedy=remedy
    )


def _inputs(table: Table, layout: Layout) -> list[Any] | None:
    inputs = columns.role_values(table, layout, "input")
    if inputs is None and layout.needs_input:
        if table.is_bare and not layout.needs_gold:
            return table.values
        raise columns.missing(table, "input", "input")
    return inputs


def _gold(table: Table, layout: Layout) -> list[Any] | None:
    gold = columns.role_values(table, layout, "expected")
    if gold is not None:
        return gold
    found = {name: columns.find(table, name) for name in layout.gold_columns}
    parts = {name: values for name, values in found.items() if values is not None}
    if parts:
        rows = columns.objects(list(parts), list(parts.values()))
        return [row and {k: v for k, v in row.items() if v is not None} for row in rows]
    if not layout.needs_gold:
        return None
    if table.values is None or columns.has_role(table, layout, "input"):
        raise columns.missing(table, "expected", "expected")
    return table.values


def _gold_answers(table: Table, gold: list[Any], pattern: str) -> list[Any]:
    remedy = "Correct the grader's option `extract_gold`, or remove it."
    try:
        answers = [gold_answer(pattern, value) for value in gold]
    except TimeoutError as error:
        raise DataError("bad-grader", str(error), file=table.file, remedy=remedy) from None
    if all(map(operator.is_, answers, gold)):
        what = f"`extract_gold` is {pattern!r}, which finds an answer inside none of the gold"
        raise DataError("bad-grader", what, file=table.file, remedy=remedy)
    return answers


def _keys(table: Table, layout: Layout, inputs: list[Any] | None) -> tuple[KeyedBy, list[str]]:
    names = layout.named("id")
    if names and (table.keys is None or columns.has_role(table, layout, "id")):
        return "id", named_ids(table, names, "id")
    if (ids := own_ids(table, layout, "expected")) is not None:
        return "id", ids
    if inputs is not None:
        return "input", list(map(input_key, inputs))
    return "line", list(map(str, range(1, len(table.rows) + 1)))


def _partition(table: Table, layout: Layout) -> tuple[Sequence[int], set[int]]:
    """The rows that are cases, and those that `exclude` names."""
    dropped: set[int] = set()
    for name, unwanted in layout.exclude.items():
        texts = _folded(unwanted)
        values = columns.require(table, name, "exclude")
        dropped.update(i for i, value in enumerate(values) if not texts.isdisjoint(_folded(value)))
    everything = range(len(table.rows))
    if len(dropped) == len(everything):
        what = f"`exclude` leaves none of its {counted(len(dropped), 'row')}"
        raise _no_cases(table, what, "Exclude less.")
    return [i for i in everything if i not in dropped] if dropped else everything, dropped


def _folded(value: Any) -> set[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return {cell_text(item).casefold() for item in items}


def _one_case(table: Table, cases: list[Case], rows: list[int]) -> Case:
    """The case that several trials are of. They must agree on what it is."""
    case = cases[rows[0]]
    for index in rows[1:]:
        for role in ("input", "expected"):
            ours, theirs = getattr(case, role), getattr(cases[index], role)
            if ours != theirs and cell_text(ours) != cell_text(theirs):
                raise DataError(
                    "duplicate-id",
                    f'"{case.id}" has another {role} on {table.place(rows[0])} '
                    f"than on {table.place(index)}",
                    file=table.file,
                    line=table.line(index),
                    remedy="A case's trials share its input and gold. Give each case its own id.",
                )
    return case


def _inline(
    path: Path,
    table: Table,
    layout: Layout,
    keys: list[str],
    rows: dict[str, list[int]] | Sequence[int],
) -> Run | None:
    """`rows` are the rows that are cases or, where there are trials, the rows of each case."""
    outputs = outputs_of(table, layout)
    if outputs is None and table.is_bare and not (layout.needs_gold or layout.needs_input):
        outputs = table.values
    if outputs is None:
        return None
    kept = beside_output(table, layout, layout.output_paths)
    records, findings = records_of(table, outputs, side_columns(table, layout, outputs, kept), kept)
    if isinstance(rows, dict):
        by_id = with_trials(records, rows)
    else:
        by_id = {keys[index]: records[index] for index in rows}
    return Run(by_id, "file", origin_of(path, table), findings=findings)


def _spell_fields(table: Table, layout: Layout) -> None:
    """Put slice and reserved columns in each row under the name that the rest of floorline uses."""
    for name in (*layout.columns, *RESERVED):
        if name not in table.columns:
            for row, value in zip(table.rows, columns.find(table, name) or (), strict=False):
                row[name] = value
