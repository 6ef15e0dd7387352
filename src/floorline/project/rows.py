"""The rows of a table as cases and records: their ids, their trials and what they used."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from floorline.digests import digest, digest_file
from floorline.errors import DataError, counted
from floorline.formats.cells import cell_number, cell_text, composite_keys, id_keys
from floorline.formats.frames import Frame
from floorline.formats.table import Table, folded
from floorline.model.cases import Origin, Record, Records
from floorline.model.extra import extra_of
from floorline.model.findings import Finding
from floorline.project import columns
from floorline.project.columns import Layout

_USAGE = {
    "latency": {"latency": 1, "latency_s": 1, "latency_seconds": 1, "latency_ms": 1000},
    "cost": {"cost": 1, "cost_usd": 1},
    "tokens": {"tokens": 1, "total_tokens": 1, "usage.total_tokens": 1},
}
"""The columns that give each measure, and how many of their units make one of ours."""

_NO_ERROR = ("", "-", "false", "n/a", "na", "nan", "no", "none", "null", "ok", "[]", "{}")
IN_ORDER = "auto"
"""As `fields.trial`: the rows of one id are its trials, in the order of the file."""
_LARGE = 20_000

Trials = list[list[Record]]
"""Each row's record, alone in a list: the form in which a case with one trial keeps it."""


def named_ids(table: Table, names: Sequence[str], role: str) -> list[str]:
    return composite_keys([columns.require(table, name, role) for name in names])


def own_ids(table: Table, layout: Layout, role: str) -> list[str] | None:
    """The `id` column, or the ids that the format gives. An answer's own `id` is not the row's."""
    is_answer = table.values is not None and not columns.has_role(table, layout, role)
    found = None if is_answer else columns.find(table, "id")
    if table.keys is not None and (found is None or None in found):
        found = table.keys
    return None if found is None else id_keys(found)


def refuse_blanks(table: Table, keys: list[str], rows: Sequence[int], noun: str) -> None:
    blanks = [] if all(keys) else [index for index in rows if not keys[index]]
    if blanks:
        raise DataError(
            "missing-id",
            f"{table.place(blanks[0])} has no {noun}",
            file=table.file,
            line=table.line(blanks[0]),
            details=[f"{counted(len(blanks), 'row')} of {len(keys):,} cannot be told apart."],
            remedy="Give the row an id, or remove it if it is a note or a total.",
        )


def trials_by_key(
    table: Table, layout: Layout, keys: list[str], rows: Sequence[int], noun: str
) -> dict[str, list[int]]:
    """The rows of each key in trial order. Without a trial column, a repeated key is refused."""
    found = columns.find(table, layout.fields.trial or "trial")
    if found is None and layout.fields.trial == IN_ORDER:
        found = list(range(len(keys)))
    trials = [""] * len(keys) if found is None else id_keys(found)
    groups: dict[str, dict[str, int]] = {}
    repeats: list[tuple[int, int]] = []
    for index in rows:
        first = groups.setdefault(keys[index], {}).setdefault(trials[index], index)
        if first != index:
            repeats.append((first, index))
    if repeats and found is None and layout.fields.trial:
        raise columns.missing(table, layout.fields.trial, "trial")
    if repeats:
        raise _repeated(table, keys, trials, repeats, noun)
    order = {trial: _natural(trial) for trial in set(trials)}
    return {
        key: [group[trial] for trial in sorted(group, key=order.__getitem__)]
        for key, group in groups.items()
    }


def _natural(trial: str) -> tuple[Any, ...]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), trial), trial


def _repeated(
    table: Table, keys: list[str], trials: list[str], repeats: list[tuple[int, int]], noun: str
) -> DataError:
    (first, again), *more = repeats
    trial = f" with trial {trials[again]}" if trials[again] else ""
    others = "; ".join(f'{table.place(index)}, "{keys[index]}"' for _, index in more[:3])
    if len(more) > 3:
        others += "; ..."
    also = f" (also {others})" if more else ""
    here = "" if table.line(again) else f" of {table.place(again)}"
    return DataError(
        "duplicate-id",
        f'the {noun} "{keys[again]}"{trial}{here} is already used on {table.place(first)}',
        file=table.file,
        line=table.line(again),
        details=[
            f"{len(repeats):,} of {len(keys):,} rows repeat an {noun}{also}. "
            f"Outputs are joined to cases by {noun}, so nothing was graded."
        ],
        remedy="Give each row its own id, or name the column that is unique: "
        'fields = { id = "..." }. For attempts at one case, name the column that numbers them, '
        'or have them numbered in order: fields = { trial = "auto" }',
    )


def outputs_of(table: Table, layout: Layout) -> list[Any] | None:
    """A harness gives its verdict, or its answer where the grader compares that with the gold."""
    if table.harness and layout.needs_gold and layout.fields.output is None:
        return columns.find(table, "answer")
    has_outputs = columns.has_role(table, layout, "output")
    if not has_outputs and columns.holding(table, layout.output_paths):
        found = columns.holding(table, [*layout.output_paths, *layout.context_paths])
        return columns.objects(list(found), list(found.values()))
    return columns.role_values(table, layout, "output") if has_outputs else None


def beside_output(table: Table, layout: Layout, wanted: Sequence[str]) -> list[str]:
    """The columns that graders read, where the output is another. Each record keeps them."""
    is_apart = wanted and columns.has_role(table, layout, "output")
    return list(columns.holding(table, wanted)) if is_apart else []


def records_of(
    table: Table, outputs: list[Any], found: dict[str, list[Any]], slices: Sequence[str] = ()
) -> tuple[Trials, list[Finding]]:
    """`found` are the side columns, of which `slices` are kept with each record."""
    if not found:
        return _plain(outputs), []
    records = list(map(Record, outputs))
    for measure, units in _USAGE.items():
        for name in reversed(units):
            for record, value in zip(records, found.get(name, ()), strict=False):
                if (amount := cell_number(value)) is not None and amount >= 0:
                    amount /= units[name]
                    setattr(record, measure, round(amount) if measure == "tokens" else amount)
    for name in slices:
        for record, value in zip(records, found.get(name, ()), strict=False):
            if value is not None:
                record.extra = record.extra or {"fields": {}}
                extra_of(record)["fields"][name] = value
    findings = _mark_errors(table, records, found.get("error", ()))
    return [[record] for record in records], findings


def side_columns(
    table: Table, layout: Layout, outputs: list[Any], slices: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """Errors, usage and `slices`. Where the whole row is the answer, it says nothing of the run."""
    is_answer = outputs is table.values
    about_run = {"error"}.union(*_USAGE.values())
    taken = layout.role_columns()
    names = [name for name in about_run if folded(name) not in taken and not is_answer]
    found = {name: columns.find(table, name) for name in (*names, *slices)}
    return {name: values for name, values in found.items() if values is not None}


def _plain(outputs: list[Any]) -> Trials:
    """In a large file of labels, the rows with one output share one record."""
    repeats = (
        len(outputs) > _LARGE
        and set(map(type, outputs)) - {type(None)} in ({str}, {int}, {float}, {bool})
        and len(set(outputs[:_LARGE])) < _LARGE / 4
    )
    if not repeats:
        return [[record] for record in map(Record, outputs)]
    shared = {output: [Record(output)] for output in set(outputs)}
    return list(map(shared.__getitem__, outputs))


def _mark_errors(table: Table, records: list[Record], errors: Iterable[Any]) -> list[Finding]:
    """An error with no output is errored. With an output, the output is graded."""
    both = []
    for index, error in enumerate(errors):
        if error is None or (message := _message(error, table)) is None:
            continue
        if records[index].output in (None, ""):
            records[index].output, records[index].error = None, message
        else:
            both.append(index)
    if not both:
        return []
    return [
        Finding.warning(
            "error-beside-output",
            f"{table.file}: {counted(len(both), 'row')} with both an output and an error; "
            "the output was graded",
            "Leave the output empty where the target failed, or rename the `error` column.",
            file=table.file,
        )
    ]


def _message(error: Any, table: Table) -> str | None:
    text = cell_text(error.get("message", error) if isinstance(error, dict) else error)
    if table.harness:
        return text
    if text.lower() == "true":
        return "the outputs file marks it as an error"
    return None if text.lower() in _NO_ERROR or cell_number(text) is not None else text


def with_trials(records: Trials, groups: dict[str, list[int]]) -> Records:
    return {key: [records[index][0] for index in rows] for key, rows in groups.items()}


def origin_of(path: Path, table: Table) -> Origin:
    if isinstance(table, Frame):
        return Origin()
    return Origin(id=digest([table.keys, table.rows]) if path.is_dir() else digest_file(path))
