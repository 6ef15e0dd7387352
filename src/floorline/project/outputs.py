"""Loading a file of recorded outputs, and joining them to the cases."""

from collections.abc import Iterator, Set
from itertools import filterfalse
from operator import eq
from pathlib import Path
from typing import Any

from floorline.errors import DataError, counted, listed
from floorline.formats.cells import id_keys, input_key
from floorline.formats.frames import CASES, index_of
from floorline.formats.table import Table, folded
from floorline.model.cases import GoldSet, Run
from floorline.model.findings import Finding
from floorline.project import columns
from floorline.project.collector import paused
from floorline.project.columns import Layout
from floorline.project.rows import (
    Trials,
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
from floorline.project.totals import load_totals


@paused()
def load_outputs(path: Path, gold: GoldSet, layout: Layout) -> Run:
    """Raises DataError for a file that cannot be read or joined, or that repeats an id."""
    if not layout.has_cases:
        return load_totals(path, layout)
    known = {case.id for case in gold.cases}
    table = layout.read(path, "outputs", known)
    origin = origin_of(path, table)
    if not table.rows:
        return Run({}, "file", origin, findings=table.findings)
    outputs = _outputs(table, layout)
    noun, keys = join(table, gold, layout, known)
    refuse_blanks(table, keys, range(len(keys)), noun)
    strangers = set(filterfalse(known.__contains__, keys))
    if strangers and (
        requoted := by_lost_quotes(strangers.difference(gold.excluded), known.difference(keys))
    ):
        keys = [requoted.get(key, key) for key in keys]
        strangers.difference_update(requoted)
    groups = None
    if len(set(keys)) < len(keys):
        excluded = strangers.intersection(gold.excluded)
        rows = [index for index, key in enumerate(keys) if key not in excluded]
        groups = trials_by_key(table, layout, keys, rows, noun)
    records, findings = _records(table, gold, layout, outputs)
    by_id = (
        dict(zip(keys, records, strict=True)) if groups is None else with_trials(records, groups)
    )
    for key in strangers:
        by_id.pop(key, None)
    if unknown := sorted(strangers.difference(gold.excluded)):
        findings.append(_unknown(table, unknown, gold, noun, joined=bool(by_id)))
    return Run(by_id, "file", origin, findings=table.findings + findings)


def _records(
    table: Table, gold: GoldSet, layout: Layout, outputs: list[Any]
) -> tuple[Trials, list[Finding]]:
    """The table's rows are freed first, so that the records can reuse their memory."""
    slices = [name for name in layout.columns if all(name not in c.fields for c in gold.cases)]
    slices += beside_output(table, layout, [*layout.output_paths, *layout.context_paths])
    found = side_columns(table, layout, outputs, slices)
    table.rows = []
    return records_of(table, outputs, found, slices)


def _outputs(table: Table, layout: Layout) -> list[Any]:
    if (outputs := outputs_of(table, layout)) is not None:
        return outputs
    if table.values is not None and (table.is_bare or layout.fields.output is None):
        return table.values
    errors = columns.find(table, "error")
    if errors and all(errors) and not table.header:  # every case failed, so no row has the key
        return [None] * len(errors)
    absent = [name for name in layout.named("output") if columns.find(table, name) is None]
    raise columns.missing(table, absent[0] if absent else "output", "output")


def _unknown(table: Table, keys: list[str], gold: GoldSet, noun: str, joined: bool) -> Finding:
    details = [f"They were left out: {listed(keys)}."]
    if not joined:
        details.append(f"None matches. The cases have: {listed(c.id for c in gold.cases[:6])}.")
    return Finding.warning(
        "unknown-outputs",
        f"{table.file}: {counted(len(keys), 'output')} with an {noun} that no case has",
        "Check that the outputs were made from these cases. If the ids are in another column, "
        'name it: fields = { output_id = "..." }',
        file=table.file,
        details=details,
    )


def join(table: Table, gold: GoldSet, layout: Layout, known: Set[str]) -> tuple[str, list[str]]:
    """What the rows are joined by, and the case id of each."""
    names = layout.named("output_id")
    if names and (table.keys is None or columns.has_role(table, layout, "output_id")):
        return "id", named_ids(table, names, "output_id")
    if table.harness:
        return "id", max(_harness_keys(table, gold, layout), key=lambda k: len(known & set(k)))
    ids = _ids(table, layout)
    if ids is not None and gold.keyed_by == "id":
        return "id", ids
    by_input = _by_input(table, gold, layout)
    if keys := _by_index(table, gold, layout, known, has_inputs=by_input is not None):
        return "index", keys
    if (keys := by_input) is not None:
        return "input", keys
    if table.keys is not None:
        return "id", list(map(input_key, table.keys))
    if ids is not None and all(map(str.isdecimal, ids)) and ids != sorted(ids, key=_as_counted):
        what = "has ids that are out of order, and the cases have none to match them with"
        raise _cannot_join(table, what, 'Give the cases those ids: fields = { id = "..." }')
    return "id", _by_line(table, gold, layout)


def _by_index(
    table: Table, gold: GoldSet, layout: Layout, known: Set[str], *, has_inputs: bool
) -> list[str] | None:
    """A frame's labels are those of the cases' frame, or else their ids.

    An index of 0, 1, 2 ... may be no more than a count of the rows.
    """
    ours, cases = index_of(table), index_of(layout.in_memory.get(CASES))
    if ours is None:
        return None
    theirs = cases if cases and cases.names == ours.names else None
    if ours == theirs:
        return list(gold.order)
    if ours.only_counts:
        if theirs and set(theirs.labels) == set(ours.labels) and not has_inputs:
            raise _cannot_join(
                table,
                "has the index 0, 1, 2 ..., which the cases have in another order",
                "If it follows the cases row by row, give it their index. If not, sort the cases "
                "by theirs.",
            )
        return None
    if theirs and not theirs.is_unique:
        what = "has another index than the cases, whose labels repeat"
        raise _cannot_join(table, what, "Give both an id column, or the same index.")
    ids = dict(zip(theirs.labels, gold.order, strict=True)) if theirs else {}
    if not ids.keys().isdisjoint(ours.labels):
        keys = [ids.get(label, f"(row {label})") for label in ours.labels]
        could_be_ids = known >= set(ours.labels) and keys != ours.labels
        if theirs and theirs.only_counts and could_be_ids:
            what = "has an index that could be the cases' ids or their row numbers"
            raise _cannot_join(table, what, 'Give it an id column, or name its index "id".')
        return keys
    return ours.labels if gold.keyed_by == "id" else None


def by_lost_quotes(strangers: Set[str], unanswered: Set[str]) -> dict[str, str]:
    """The case of each output whose key is the case's without its quotes, where only one is.

    Spreadsheets and pandas drop the quotes from a TSV cell such as `"Hey Jude" is a song`.
    """
    cases: dict[str, list[str]] = {}
    for key in unanswered:
        if '"' in key:
            cases.setdefault(key.replace('"', "", 2), []).append(key)
    return {key: found[0] for key, found in cases.items() if key in strangers and len(found) == 1}


def _as_counted(digits: str) -> tuple[int, str]:
    return len(digits), digits


def _ids(table: Table, layout: Layout) -> list[str] | None:
    if layout.named("id") and columns.has_role(table, layout, "id"):
        return named_ids(table, layout.named("id"), "output_id")
    return own_ids(table, layout, "output")


def _harness_keys(table: Table, gold: GoldSet, layout: Layout) -> Iterator[list[str]]:
    """A harness has several names for a case. Whichever the cases use is the one to join by."""
    if (ids := _ids(table, layout)) is not None:
        yield ids
    for name in table.id_columns:
        if (values := columns.find(table, name)) is not None:
            yield id_keys(values)
    if len({input_key(case.input) for case in gold.cases}) == len(gold.cases):
        yield _by_input(table, gold, layout) or []


def _by_input(table: Table, gold: GoldSet, layout: Layout) -> list[str] | None:
    has_named = columns.has_role(table, layout, "input")
    inputs = (
        columns.role_values(table, layout, "input") if has_named else columns.find(table, "input")
    )
    if inputs is None or all(case.input is None for case in gold.cases):
        return None
    keys = list(map(input_key, inputs))
    if gold.keyed_by == "input":
        return keys
    ids: dict[str, str] = {}
    for case in gold.cases:
        if (other := ids.setdefault(input_key(case.input), case.id)) != case.id:
            what = f'has no ids, and the cases "{other}" and "{case.id}" have the same input'
            raise _cannot_join(table, what, "Add the ids to the outputs.")
    return [ids.get(key, key) for key in keys]


def _by_line(table: Table, gold: GoldSet, layout: Layout) -> list[str]:
    order = list(gold.order)
    if gold.excluded and len(table.rows) == len(gold.cases):
        excluded = set(gold.excluded)
        order = [key for key in order if key not in excluded]
    fits = len(table.rows) <= len(order) <= len(table.rows) + table.blank_tail
    _refuse_unnamed_ids(table, gold, layout, order, fits)
    if not fits:
        raise _cannot_join(
            table,
            f"has {counted(len(table.rows), 'row')} for {counted(len(order), 'case')}, "
            "and no id or input in common with them, so it cannot be joined by line",
            'Give both files an id, named if need be: fields = { id = "...", output_id = "..." }',
        )
    if gold.keyed_by != "line":
        table.findings.append(
            Finding.note(
                "joined-by-line",
                f"{table.file}: has no {gold.keyed_by}, so its rows were taken in the cases' order",
                "Add the ids to the outputs, so that sorting either file cannot mix them up.",
                file=table.file,
            )
        )
    return order[: len(table.rows)]


def _refuse_unnamed_ids(
    table: Table, gold: GoldSet, layout: Layout, order: list[str], fits: bool
) -> None:
    """Lines must not be paired when a column of both files shows that they do not belong."""
    answers = {folded(name) for name in layout.named("output") or ["output", "value"]}
    theirs = {
        name: keys
        for name in table.columns[:50]
        if folded(name) not in answers
        and _are_ids(keys := id_keys(columns.find(table, name) or []))
    }
    if not theirs:
        return
    rows = {case.id: case.fields for case in gold.cases}
    for ours in list(gold.cases[0].fields)[:50]:
        cells: list[Any] = [rows[key].get(ours) if key in rows else None for key in order]
        keys = id_keys(cells)
        for name, found in theirs.items():
            shared = len(set(keys).intersection(found))
            aligned = fits and sum(map(eq, keys, found)) >= shared
            if 2 * shared > min(len(rows), len(found)) and not aligned:
                raise _cannot_join(
                    table,
                    f'its column "{name}" matches "{ours}" of the cases, but not line by line',
                    f'Join by them: fields = {{ id = "{ours}", output_id = "{name}" }}',
                )


def _are_ids(keys: list[str]) -> bool:
    return len(set(keys)) == len(keys) > 1


def _cannot_join(table: Table, what: str, remedy: str) -> DataError:
    return DataError("cannot-join", what, file=table.file, remedy=remedy)
