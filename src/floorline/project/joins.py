"""Which case each row of an outputs file answers: by id, else by input, else by line."""

from collections.abc import Iterator, Set
from operator import eq
from typing import Any

from floorline.errors import DataError, counted
from floorline.model.cases import GoldSet
from floorline.model.findings import Finding
from floorline.project import columns, identity
from floorline.project.keys import id_keys, input_key
from floorline.project.layout import Layout
from floorline.project.readers.table import Table, folded


def join(table: Table, gold: GoldSet, layout: Layout, known: Set[str]) -> tuple[str, list[str]]:
    """What the rows are joined by, and the case id of each."""
    names = layout.named("output_id")
    if names and (table.keys is None or columns.has_role(table, layout, "output_id")):
        return "id", identity.named_ids(table, names, "output_id")
    if table.harness:
        return "id", max(_harness_keys(table, gold, layout), key=lambda k: len(known & set(k)))
    ids = _ids(table, layout)
    if ids is not None and gold.keyed_by == "id":
        return "id", ids
    if (keys := _by_input(table, gold, layout)) is not None:
        return "input", keys
    if table.keys is not None:
        return "id", list(map(input_key, table.keys))
    if ids is not None and all(map(str.isdecimal, ids)) and ids != sorted(ids, key=_as_counted):
        what = "has ids that are out of order, and the cases have none to match them with"
        raise _cannot_join(table, what, 'Give the cases those ids: fields = { id = "..." }')
    return "id", _by_line(table, gold, layout)


def by_lost_quotes(strangers: Set[str], unanswered: Set[str]) -> dict[str, str]:
    """The case of each output whose key is the case's less its quotes, where only one is.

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
        return identity.named_ids(table, layout.named("id"), "output_id")
    return identity.own_ids(table, layout, "output")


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
