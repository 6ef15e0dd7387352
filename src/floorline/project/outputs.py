"""Loading a file of recorded outputs, and joining them to the cases."""

from itertools import filterfalse
from pathlib import Path
from typing import Any

from floorline.errors import counted, listed
from floorline.model.cases import GoldSet, Run
from floorline.model.findings import Finding
from floorline.project import columns, identity
from floorline.project.collector import paused
from floorline.project.joins import by_lost_quotes, join
from floorline.project.layout import Layout
from floorline.project.readers.table import Table
from floorline.project.records import (
    Trials,
    origin_of,
    outputs_of,
    records_of,
    side_columns,
    with_trials,
)


@paused()
def load_outputs(path: Path, gold: GoldSet, layout: Layout) -> Run:
    """Raises DataError for a file that cannot be read or joined, or that repeats an id."""
    known = {case.id for case in gold.cases}
    table = layout.read(path, "outputs", known)
    origin = origin_of(path, table)
    if not table.rows:
        return Run({}, "file", origin, findings=table.findings)
    outputs = _outputs(table, layout)
    noun, keys = join(table, gold, layout, known)
    identity.refuse_blanks(table, keys, range(len(keys)), noun)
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
        groups = identity.trials_by_key(table, layout, keys, rows, noun)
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
    """The table's rows are let go first, so that the records can take their memory."""
    slices = [name for name in layout.columns if all(name not in c.fields for c in gold.cases)]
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
