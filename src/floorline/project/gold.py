"""Loading a gold set, and any outputs that stand beside it in the same file."""

import operator
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from floorline.digests import digest
from floorline.errors import DataError, counted, listed
from floorline.formats.cells import cell_text, input_key
from floorline.formats.frames import index_of
from floorline.formats.table import Table
from floorline.graders.base import gold_answer
from floorline.model.cases import AsRead, Case, GoldSet, Origin, Run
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

__all__ = ["Layout", "load_cases", "load_gold"]

RESERVED = ("since", "expect_fail", "never_mention", "workspace")
KeyedBy = Literal["id", "input", "line"]
T = TypeVar("T")
_CORRECT_PATTERN = "Correct the grader's option `extract_gold`, or remove it."


@dataclass
class _File:
    """One file of a gold set. `keys` has every row's id, and `kept` the rows that are cases."""

    table: Table
    keyed_by: KeyedBy
    keys: list[str]
    kept: Sequence[int]
    cases: list[Case]
    excluded: set[str]
    inline: Run | None
    has_answers: bool | None
    """Whether `extract_gold` found any. None if it was not applied."""


def load_cases(path: Path, layout: Layout) -> GoldSet:
    return load_gold([path], layout)


@paused()
def load_gold(paths: Sequence[Path], layout: Layout) -> GoldSet:
    """The files as one set. Each may have a format of its own, and some may have no case.

    Raises DataError for a file that cannot be read, a repeated id, or no case at all.
    """
    if not layout.has_cases:
        return whole_run(paths[0], layout)
    tables = [layout.read(path, "cases") for path in paths]
    filled = [(path, table) for path, table in zip(paths, tables, strict=True) if table.rows]
    if not filled:
        what = (
            "has no rows" if len(paths) == 1 else "has no rows, nor has any other file of `cases`"
        )
        raise _no_cases(tables[0], what, "Add cases, or name the file that has them.")
    for name in layout.exclude:
        if all(columns.find(table, name) is None for _, table in filled):
            raise columns.missing(filled[0][1], name, "exclude")
    files: list[_File] = []
    rows = 0
    for path, table in filled:
        files.append(_read(path, table, layout, rows))
        rows += len(table.rows)
    _check_whole(files, layout, rows)
    cases, keys = _chained([f.cases for f in files]), _chained([f.keys for f in files])
    ids = keys if len(cases) == len(keys) else [case.id for case in cases]
    as_read = AsRead(cases, array("L", sorted(range(len(ids)), key=ids.__getitem__)))
    return GoldSet(
        as_read.by_id(cases),
        sorted({id for file in files for id in file.excluded}),
        files[0].keyed_by,
        _one_run([file.inline for file in files if file.inline]),
        [finding for table in tables for finding in table.findings],
        keys,
        as_read,
        {file.table.file: file.keys for file in files},
    )


def _chained(lists: Sequence[list[T]]) -> list[T]:
    return lists[0] if len(lists) == 1 else list(chain.from_iterable(lists))


def _read(path: Path, table: Table, layout: Layout, earlier_rows: int) -> _File:
    inputs = _inputs(table, layout)
    gold, has_answers = _gold(table, layout), None
    if gold and layout.extract_gold:
        whole, gold = gold, _gold_answers(table, gold, layout.extract_gold)
        has_answers = not all(map(operator.is_, gold, whole))
    keyed_by, keys = _keys(table, layout, inputs, earlier_rows)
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
    excluded = {keys[index] or table.place(index) for index in dropped}
    return _File(table, keyed_by, keys, kept, cases, excluded, inline, has_answers)


def _check_whole(files: Sequence[_File], layout: Layout, rows: int) -> None:
    """The checks that apply to the whole set rather than to each file."""
    first, pattern = files[0].table, layout.extract_gold
    if {file.has_answers for file in files} - {None} == {False}:
        what = f"`extract_gold` is {pattern!r}, which matches none of the gold"
        raise DataError("bad-grader", what, file=first.file, remedy=_CORRECT_PATTERN)
    if not any(file.cases for file in files):
        what = f"`exclude` leaves none of its {counted(rows, 'row')}"
        raise _no_cases(first, what, "Exclude less.")
    if len(files) > 1:
        _refuse_other_keys(files)
        _refuse_shared_ids(files)


def _refuse_other_keys(files: Sequence[_File]) -> None:
    best = min(files, key=lambda file: get_args(KeyedBy).index(file.keyed_by))
    if other := next((file for file in files if file.keyed_by != best.keyed_by), None):
        raise DataError(
            "missing-column",
            f"has no {best.keyed_by} column, by which {best.table.file} names its cases",
            file=other.table.file,
            details=[f"Columns found: {listed(other.table.columns, 40)}."],
            remedy="Give every file of `cases` that column, under the same name.",
        )


def _refuse_shared_ids(files: Sequence[_File]) -> None:
    seen: dict[str, _File] = {}
    repeats = [
        (file, row)
        for file in files
        for row in file.kept
        if seen.setdefault(file.keys[row], file) is not file
    ]
    if repeats:
        file, row = repeats[0]
        key, table = file.keys[row], file.table
        first = seen[key]
        place = first.table.place(next(at for at in first.kept if first.keys[at] == key))
        here = "" if table.line(row) else f" of {table.place(row)}"
        raise DataError(
            "duplicate-id",
            f'the {file.keyed_by} "{key}"{here} is already used in {first.table.file}, on {place}',
            file=table.file,
            line=table.line(row),
            details=[f"Repeated from another file: {listed(f.keys[at] for f, at in repeats)}."],
            remedy="The files of `cases` are one set. Give each case its own id, and keep its "
            "rows in one file. If a glob matched a copy, move that or narrow the glob.",
        )


def _one_run(runs: Sequence[Run]) -> Run | None:
    if len(runs) < 2:
        return runs[0] if runs else None
    return Run(
        {id: trials for run in runs for id, trials in run.records.items()},
        "file",
        Origin(id=digest(sorted(run.origin.id for run in runs))),
        findings=[finding for run in runs for finding in run.findings],
    )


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
    try:
        return [gold_answer(pattern, value) for value in gold]
    except TimeoutError as error:
        raise DataError(
            "bad-grader", str(error), file=table.file, remedy=_CORRECT_PATTERN
        ) from None


def _keys(
    table: Table, layout: Layout, inputs: list[Any] | None, earlier_rows: int
) -> tuple[KeyedBy, list[str]]:
    names = layout.named("id")
    if names and (table.keys is None or columns.has_role(table, layout, "id")):
        return "id", named_ids(table, names, "id")
    if (ids := own_ids(table, layout, "expected")) is not None:
        return "id", ids
    if (index := index_of(table)) and (index.names or index.is_unique):
        return "id", index.labels
    if inputs is not None:
        return "input", list(map(input_key, inputs))
    return "line", list(map(str, range(earlier_rows + 1, earlier_rows + len(table.rows) + 1)))


def _partition(table: Table, layout: Layout) -> tuple[Sequence[int], set[int]]:
    """The rows that are cases, and those that `exclude` names."""
    dropped: set[int] = set()
    for name, unwanted in layout.exclude.items():
        texts = _folded(unwanted)
        values = columns.find(table, name) or [None] * len(table.rows)
        dropped.update(i for i, value in enumerate(values) if not texts.isdisjoint(_folded(value)))
    everything = range(len(table.rows))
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
